"""Translates the tool items of a Codex turn into events."""

import json
import shlex
from typing import Any

from loopmode.agents.base import Output
from loopmode.core import events
from loopmode.core.text import one_line

_SANDBOX_REFUSALS = ("Read-only file system", "bwrap: ", "sandbox-exec: ")


class Tools:
    """A command that the sandbox refuses at once gets no item. It shows only in the model's raw calls and outputs."""

    def __init__(self) -> None:
        self._without_item: dict[str, str] = {}

    def on_item(self, method: str, item: dict[str, Any]) -> list[Output]:
        match method, item:
            case "item/started", {"id": key}:
                self._without_item.pop(key, None)
                return _tool_call(item)
            case "item/completed", _:
                return _tool_result(item)
            case _, {"type": "function_call", "name": "exec_command", "call_id": key, "arguments": arguments}:
                self._without_item[key] = json.loads(arguments)["cmd"]
            case _, {"type": "function_call_output", "call_id": key, "output": text} if key in self._without_item:
                command, (header, _, output) = self._without_item.pop(key), text.partition("\nOutput:\n")
                status = "completed" if "exited with code 0" in header else "failed"
                item = {"type": "commandExecution", "id": key, "command": command, "status": status}
                return [*_tool_call(item), *_tool_result(item | {"aggregatedOutput": output or header})]
        return []


def _command(line: str) -> str:
    """Return the command line without the shell that Codex wraps around it."""
    try:
        _, flag, command = shlex.split(str(line))
    except ValueError:
        return line
    return command if flag in ("-c", "-lc") else line


def _tool_call(item: dict[str, Any]) -> list[Output]:
    match item:
        case {"type": "commandExecution", "command": line}:
            return [events.ToolCall(item["id"], "shell", {"command": _command(line)})]
        case {"type": "fileChange", "changes": changes}:
            paths, diffs = ("\n".join(change.get(field, "") for change in changes) for field in ("path", "diff"))
            return [events.ToolCall(item["id"], "apply_patch", {"path": paths, "diff": diffs})]
        case {"type": "mcpToolCall", "server": server, "tool": tool}:
            return [events.ToolCall(item["id"], f"{server}/{tool}", item["arguments"])]
    return []


def _tool_result(item: dict[str, Any]) -> list[Output]:
    key, failed = item["id"], item.get("status") != "completed"
    match item["type"]:
        case "commandExecution":
            output = item.get("aggregatedOutput") or ""
            denied = item["status"] == "declined" or (failed and any(sign in output for sign in _SANDBOX_REFUSALS))
            remarks = [events.Remark(one_line(_command(item["command"])), denied=True)] if denied else []
            return [events.ToolResult(key, output, failed), *remarks]
        case "fileChange":
            return [events.ToolResult(key, item["status"], failed, wrote=not failed)]
        case "mcpToolCall":
            return [events.ToolResult(key, json.dumps(item["result"] or item["error"], ensure_ascii=False), failed)]
    return []
