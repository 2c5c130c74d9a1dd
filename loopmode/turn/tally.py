"""What a turn's events add up to, in bounded memory."""

import hashlib

from loopmode.core import events
from loopmode.core.records import Spend
from loopmode.core.state import add_spend
from loopmode.core.text import tail
from loopmode.stuck.step import KEPT_CHARS, without_jitter

REPLY_CHARACTERS = 64_000
STARVED_TOKENS = 64
RESULTS_COMPARED = 200


class Tally:
    def __init__(self) -> None:
        self.model: str | None = None
        self.conversation: str | None = None
        self.spend = Spend()
        self.context_share: float | None = None  # Of the model's window, at the last report.
        self.tool_calls = 0
        self.denied: list[str] = []
        self.error: events.Error | None = None
        self.end: events.End | None = None
        self.reply = ""  # The end of the last message that had any text.
        self.reply_is_last = False  # No tool call has followed it.
        self.last_output_tokens: int | None = None
        self._message_is_open = False
        self._results_seen = 0
        self._results = hashlib.blake2b(digest_size=8)

    def add(self, event: events.Event) -> None:
        match event:
            case events.Text(text) if self._message_is_open or text.strip():
                self.reply = self.reply + text if self._message_is_open else text
                self._message_is_open = self.reply_is_last = True
                if len(self.reply) > 2 * REPLY_CHARACTERS:
                    self.reply = tail(self.reply, REPLY_CHARACTERS)
            case events.MessageEnd():
                self._message_is_open = False
            case events.ToolCall():
                self._message_is_open = self.reply_is_last = False
                self.tool_calls += 1
            case events.ToolResult(output=output) if self._results_seen < RESULTS_COMPARED:
                self._results_seen += 1
                ends = output if len(output) <= 2 * KEPT_CHARS else output[:KEPT_CHARS] + output[-KEPT_CHARS:]
                self._results.update(without_jitter(ends).encode(errors="replace") + b"\0")
            case events.Usage():
                self.spend = add_spend(self.spend, event)
                if event.output_tokens is not None:
                    self.last_output_tokens = event.output_tokens
            case events.ContextUse(tokens, window) if window:
                self.context_share = round(tokens / window, 3)
            case events.Ready(model):
                self.model = model or self.model
            case events.Conversation(handle):
                self.conversation = handle
            case events.Remark(message, denied=True):
                self.denied = [*self.denied[-99:], message]
            case events.Error():
                self.error = self.error or event
            case events.End():
                self.end = event

    @property
    def results_digest(self) -> str | None:
        return f"{self._results.hexdigest()}-{self.tool_calls}" if self.tool_calls else None

    @property
    def starved(self) -> bool:
        """Whether the last reply was so short that the context, not the output limit, must have cut it."""
        return self.last_output_tokens is not None and self.last_output_tokens <= STARVED_TOKENS
