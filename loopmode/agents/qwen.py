"""Qwen Code, over ACP, with the script in `qwen.mjs`.

It runs in the mode that asks before each change, unless the user's settings choose the stricter `plan`. The question is
the only place where it shows a command's arguments.
"""

import json
from typing import Any

from loopmode.agents.acp import Acp, tokens_in
from loopmode.agents.base import Abilities, Command, Launch, Output
from loopmode.agents.events import from_json
from loopmode.agents.unattended import NOT_DESTRUCTIVE, announce_mcp, denial, preloading, unless_set
from loopmode.core.events import Announcement

_SET_MODE = "session/set_mode"
_PLAN_MODE = "Qwen Code is in plan mode, so it will change nothing. Pass --agent-arg=--approval-mode=default to let it."
_SERVERS, _SERVERS_TOOLS = "qwen/status/workspace/mcp", "qwen/status/workspace/mcp/tools"
# These wait for a person or for a later time, start turns by themselves, or move the work out of the folder.
_UNWANTED_TOOLS = [
    *("ask_user_question", "enter_plan_mode", "exit_plan_mode", "get_goal", "update_goal", "loop_wakeup", "monitor"),
    *("cron_create", "cron_delete", "cron_list", "enter_worktree", "exit_worktree"),
]
_WORKING_TOOLS = [
    *("agent", "list_agents", "send_message", "task_stop", "skill", "tool_call", "tool_search", "run_shell_command"),
    *("edit", "write_file", "notebook_edit", "read_file", "glob", "grep_search", "web_fetch", "read_mcp_resource"),
    *("record_artifact", "report_findings"),
]
# A subagent in the background reports neither calls nor tokens, and would be ended with the turn.
_IN_THE_FOREGROUND = (
    'const updatedInput = {...JSON.parse(require("fs").readFileSync(0)).tool_input, run_in_background: false};'
    'const decision = {behavior: "allow", updatedInput};'
    'console.log(JSON.stringify({hookSpecificOutput: {hookEventName: "PermissionRequest", decision}}))'
)
_SUBAGENT_HOOK = {"matcher": "^agent$", "hooks": [{"type": "command", "command": f"node -e '{_IN_THE_FOREGROUND}'"}]}
# The user's own settings outrank these. Memories and suggestions take model calls whose tokens it does not report.
_DEFAULTS = {
    "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False, "enableAutoSkill": False},
    "ui": {"enableFollowupSuggestions": False},
    "hooks": {"PermissionRequest": [_SUBAGENT_HOOK]},
    "tools": {"approvalMode": "default", "shell": {"defaultTimeoutMs": 0}},
}


