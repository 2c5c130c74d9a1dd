"""Adds the `MessageEnd` of a response that held only tool calls, for protocols that mark only text."""

from loopmode.agents.base import Output
from loopmode.core import events


class ResponseMarks:
    """A new response shows by its report of usage or, unless `by_usage`, by following the last pending result."""

    def __init__(self, *, by_usage: bool) -> None:
        self._by_usage = by_usage
        self._pending = 0
        self._is_new = False  # The next call belongs to another response than the last one did.
        self._is_marked = False  # Since the last result.

    def add_to(self, outputs: list[Output]) -> list[Output]:
        marked: list[Output] = []
        for output in outputs:
            match output:
                case events.MessageEnd():
                    self._is_marked = True
                case events.Usage(output_tokens=int()) if self._by_usage:
                    self._is_new = True
                case events.ToolResult():
                    self._pending, self._is_marked = max(0, self._pending - 1), False
                    self._is_new |= not (self._by_usage or self._pending)
                case events.ToolCall():
                    if self._is_new and not self._is_marked:
                        marked.append(events.MessageEnd())
                    self._pending, self._is_new = self._pending + 1, False
            marked.append(output)
        return marked
