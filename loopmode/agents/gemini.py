"""Gemini CLI, over ACP. A second prompt would cancel the turn and kill its tool, so it is not steered.

Its ACP server shows nothing of a subagent, so the script in `gemini.mjs` adds those calls and tokens to its output.
"""

import re
from typing import Any

from loopmode.agents.acp import Acp
from loopmode.agents.base import Abilities, Attachment, Command, Launch, Output
from loopmode.agents.events import from_json
from loopmode.agents.meter import Meter
from loopmode.agents.models import complete
from loopmode.agents.unattended import NOT_DESTRUCTIVE, announce_mcp, denial, preloading, unless_set
from loopmode.core import events

NO_TOOLS = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'
NO_DESTRUCTIVE_TOOLS = """\
[[rule]]
toolName = "*"
mcpName = "*"
toolAnnotations = { destructiveHint = true }
decision = "deny"
priority = 999
"""
_ALIASES = ("pro", "flash", "flash-lite")
_RETRY = re.compile(r"\[Retry \d+/\d+\] (.*)\. Retrying in (\d+)s\.\.\.", re.DOTALL)


class Gemini(Acp):
    name = "gemini"
    abilities = Abilities(
        streams=True, tools=True, resumes=True, tokens=True, lists_models=True, images=True, standby=True
    )
    allowed = "may edit the project and run any command; its sandbox is on only if your settings say so"
    install = "npm install -g @google/gemini-cli"
    login = "Set GEMINI_API_KEY or, with an enterprise account, run `gemini` and type /auth."
    compacts_when_prompted = True
    reports_each_response = True
    replies_with_errors = False
    minimum_version = "0.58.0"

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._prompted = False
        self._servers: list[str] = []  # The MCP servers still to announce. They are reported one by one.
        self._has_totals = False  # The script is reporting. It does not run inside Gemini's own sandbox.

    @property
    def grace_seconds(self) -> float:
        return 0  # It writes each entry of a session as it goes.

    def command(self, prompt: str) -> Command:
        launch, policy = self.launch, self.launch.scratch / "policy.toml"
        # Trust by variable, unlike --skip-trust, also loads the project's settings. Neither is saved.
        env = unless_set(launch, {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"})
        env |= preloading(launch, "gemini.mjs")
        if launch.role == "checkpoint":
            flags: tuple[str, ...] = (
                "--policy",
                str(policy),
                "--extensions",
                "none",
                "--allowed-mcp-server-names",
                "none",
            )
            return Command((*launch.words, "--acp", *flags, *launch.extra_args), env, {policy: NO_TOOLS})
        chosen = any(arg.startswith("--approval-mode") for arg in launch.extra_args)  # It refuses two.
        # Unlike --policy, --admin-policy adds to the user's own.
        flags = ("--admin-policy", str(policy), *([] if chosen else ["--approval-mode=yolo"]))
        return Command((*launch.words, "--acp", *flags, *launch.extra_args), env, {policy: NO_DESTRUCTIVE_TOOLS})

    def prompt(self, text: str, attachments: tuple[Attachment, ...] = ()) -> list[Output]:
        self._prompted = True
        return super().prompt(text, attachments)

    def on_message(self, message: dict[str, Any]) -> list[Output]:
        match message:
            case {"type": "totals", "input": int(sent), "output": int(written)} if not self._prompted:
                self.meter = Meter(sent, written)  # A resumed session's, from earlier turns.
                return []
            case {"type": "totals", "input": int(sent), "output": int(written)}:
                self._has_totals = True
                servers, self._servers = self._servers, []
                return [*announce_mcp(servers, NOT_DESTRUCTIVE), *self.meter.reach(sent, written)]
            case {"type": "mcp", "servers": servers}:
                self._servers = servers
            case {"type": "tool_call" | "tool_result"} if event := from_json(message):
                return [event]
        return super().on_message(message)

    def on_update(self, update: dict[str, Any]) -> list[Output]:
        match update:
            case {"sessionUpdate": "agent_thought_chunk", "_meta": {"retry": True}}:
                return self.end_message()  # The stream broke, and the reply starts over.
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": text}} if retry := _RETRY.fullmatch(text):
                return [events.Retrying(retry[1], retry_seconds=int(retry[2]))]
            case {"sessionUpdate": "usage_update"}:
                return [*self.end_message(), *super().on_update(update)]
        return super().on_update(update)

    def match_model(self, wanted: str, offered: list[str]) -> str | events.Error:
        return wanted if wanted in _ALIASES else complete(wanted, offered)

    def is_running(self, call: dict[str, Any]) -> bool:
        return True

    def tool_result(self, call: dict[str, Any]) -> list[Output]:
        outputs = super().tool_result(call)
        match outputs:
            case [events.ToolResult(output=why, error=True)] if "denied by policy" in why:
                outputs.append(denial(why))
        return outputs

    def count_tokens(self, usage: dict[str, Any]) -> list[events.Usage]:
        return [] if self._has_totals else super().count_tokens(usage)

    def ending(self, reason: str) -> list[Output]:
        """Translate a stop reason. Gemini gives two of them meanings of its own, and does not show a cut reply."""
        if reason == "max_tokens":
            return self.fail(events.Error("The conversation would overflow the context window.", "overflow"))
        return [events.End("repetition")] if reason == "max_turn_requests" else super().ending(reason)

    def failure(self, error: dict[str, Any]) -> events.Error:
        """Translate an error. Its code is the HTTP status, except that 500 also stands for any error without one."""
        match error:
            case {"code": 500, "message": str(message)}:
                return events.Error(message, status=404 if "not found" in message else None)
            case {"code": int(code), "message": str(message)} if code >= 400:
                return events.Error(message, status=code)
        return super().failure(error)
