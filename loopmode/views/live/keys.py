"""The live view's keys. They act through the inbox, exactly as the commands of another terminal do."""

from dataclasses import dataclass
from typing import Literal

from loopmode.core.errors import UsageError
from loopmode.core.text import plain
from loopmode.secrets.sources import masker
from loopmode.steering.arrival import arrival
from loopmode.steering.queue_file import editing_queue
from loopmode.store import inbox
from loopmode.store.inbox import Request
from loopmode.store.layout import Layout
from loopmode.views.live.terminal import PASTE_END, PASTE_START
from loopmode.views.status import Status

Mode = Literal["keys", "steer", "interrupt", "queue", "stop", "finish"]
MESSAGE_SECONDS = 5
_TYPING: dict[str, Mode] = {"s": "steer", "i": "interrupt", "a": "queue"}
_ENDING: dict[str, Mode] = {"f": "finish", "x": "stop"}  # These ask first.


def _without_last_word(text: str) -> str:
    words = text.split()
    return text.rstrip().removesuffix(words[-1]) if words else ""


@dataclass
class Controls:
    """What the keys do, and the message that is being typed."""

    layout: Layout
    attached: bool  # By `loop watch`, so that leaving does not stop the run.
    mode: Mode = "keys"
    draft: str = ""
    message: str = ""
    message_until: float = 0
    quit: bool = False
    _pasting: bool = False

    def offered(self, status: Status) -> dict[str, str]:
        """The keys that do something now."""
        phase = status.state.phase
        keys = {
            "s": ("steer", phase != "done"),
            "i": ("interrupt", status.turn is not None),
            "a": ("add to queue", phase != "done"),
            "p": ("unpause", status.queue.paused),
            "r": ("retry now", phase == "waiting"),
            "f": ("finish", status.running),
            "x": ("stop", status.running),
            "q": ("quit", self.attached),
        }
        return {key: name for key, (name, applies) in keys.items() if applies}

    def press(self, key: str, status: Status) -> None:
        try:
            if key in (PASTE_START, PASTE_END):
                self._pasting = key == PASTE_START
            elif self.mode in _TYPING.values():
                self._type(key, status)
            elif self.mode in _ENDING.values():
                self._answer(key, status)
            elif not self._pasting:
                self._command(key, status)
        except (UsageError, OSError) as error:
            self.say(f"Not sent: {error}", status.now)

    def say(self, message: str, now: float) -> None:
        self.message, self.message_until = message, now + MESSAGE_SECONDS

    def _command(self, key: str, status: Status) -> None:
        if key not in self.offered(status):
            if key == "q":
                self.say("The run lives in this terminal: f finishes the iteration, and x stops now.", status.now)
        elif key in _TYPING:
            self.mode, self.draft, self.message_until = _TYPING[key], "", 0
        elif key == "p":
            with editing_queue(self.layout) as queue:
                queue.paused = False
        elif key == "r":
            self._request(Request("retry"), "Retrying now.", status)
        elif key in _ENDING:
            self.mode = _ENDING[key]
        else:
            self.quit = True

    def _answer(self, key: str, status: Status) -> None:
        asked, self.mode = self.mode, "keys"
        if key not in ("y", "Y") or not status.running or self._pasting:
            return
        if asked == "stop":
            self._request(Request("stop"), "Stopping.", status)
        else:
            self._request(Request("finish"), "The run stops after this iteration.", status)

    def _type(self, key: str, status: Status) -> None:
        if key in ("\r", "\n") and not self._pasting:
            if self.draft.strip():
                self._send(status)
            self.mode = "keys"
        elif key == "\x1b":
            self.mode = "keys"
        elif key in ("\x7f", "\b"):
            self.draft = self.draft[:-1]
        elif key == "\x17":  # Ctrl-W
            self.draft = _without_last_word(self.draft)
        elif key == "\x15":  # Ctrl-U
            self.draft = ""
        elif plain(key) == key:
            self.draft += key

    def _send(self, status: Status) -> None:
        lane: Literal["steer", "follow_up"] = "follow_up" if self.mode == "queue" else "steer"
        text = masker(self.layout)(self.draft.strip())
        with editing_queue(self.layout) as queue:
            row = queue.add(lane, text, now=self.mode == "interrupt")
        self.say(f"Row {row.id}: {arrival(row, queue, status.state)}", status.now)

    def _request(self, request: Request, message: str, status: Status) -> None:
        inbox.post(self.layout, request)
        self.say(message, status.now)
