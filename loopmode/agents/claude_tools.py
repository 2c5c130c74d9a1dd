"""Translates the tool calls of Claude Code and of its subagents into events."""

from typing import Any

from loopmode.agents.base import Output
from loopmode.agents.call_queue import CallQueue
from loopmode.core import events

_READS = ("Read", "Grep", "Glob", "WebFetch", "WebSearch", "ToolSearch")
_WRITES = {**dict.fromkeys(("Edit", "Write", "NotebookEdit"), True), **dict.fromkeys(_READS, False)}
_CONCURRENT = (*_READS, "Agent", "Task")


class Tools:
    def __init__(self) -> None:
        self._writes: dict[str, bool | None] = {}  # For each call that has no result yet.
        self._queue = CallQueue()

    def calls(self, blocks: list[dict[str, Any]], owner: str | None) -> list[Output]:
        """`owner` is the call that started the subagent, if a subagent makes these."""
        outputs: list[Output] = []
        for block in blocks:
            if block["type"] == "tool_use":
                key, name = block["id"], block["name"]
                self._writes[key] = _WRITES.get(name)
                outputs += self._queue.add(key, owner, concurrent=name in _CONCURRENT)
                outputs.append(events.ToolCall(key, name, block["input"]))
        return outputs

    def results(self, blocks: list[dict[str, Any]]) -> list[Output]:
        outputs: list[Output] = []
        for block in blocks:
            if block["type"] == "tool_result":
                key, content, failed = block["tool_use_id"], block.get("content", ""), bool(block.get("is_error"))
                text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
                outputs.append(events.ToolResult(key, text, failed, self._writes.pop(key, None) and not failed))
                outputs += self._queue.finish(key)
        return outputs
