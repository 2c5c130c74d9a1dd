"""Any command as the agent: how it is given its prompt, and the `events` protocol."""

import json
import re
from typing import Any

from loopmode.agents.base import Abilities, Adapter, Attachment, CloseInput, Command, Output
from loopmode.agents.events import from_json
from loopmode.agents.framing import MAX_LINE, JsonLinesAdapter
from loopmode.core.errors import UsageError
from loopmode.core.events import Conversation, End, Error, Ready, Retrying, Text

MAX_ARGUMENT = 128 * 1024 - 1  # Linux's limit, which is the lowest.
_PLACEHOLDER = re.compile(r"\{(prompt|prompt_file|model)\}")


class CustomAdapter(Adapter):
    """Fills {prompt}, {prompt_file} and {model}. A command with neither of the first two gets the prompt on stdin."""

    def command(self, prompt: str) -> Command:
        """Fill the placeholders. Raises UsageError if the prompt does not fit in an argument."""
        file = self.launch.scratch / f"prompt-{self.launch.role}.md"
        prompt = prompt.replace("\0", "").encode(errors="replace").decode()
        values = {"prompt": prompt, "prompt_file": str(file), "model": self.launch.model or ""}
        argv = tuple(_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in self._words)
        if self._uses("{prompt}") and (size := max(len(word.encode(errors="replace")) for word in argv)) > MAX_ARGUMENT:
            raise UsageError(
                f"the prompt is {size:,} bytes, and one argument of a command can hold {MAX_ARGUMENT:,}. "
                "Write {prompt_file} in place of {prompt}, or leave both out and the prompt goes to stdin."
            )
        return Command(argv, files={file: prompt} if self._uses("{prompt_file}") else {})

    def prompt(self, text: str, attachments: tuple[Attachment, ...] = ()) -> list[Output]:
        return [CloseInput()] if self._uses("{prompt}") or self._uses("{prompt_file}") else super().prompt(text)

    @property
    def _words(self) -> tuple[str, ...]:
        return self.launch.words + self.launch.extra_args

    def _uses(self, placeholder: str) -> bool:
        return any(placeholder in word for word in self._words)


class EventsAdapter(CustomAdapter, JsonLinesAdapter):
    name = "events"
    abilities = Abilities(streams=True, tools=True, tokens=True, cost=True)
    _bare: bytes | None = b""  # A writer's output, for as long as none of it is an event.

    def feed(self, data: bytes) -> list[Output]:
        outputs = super().feed(data)
        is_bare = self.launch.role == "checkpoint" and self._bare is not None and not outputs
        self._bare = ((self._bare or b"") + data)[:MAX_LINE] if is_bare else None
        return outputs

    def on_message(self, message: dict[str, Any]) -> list[Output]:
        if isinstance(message.get("output"), dict | list):
            message["output"] = json.dumps(message["output"])
        for name in ("input_tokens", "output_tokens"):
            if isinstance(message.get(name), float):  # As some languages print every number.
                message[name] = round(message[name])
        event = from_json(message)
        if isinstance(event, Error):
            return [event, End()]
        return [] if event is None or isinstance(event, Ready | Conversation | Retrying) else [event]

    def exited(self, code: int) -> list[Output]:
        if code == 0 and self._bare:  # A writer may simply print its answer, whatever the run's agent speaks.
            return [Text(self._bare.decode(errors="replace")), End()]
        return [End()] if code == 0 else []
