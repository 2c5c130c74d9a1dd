"""GitHub Copilot CLI, over ACP.

Its ACP server words errors and notes as the model's reply, and counts tokens only at the end. The adapter subscribes to
the raw events behind those.
"""

import re
from datetime import datetime
from typing import Any

from loopmode.agents.acp import Acp
from loopmode.agents.base import Abilities, Command, Launch, Output
from loopmode.agents.jsonrpc import CLIENT
from loopmode.agents.unattended import READ_ONLY, announce_mcp, denial, overage
from loopmode.core import events

_EXTENSION = "github.com/copilot"
_EVENTS = (
    *("assistant.usage", "model.call_failure", "session.error", "session.compaction_complete"),
    *("session.mcp_servers_loaded", "permission.requested"),
)
_OWN_NOTE = re.compile(r"(?:Info|Warning|Error): \S")  # Each comes as one piece. A model's pieces are a word or so.
_SHELL_NUMBER = re.compile(r"<shellId: \S+ ")
_KINDS: dict[str, events.FailureClass] = {"context_limit": "overflow"}


class Copilot(Acp):
    name = "copilot"
    abilities = Abilities(streams=True, tools=True, resumes=True, tokens=True, images=True, standby=True)
    allowed = "may edit files and run any command that your settings do not deny; its sandbox is on only if they say so"
    install = "npm install -g @github/copilot"
    login = "Run `copilot login`, or set COPILOT_PROVIDER_BASE_URL and COPILOT_PROVIDER_API_KEY."
    reports_each_response = True
    replies_with_errors = False
    minimum_version = "1.0.82"
    has_model_in_command = True

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._error: events.Error | None = None
        self._providers_words: str | None = None  # For the latest failed request.
        self._was_cut = False
        self._writing_mcp_calls: dict[str, str] = {}  # The tool's name, by call.

    def command(self, prompt: str) -> Command:
        launch = self.launch
        flags = ["--acp", "--no-auto-update", "--no-ask-user"]
        flags += [f"--model={launch.model}"] if launch.model else []
        if launch.role == "checkpoint":
            flags += ["--available-tools=none", "--disable-builtin-mcps", "--no-custom-instructions"]
        return Command((*launch.words, *flags, *launch.extra_args))

    def boot(self) -> list[Output]:
        capabilities = {"_meta": {_EXTENSION: {"events": _EVENTS}}}
        return [self.request("initialize", protocolVersion=1, clientCapabilities=capabilities, clientInfo=CLIENT)]

    def on_notification(self, method: str, params: Any) -> list[Output]:
        if method != f"{_EXTENSION}/sessionEvent":
            return super().on_notification(method, params)
        is_own = "agentId" not in params
        match params["type"], params["data"]:
            case "assistant.usage", usage:
                self._was_cut = usage.get("finishReason") == "length"
                return [*self.end_message(), *self._count(usage), *self._check_quotas(usage.get("quotaSnapshots"))]
            case "session.compaction_complete", {"compactionTokensUsed": usage}:
                return [*self._count(usage)]
            case "model.call_failure", failure if is_own:
                status, self._providers_words = failure.get("statusCode"), failure.get("errorMessage")
                if status is None or status == 429 or status >= 500:
                    return [events.Retrying(self._providers_words or "Unable to connect", status=status)]
            case "session.error", error if is_own:
                status = error.get("statusCode")
                words = self._providers_words if status in (401, 403) else None  # It would word those by the status.
                self._error = events.Error(words or error["message"], _KINDS.get(error["errorType"]), status)
            case "session.mcp_servers_loaded", {"servers": servers}:
                return announce_mcp((it["name"] for it in servers if it["status"] != "disabled"), READ_ONLY)
            case "permission.requested", {"permissionRequest": {"kind": "mcp", "readOnly": False} as request}:
                self._writing_mcp_calls[request["toolCallId"]] = request["toolName"]
        return []

    def on_update(self, update: dict[str, Any]) -> list[Output]:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": text}} if _OWN_NOTE.match(text):
                return []
        return super().on_update(update)

    def on_permission(self, number: object, params: dict[str, Any]) -> list[Output]:
        """Refuse an MCP tool that may write. Copilot does not pass on whether it is marked destructive."""
        if name := self._writing_mcp_calls.pop(params["toolCall"]["toolCallId"], None):
            return [*self.decide(number, params, granted=False), denial(name)]
        return super().on_permission(number, params)

    def subagent_of(self, update: dict[str, Any]) -> str | None:
        subagent: str | None = update.get("_meta", {}).get(_EXTENSION, {}).get("agentId")
        return subagent

    def starts_subagent(self, call: dict[str, Any]) -> bool:
        return "agent_type" in call.get("rawInput", {}) or "agent_id" in call.get("rawInput", {})

    def tool_result(self, call: dict[str, Any]) -> list[Output]:
        match call:
            case {"rawOutput": {"content": str(text), "contents": [{"type": "shell_exit", "exitCode": code}]}}:
                output = _SHELL_NUMBER.sub("<", text)  # It would make every result look new.
                return [events.ToolResult(call["toolCallId"], output, error=code != 0)]
        return super().tool_result(call)

    def count_tokens(self, usage: dict[str, Any]) -> list[events.Usage]:
        return []

    def ending(self, reason: str) -> list[Output]:
        error, self._error = self._error, None
        return self.fail(error) if error else super().ending("max_tokens" if self._was_cut else reason)

    def _count(self, usage: dict[str, Any]) -> list[events.Usage]:
        return self.meter.add(usage.get("inputTokens"), usage.get("outputTokens"))

    def _check_quotas(self, quotas: dict[str, Any] | None) -> list[Output]:
        for quota in (quotas or {}).values():
            is_used_up = not quota["isUnlimitedEntitlement"] and quota["remainingPercentage"] <= 0
            if is_used_up and quota["overage"] and quota["overageAllowedWithExhaustedQuota"]:
                reset = quota.get("resetDate")
                return overage(self.launch, datetime.fromisoformat(reset).timestamp() if reset else None)
        return []