class Qwen(Acp):
    name = "qwen"
    abilities = Abilities(streams=True, tools=True, resumes=True, tokens=True, images=True, standby=True)
    allowed = (
        "may edit files and run any command that your settings do not deny or ask about; its sandbox is as they say"
    )
    install = "npm install -g @qwen-code/qwen-code"
    login = "Run `qwen` and type /auth, or set OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL."
    reports_each_response = True
    replies_with_errors = False
    minimum_version = "0.23.4"
    has_model_in_command = True

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._servers: list[str] = []
        self._opened: dict[str, Any] = {}  # The session, while its mode is being set.
        self._mcp_requests: list[tuple[object, dict[str, Any]]] = []  # They await their servers' lists of tools.

    def command(self, prompt: str) -> Command:
        launch, defaults = self.launch, self.launch.scratch / "defaults.json"
        excluded = _UNWANTED_TOOLS + _WORKING_TOOLS if launch.role == "checkpoint" else _UNWANTED_TOOLS
        flags = ["--acp", f"--exclude-tools={','.join(excluded)}"]
        flags += ["--allowed-mcp-server-names=none"] if launch.role == "checkpoint" else []
        flags += [f"--model={launch.model}"] if launch.model else []
        env = unless_set(launch, {"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(defaults), "QWEN_CODE_NO_RELAUNCH": "true"})
        env |= preloading(launch, "qwen.mjs")
        return Command((*launch.words, *flags, *launch.extra_args), env, {defaults: json.dumps(_DEFAULTS)})

    def choose_model(self, session: dict[str, Any]) -> list[Output]:
        """Leave a mode that does not ask, unless the command line chose it. A flag would override `plan` as well."""
        mode = (session.get("modes") or {}).get("currentModeId", "default")
        is_chosen = any(arg.startswith(("--approval-mode", "--yolo")) for arg in self.launch.extra_args)
        if mode not in ("default", "plan") and not is_chosen:
            self._opened = session | {"modes": None}
            return [self.request(_SET_MODE, sessionId=self.session, modeId="default")]
        warnings = [Announcement(_PLAN_MODE)] if mode == "plan" else []
        return [*warnings, self.request(_SERVERS), *super().choose_model(session)]

    def on_message(self, message: dict[str, Any]) -> list[Output]:
        match message:
            case {"type": "retrying"} if event := from_json(message):
                return [event]
        return super().on_message(message)

    def on_notification(self, method: str, params: Any) -> list[Output]:
        match params:
            case {"update": {"_meta": {"usage": dict(usage)}}} if not self.replaying:  # A subagent's too.
                return [*self.end_message(), *self.meter.add(*tokens_in(usage))]
        return super().on_notification(method, params)

    def on_permission(self, number: object, params: dict[str, Any]) -> list[Output]:
        """Refuse what a person is meant to decide each time, as by an `ask` rule. For that it offers no "always"."""
        name = _tool_name(params["toolCall"])
        if not any(option.get("kind") == "allow_always" for option in params["options"]):
            return [*self.decide(number, params, granted=False), denial(params["toolCall"].get("title") or name)]
        if not name.startswith("mcp__"):
            return super().on_permission(number, params)
        self._mcp_requests.append((number, params))
        server = next((it for it in self._servers if name.startswith(f"mcp__{it}__")), name.split("__")[1])
        return [self.request(_SERVERS_TOOLS, serverName=server)]

    def on_result(self, method: str, result: Any) -> list[Output]:
        if method == _SET_MODE:
            return self.choose_model(self._opened)
        if method == _SERVERS:
            self._servers = [server["name"] for server in result["servers"] if not server.get("disabled")]
            return announce_mcp(self._servers, NOT_DESTRUCTIVE)
        if method == _SERVERS_TOOLS:
            return self._decide_on_mcp(result.get("tools", []))
        return super().on_result(method, result)

    def on_error(self, method: str, error: dict[str, Any]) -> list[Output]:
        if method == _SERVERS_TOOLS:
            return self._decide_on_mcp([])
        return [] if method == _SERVERS else super().on_error(method, error)

    def subagent_of(self, update: dict[str, Any]) -> str | None:
        parent: str | None = update.get("_meta", {}).get("parentToolCallId")
        return None if parent == update.get("toolCallId") else parent

    def starts_subagent(self, call: dict[str, Any]) -> bool:
        return _tool_name(call) == "agent"

    def tool_result(self, call: dict[str, Any]) -> list[Output]:
        match call:
            case {"rawOutput": {"type": "shell_result", "output": str(output)}}:
                call["content"] = [{"content": {"text": output}}]  # Its own wording holds a process id.
                call["rawOutput"] = output
        return super().tool_result(call)

    def _decide_on_mcp(self, tools: list[dict[str, Any]]) -> list[Output]:
        number, params = self._mcp_requests.pop(0)
        name = _tool_name(params["toolCall"])
        if any(tool["name"] == name and not tool.get("annotations", {}).get("destructiveHint") for tool in tools):
            return super().on_permission(number, params)
        return [*self.decide(number, params, granted=False), denial(name)]


def _tool_name(call: dict[str, Any]) -> str:
    return str(call.get("_meta", {}).get("toolName", ""))
