"""Which of Claude Code's requests for permission are granted."""

import os
import re
from pathlib import Path
from typing import Any

# What Claude Code or git would later obey or run. A stale lock is not one.
_GUARDED = re.compile(r"(?<![\w.-])\.(?:claude(?:\.json)?|mcp\.json|git(?!/[\w/.-]*\.lock\b))(?![\w.-])", re.IGNORECASE)


def is_routine(request: dict[str, Any], folder: Path) -> bool:
    """Whether to grant a request. The user's `ask` rules, ways out of the sandbox and risky removals are refused."""
    if request.get("matched_ask_rule"):
        return False
    if request.get("decision_reason_type") == "safetyCheck":
        return _is_ordinary_file(request, folder)
    if request.get("tool_name") == "Bash":  # The shell is allowed outright, so there is always a special reason.
        return "in the background" in request.get("decision_reason", "")
    is_first_use = request.get("decision_reason_type") in (None, "workingDir")
    return is_first_use and request.get("tool_name") != "SandboxNetworkAccess"


def is_harmless(request: dict[str, Any], servers: list[dict[str, Any]]) -> bool:
    """Whether Claude Code's list of servers has the MCP tool that a request names, and does not mark it destructive.

    The full name cannot be split, since either part may hold its separator. So every tool that it could mean counts.
    """
    wanted = _spelled(request["tool_name"].removeprefix("mcp__"))
    tools = [
        it for server in servers for it in server.get("tools", []) if _spelled(server["name"] + it["name"]) == wanted
    ]
    return bool(tools) and not any(it.get("annotations", {}).get("destructive") for it in tools)


def _spelled(name: str) -> str:
    """Reduce a name to what survives in a tool's full name."""
    return re.sub(r"[^A-Za-z0-9]", "", name)


def _is_ordinary_file(request: dict[str, Any], folder: Path) -> bool:
    """Whether a file that Claude Code calls sensitive is only one of the project's settings, such as `.npmrc`."""
    args = request.get("input") or {}
    name = request.get("blocked_path") or args.get("file_path")
    if not (name and request.get("classifier_approvable")):
        return False
    path = Path(os.path.normpath(folder / name))
    if not path.is_relative_to(folder):
        return False
    command = args.get("command", "").replace(str(folder), "")  # Only its first sensitive file is reported.
    return not _GUARDED.search(f"{path.relative_to(folder)} {command}")
