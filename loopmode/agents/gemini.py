"""Gemini CLI, over ACP. A second prompt would cancel the turn and kill its tool, so it is not steered."""

import re
from typing import Any

from loopmode.agents.acp import Acp
from loopmode.agents.base import Abilities, Command, Launch, Output
from loopmode.agents.models import complete
from loopmode.agents.unattended import is_worth_waiting, unless_set
from loopmode.core import events
from loopmode.core.text import one_line

NO_TOOLS = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'
_ALIASES = ("pro", "flash", "flash-lite")
_RETRY = re.compile(r"\[Retry (\d+)/\d+\] (.*)\. Retrying in (\d+)s\.\.\.", re.DOTALL)


class Gemini(Acp):
    name = "gemini"
    abilities = Abilities(
        streams=True, tools=True, resumes=True, tokens=True, lists_models=True, images=True, standby=True
    )
    allowed = "may edit the project and run any command; its sandbox is on only if your settings say so"
    install = "npm install -g @google/gemini-cli"
    login = "Run `gemini` and type /auth, or set GEMINI_API_KEY."

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._uncounted = 0  # The tokens of the latest response.

    @property
    def grace_seconds(self) -> float:
        return 0  # It writes each entry of a session as it goes.

    def command(self, prompt: str) -> Command:
        launch, policy = self.launch, self.launch.scratch / "no-tools.toml"
        # Trust by variable, unlike --skip-trust, also loads the project's settings. Neither is saved.
        env = unless_set(launch, {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"})
        if launch.role == "checkpoint":
            flags = ("--policy", str(policy), "--extensions", "none", "--allowed-mcp-server-names", "none")
            return Command((*launch.words, "--acp", *flags, *launch.extra_args), env, {policy: NO_TOOLS})
        chosen = any(arg.startswith("--approval-mode") for arg in launch.extra_args)  # It refuses two.
        return Command((*launch.words, "--acp", *([] if chosen else ["--approval-mode=yolo"]), *launch.extra_args), env)

    def on_update(self, update: dict[str, Any]) -> list[Output]:
        match update:
            case {"sessionUpdate": "agent_thought_chunk", "_meta": {"retry": True}}:
                return self.end_message()  # The stream broke, and the reply starts over.
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": text}} if retry := _RETRY.fullmatch(text):
                attempt, why, seconds = retry.groups()
                return [] if is_worth_waiting(int(attempt), int(seconds)) else self.fail(events.Error(why))
            case {"sessionUpdate": "usage_update", "used": int(tokens)}:
                # Mid-turn there is only a response's sum, which is counted as input. Staying one response behind
                # leaves room to put the split right when the turn's totals come.
                earlier, self._uncounted = self._uncounted, tokens
                return [*self.end_message(), *self.meter.add(earlier or None)]
        return super().on_update(update)

    def match_model(self, wanted: str, offered: list[str]) -> str | events.Error:
        return wanted if wanted in _ALIASES else complete(wanted, offered)

    def is_running(self, call: dict[str, Any]) -> bool:
        return True

    def tool_result(self, call: dict[str, Any]) -> list[Output]:
        outputs = super().tool_result(call)
        match outputs:
            case [events.ToolResult(output=why, error=True)] if "denied by policy" in why:
                outputs.append(events.Remark(one_line(why), denied=True))
        return outputs

    def count_tokens(self, usage: dict[str, Any]) -> list[events.Usage]:
        sent, written = usage.get("inputTokens", 0), usage.get("outputTokens", 0) + usage.get("thoughtTokens", 0)
        if not sent:
            return []
        self._uncounted = 0
        return self.meter.reach(sent, written - max(0, self.meter.input_tokens - sent))

    def ending(self, reason: str) -> list[Output]:
        """Translate a stop reason. Gemini gives two of them meanings of its own, and does not show a cut reply."""
        if reason == "max_tokens":
            return self.fail(events.Error("The conversation would overflow the context window.", "overflow"))
        return [events.End("repetition")] if reason == "max_turn_requests" else super().ending(reason)

    def failure(self, error: dict[str, Any]) -> events.Error:
        """Translate an error. Its code is the HTTP status, except that a missing model gives 500."""
        match error:
            case {"code": int(code), "message": str(message)} if code >= 400:
                return events.Error(message, status=404 if code == 500 and "not found" in message else code)
        return super().failure(error)

    def fail(self, error: events.Error) -> list[Output]:
        uncounted, self._uncounted = self._uncounted, 0
        return [*self.meter.add(uncounted or None), *super().fail(error)]
