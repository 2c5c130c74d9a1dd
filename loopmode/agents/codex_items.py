"""Translates the tool items of a Codex turn into events."""

import json
import re
import shlex
from typing import Any

from loopmode.agents.base import Output
from loopmode.agents.unattended import denial
from loopmode.core import events

_SANDBOX_REFUSALS = ("Read-only file system", "bwrap: ", "sandbox-exec: ")
_IMMEDIATE_REFUSALS = (*_SANDBOX_REFUSALS, "Operation not permitted")  # The last is macOS's.
_COMMAND_IN_SCRIPT = re.compile(r"""\bcmd["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\])*)\1""", re.DOTALL)
_FAILED = re.compile(r'^Script failed|"exit_code":[1-9]|exited with code [1-9]')
_VARYING = re.compile(r'"(?:chunk_id|wall_time_seconds)":[^,]*,')


class Tools:
    """The calls of one thread.

    A command that the sandbox refuses at once gets no item, and neither does a script that fails before its first call.
    Those show only in the model's raw calls and outputs. Most models call their tools from a script, through `exec`.
    """

    def __init__(self) -> None:
        self._without_item: dict[str, events.ToolCall] = {}

    def on_item(self, method: str, item: dict[str, Any]) -> list[Output]:
        match method, item:
            case "item/started", {"id": key}:
                calls = _tool_call(item)
                if calls and not self._without_item.pop(key, None):  # A script's items do not name the script.
                    self._without_item = {other: it for other, it in self._without_item.items() if it.name != "exec"}
                return calls
            case "item/completed", _:
                return _tool_result(item)
            case _, {"type": "function_call", "name": "exec_command", "call_id": key, "arguments": arguments}:
                self._without_item[key] = events.ToolCall(key, "shell", {"command": json.loads(arguments)["cmd"]})
            case _, {"type": "custom_tool_call", "name": "exec", "call_id": key, "input": script}:
                if "write_stdin" not in script:  # That polls a command, which has its item.
                    self._without_item[key] = events.ToolCall(key, "exec", {"command": _command_in(script)})
            case _, {"type": "function_call_output" | "custom_tool_call_output", "call_id": key, "output": output}:
                return _raw_result(self._without_item.pop(key), output) if key in self._without_item else []
        return []


def _command_in(script: str) -> str:
    """Return the shell commands in a script, or else the script."""
    return "\n".join(found[2] for found in _COMMAND_IN_SCRIPT.finditer(script)) or script


def _raw_result(call: events.ToolCall, output: Any) -> list[Output]:
    text = output if isinstance(output, str) else "".join(part.get("text", "") for part in output)
    header, _, body = text.partition("\nOutput:\n")
    result = events.ToolResult(call.id, _VARYING.sub("", body or header), bool(_FAILED.search(text)))
    if isinstance(call.args, dict) and any(sign in body for sign in _IMMEDIATE_REFUSALS):
        return [call, result, denial(call.args["command"])]
    return [call, result]


def _command(line: str) -> str:
    """Return the command line without the shell that Codex wraps around it."""
    try:
        _, flag, command = shlex.split(str(line))
    except ValueError:
        return line
    return command if flag in ("-c", "-lc") else line


def _tool_call(item: dict[str, Any]) -> list[Output]:
    key = item["id"]
    match item:
        case {"type": "commandExecution", "command": line}:
            return [events.ToolCall(key, "shell", {"command": _command(line)}), events.ToolStatus(key, "background")]
        case {"type": "fileChange", "changes": changes}:
            paths, diffs = ("\n".join(change.get(field, "") for change in changes) for field in ("path", "diff"))
            return [events.ToolCall(key, "apply_patch", {"path": paths, "diff": diffs})]
        case {"type": "mcpToolCall", "server": server, "tool": tool}:
            return [events.ToolCall(key, f"{server}/{tool}", item["arguments"])]
        case {"type": "sleep"}:
            return [events.ToolCall(key, "sleep", {"milliseconds": item.get("durationMs")})]
    return []


def _tool_result(item: dict[str, Any]) -> list[Output]:
    key, failed = item["id"], item.get("status") != "completed"
    match item["type"]:
        case "commandExecution":
            output = item.get("aggregatedOutput") or ""
            denied = item["status"] == "declined" or (failed and any(sign in output for sign in _SANDBOX_REFUSALS))
            return [events.ToolResult(key, output, failed), *([denial(_command(item["command"]))] if denied else [])]
        case "fileChange":
            return [events.ToolResult(key, item["status"], failed, wrote=not failed)]
        case "mcpToolCall":
            output = json.dumps(item["result"] or item["error"], ensure_ascii=False)
            denied = failed and "requires approval" in output
            remarks = [denial(f"{item['server']}/{item['tool']}")] if denied else []
            return [events.ToolResult(key, output, failed), *remarks]
        case "sleep":
            return [events.ToolResult(key, "", wrote=False)]
    return []
