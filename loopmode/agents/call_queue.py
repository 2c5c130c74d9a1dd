"""Works out when each call starts, for an agent that announces several at once and runs them in turn."""

from dataclasses import dataclass

from loopmode.core.events import ToolStatus


@dataclass
class _Call:
    owner: str | None
    concurrent: bool
    queued: bool = False


class CallQueue:
    """The unfinished calls, in order. Each owner, the agent or a subagent, has a queue of its own."""

    def __init__(self) -> None:
        self._calls: dict[str, _Call] = {}

    def add(self, key: str, owner: str | None, *, concurrent: bool) -> list[ToolStatus]:
        """Add a call, ahead of its `ToolCall`. A `concurrent` one does not wait for others of its kind."""
        call = self._calls[key] = _Call(owner, concurrent)
        call.queued = self._is_blocked(key)
        return [ToolStatus(key, "waiting")] if call.queued else []

    def start(self, key: str) -> list[ToolStatus]:
        """Start a queued call's clock."""
        if key not in self._calls or not self._calls[key].queued:
            return []
        self._calls[key].queued = False
        return [ToolStatus(key, "running")]

    def finish(self, key: str) -> list[ToolStatus]:
        self._calls.pop(key, None)
        free = [other for other, call in self._calls.items() if call.queued and not self._is_blocked(other)]
        return [status for other in free for status in self.start(other)]

    def _is_blocked(self, key: str) -> bool:
        call, keys = self._calls[key], list(self._calls)
        earlier = (self._calls[other] for other in keys[: keys.index(key)])
        return any(other.owner == call.owner and not (other.concurrent and call.concurrent) for other in earlier)
