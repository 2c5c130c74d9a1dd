"""Watches one turn, and decides what an alarm leads to."""

from dataclasses import dataclass
from typing import Literal

from loopmode.core.events import Event, MessageEnd, Text, Thinking, ToolCall, ToolResult
from loopmode.core.records import Alarm


@dataclass(frozen=True)
class Steer:
    alarm: Alarm
    attempt: int


@dataclass(frozen=True)
class Note:
    alarm: Alarm


@dataclass(frozen=True)
class EndTurn:
    alarm: Alarm
    cut: Literal["runaway", "guardian"]


class Guardian:
    def __init__(self, *, can_steer: bool) -> None:
        self._can_steer = can_steer
        self._text = ""
        self._call = ""
        self._last = ""
        self._repeats = 0

    def observe(self, event: Event) -> Steer | Note | EndTurn | None:
        match event:
            case Text(text) | Thinking(text):
                self._text = (self._text + text)[-1200:]
                if len(self._text) == 1200 and self._text.count(self._text[-40:]) > 5:
                    return EndTurn(Alarm("runaway_text", "the reply kept repeating itself"), "runaway")
            case MessageEnd():
                self._text = ""
            case ToolCall(_, name, args):
                self._call = f"{name} {args}"
            case ToolResult(_, output):
                self._repeats = self._repeats + 1 if self._last == self._call + output else 1
                self._last = self._call + output
                attempt, rest = divmod(self._repeats, 4)
                alarm = Alarm("repeated_call", "the same call kept giving the same result")
                if not rest and attempt > (2 if self._can_steer else 1):
                    return EndTurn(alarm, "guardian")
                if not rest:
                    return Steer(alarm, attempt) if self._can_steer else Note(alarm)
        return None
