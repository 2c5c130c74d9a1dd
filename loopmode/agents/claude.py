"""Claude Code, with stream-json in both directions.

Its flag for skipping permissions is refused for root, so the adapter answers its questions instead. It reads settings
and runs hooks as it starts, so it has no standby; it starts quickly.
"""

import json
import re
from typing import Any

from loopmode.agents.base import Abilities, Attachment, Command, Launch, Output, Send
from loopmode.agents.claude_permissions import is_harmless, is_routine
from loopmode.agents.claude_tools import Tools
from loopmode.agents.framing import JsonLinesAdapter
from loopmode.agents.meter import Meter
from loopmode.agents.unattended import (
    LONGEST_COMMAND_MS,
    NOT_DESTRUCTIVE,
    announce_mcp,
    denial,
    never_a_command,
    overage,
    unless_set,
)
from loopmode.core import events

_PROTOCOL = (
    *("--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"),
    *("--include-partial-messages", "--replay-user-messages", "--permission-prompt-tool=stdio"),
)
# These wait for a person or for a later time, or move the work out of the folder.
_UNWANTED_TOOLS = (
    "AskUserQuestion,EnterPlanMode,ExitPlanMode,EnterWorktree,ExitWorktree,ScheduleWakeup,CronCreate,Monitor"
)
_WORKING = (
    "--permission-mode=acceptEdits",
    "--allowedTools=Bash",
    f"--disallowedTools={_UNWANTED_TOOLS}",
    "--settings=" + json.dumps({"sandbox": {"allowUnsandboxedCommands": False}}),
)
_ANSWERING = ("--tools=", "--strict-mcp-config", "--disable-slash-commands")
_SETTINGS = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "BASH_DEFAULT_TIMEOUT_MS": LONGEST_COMMAND_MS,
    "BASH_MAX_TIMEOUT_MS": LONGEST_COMMAND_MS,
}
# Its notice of a retry leaves out the provider's words, so it is made to give up early until the model has responded.
_RETRIES, _FIRST_RETRIES, _LATER_RETRIES = "CLAUDE_CODE_MAX_RETRIES", "1", "10"
_KINDS: dict[str, events.FailureClass] = {
    "authentication_failed": "fatal",
    "oauth_org_not_allowed": "fatal",
    "account_on_hold": "fatal",
    "billing_error": "fatal",
    "model_not_found": "fatal",
    "prompt_too_long": "overflow",
    "blocking_limit": "overflow",
}
# It puts advice of its own before the provider's words, going by the status alone.
_OWN_ADVICE = re.compile(r"^(?:Please run /login|Failed to authenticate)\W+(?=API Error)")
_COST = re.compile(r"cost:\s+\$(\d+\.\d+)")


class Claude(JsonLinesAdapter):
    name = "claude"
    abilities = Abilities(streams=True, tools=True, steers=True, resumes=True, tokens=True, cost=True, images=True)
    allowed = "may edit files and run any command, but for what your settings would ask about and a few risky ones"
    install = "npm install -g @anthropic-ai/claude-code"
    login = "Run `claude` and type /login, or set ANTHROPIC_API_KEY."
    billed_keys = ("ANTHROPIC_API_KEY",)
    minimum_version = "2.1.197"
    takes_more_prompts = True

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._meter = Meter()
        self._untaken = 0  # Messages that it has not yet echoed. One that comes late gets a result of its own.
        self._echoes = False  # A wrapper may not pass on the flag that asks for them.
        self._streamed: str | None = None  # The response that is arriving.
        self._has_response = False
        self._context_tokens = 0
        self._subagents_response: dict[str, str] = {}  # The latest, by the call that started the subagent.
        self._tools = Tools()
        self._mcp_requests: dict[str, dict[str, Any]] = {}  # They await the list of tools and their marks.
        self._fault: str | None = None  # The type of the latest failed request.
        self._limit: dict[str, Any] = {}  # The subscription's state.

    @property
    def grace_seconds(self) -> float:
        return super().grace_seconds if self.launch.keep else 0

    def command(self, prompt: str) -> Command:
        launch = self.launch
        flags = [*_PROTOCOL, *(_ANSWERING if launch.role == "checkpoint" else _WORKING)]
        flags += [f"--add-dir={path}" for path in launch.writable]
        flags += [f"--plugin-dir={launch.skills.parent}"] if launch.skills else []
        flags += [f"--model={launch.model}"] if launch.model else []
        flags += [f"--resume={launch.conversation}"] if launch.conversation else []
        flags += [] if launch.keep else ["--no-session-persistence"]
        env = unless_set(launch, _SETTINGS | {_RETRIES: _FIRST_RETRIES})
        return Command((*launch.words, *flags, *launch.extra_args), env)

    def open(self) -> list[Output]:
        """Ask a resumed session for its totals, which go on from whatever it last saved."""
        return [self._ask("get_usage", skip_behaviors=True)] if self.launch.conversation else super().open()

    def prompt(self, text: str, attachments: tuple[Attachment, ...] = ()) -> list[Output]:
        sources = [
            {"type": "base64", "media_type": it.media_type, "data": it.base64} for it in attachments if it.base64
        ]
        content = [
            *({"type": "image", "source": it} for it in sources),
            {"type": "text", "text": never_a_command(text)},
        ]
        self._untaken += 1
        return [self.send({"type": "user", "message": {"role": "user", "content": content}})]

    steer = prompt

    def abort(self) -> list[Output]:
        return [self._ask("interrupt")]

    def on_message(self, message: dict[str, Any]) -> list[Output]:
        match message:
            case {"parent_tool_use_id": str(owner)}:
                return self._on_subagent(owner, message)
            case {"type": "stream_event", "event": event}:
                return self._on_stream(event)
            case {"type": "assistant", "error": str(fault)}:
                self._fault = fault
            case {"type": "assistant", "message": {"id": key, "content": blocks}}:
                unstreamed = [] if key == self._streamed else _whole_text(blocks)
                return [*unstreamed, *self._tools.calls(blocks, None)]
            case {"type": "user", "isReplay": True, "message": {"content": list(blocks)}}:
                # Messages that waited together come back as one.
                self._untaken = max(0, self._untaken - sum(block["type"] == "text" for block in blocks))
                self._echoes = True
            case {"type": "user", "message": {"content": list(blocks)}}:
                return self._tools.results(blocks)
            case {"type": "system"}:
                return self._on_system(message)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self._limit = limit
                is_paid = limit.get("isUsingOverage") or limit.get("overageInUse")
                return overage(self.launch, limit.get("resetsAt")) if is_paid else []
            case {"type": "control_request", "request_id": key, "request": request}:
                return [self._on_request(key, request)]
            case {"type": "control_response", "response": {"request_id": question} as response}:
                return self._on_answer(question, response.get("response") or {})
            case {"type": "result"}:
                return self._on_result(message)
        return []

    def _on_system(self, message: dict[str, Any]) -> list[Output]:
        match message:
            case {"subtype": "init", "session_id": session, "model": model}:
                saved = [events.Conversation(session)] if self.launch.keep else []
                servers = (server["name"] for server in message.get("mcp_servers", []))
                return [events.Ready(model), *saved, *announce_mcp(servers, NOT_DESTRUCTIVE)]
            case {"subtype": "api_retry"}:
                self._fault, status = message.get("error"), message.get("error_status")
                why = f"API error {status}: {self._fault}" if status else "Unable to connect to the API"
                error = self._failure(why, status)
                return [events.Retrying(why, error.kind, status, error.reset_at, message["retry_delay_ms"] / 1000)]
            case {"subtype": "task_started", "tool_use_id": key} if message.get("task_type") != "local_bash":
                return [events.ToolStatus(key, "waiting")]
            case {"subtype": "task_progress" | "task_notification" | "compact_boundary"}:
                return [self._ask("get_session_cost")]
        return []

    def _on_subagent(self, owner: str, message: dict[str, Any]) -> list[Output]:
        """Pass on a subagent's calls and spend. Its text is not the turn's reply."""
        match message:
            case {"type": "assistant", "message": {"id": key, "content": blocks, "usage": usage}}:
                is_new, self._subagents_response[owner] = self._subagents_response.get(owner) != key, key
                calls = self._tools.calls(blocks, owner)
                return [events.MessageEnd(), *self._meter.add(_input_tokens(usage)), *calls] if is_new else calls
            case {"type": "user", "message": {"content": list(blocks)}}:
                return [*self._tools.results(blocks), self._ask("get_session_cost")]
        return []

    def _on_request(self, key: str, request: dict[str, Any]) -> Send:
        if request.get("subtype") != "can_use_tool":
            return self._respond(key, subtype="error", error="Nobody is here to answer.")
        granted = is_routine(request, self.launch.folder)
        if granted and request.get("tool_name", "").startswith("mcp__"):
            self._mcp_requests[key] = request
            return self._ask("mcp_status")
        return self._decide(key, request, granted=granted)

    def _decide(self, key: str, request: dict[str, Any], *, granted: bool) -> Send:
        refusal = {
            "behavior": "deny",
            "message": "This needs a person's approval, and nobody is here. Find another way.",
        }
        approval = {"behavior": "allow", "updatedInput": request.get("input")}
        return self._respond(key, subtype="success", response=approval if granted else refusal)

    def _respond(self, key: str, **fields: object) -> Send:
        return self.send({"type": "control_response", "response": {"request_id": key, **fields}})

    def _ask(self, question: str, **fields: object) -> Send:
        return self.send(
            {"type": "control_request", "request_id": question, "request": {"subtype": question, **fields}}
        )

    def _on_answer(self, question: str, answer: dict[str, Any]) -> list[Output]:
        if question == "get_usage":
            spent = answer.get("session", {})
            self._meter = Meter(*_tokens(spent.get("model_usage", {})), spent.get("total_cost_usd", 0))
            return super().open()
        if question == "mcp_status":
            waiting, self._mcp_requests, servers = self._mcp_requests, {}, answer.get("mcpServers")
            return [
                self._decide(key, request, granted=is_harmless(request, servers or []))
                for key, request in waiting.items()
            ]
        if question == "get_session_cost" and (found := _COST.search(answer["text"])):
            # It is rounded, so stay a last digit below it. The result brings the exact figure.
            return [*self._meter.reach(cost_usd=float(found[1]) - 10 ** -len(found[1].partition(".")[2]))]
        return []

    def _on_stream(self, event: dict[str, Any]) -> list[Output]:
        match event:
            case {"delta": {"type": "text_delta", "text": text}}:
                return [events.Text(text)]
            case {"delta": {"type": "thinking_delta", "thinking": text}}:
                return [events.Thinking(text)]
            case {"type": "message_start", "message": {"id": key, "usage": usage}}:
                broken_off = [events.MessageEnd()] if self._streamed else []
                self._streamed, self._fault = key, None
                self._context_tokens = _input_tokens(usage)
                return [*broken_off, *self._meter.add(self._context_tokens), *self._allow_retries()]
            case {"type": "message_delta", "usage": {"output_tokens": written}}:
                return [*self._meter.add(output_tokens=written)]
            case {"type": "message_stop"}:
                self._streamed = None
                # Unlike `get_usage`, this makes no call to the network.
                return [events.MessageEnd(), self._ask("get_session_cost")]
        return []

    def _allow_retries(self) -> list[Output]:
        """Restore its usual retries at the first response. A subagent that gives up loses its work."""
        is_first, self._has_response = not self._has_response, True
        if not is_first or _RETRIES in self.launch.environment:
            return []
        return [self._ask("apply_flag_settings", settings={"env": {_RETRIES: _LATER_RETRIES}})]

    def _failure(self, message: str, status: int | None) -> events.Error:
        if self._fault == "rate_limit" and self._limit.get("status") == "rejected":
            return events.Error(message, "limit", status, self._limit.get("resetsAt"))
        if self._fault == "authentication_failed" and status:  # That only restates the status, which words outrank.
            return events.Error(_OWN_ADVICE.sub("", message), status=status)
        return events.Error(message, _KINDS.get(str(self._fault)), status)

    def _on_result(self, result: dict[str, Any]) -> list[Output]:
        by_model = result.get("modelUsage", {})
        window = max((usage.get("contextWindow", 0) for usage in by_model.values()), default=0)
        outputs: list[Output] = [
            *self._meter.reach(*_tokens(by_model), result.get("total_cost_usd", 0)),
            *map(_denial, result.get("permission_denials", [])),
            events.ContextUse(self._context_tokens, window),
        ]
        if not result["is_error"]:
            return outputs if self._untaken and self._echoes else [*outputs, events.End()]
        if self._fault == "max_output_tokens":
            return [*outputs, events.End("length")]
        why = result.get("result") or " ".join(result.get("errors", [])) or result["subtype"]
        if result.get("terminal_reason") in _KINDS:
            self._fault = result["terminal_reason"]
        return [*outputs, self._failure(why, result.get("api_error_status")), events.End()]


def _input_tokens(usage: dict[str, Any]) -> int:
    parts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return sum(usage.get(part) or 0 for part in parts)


def _tokens(by_model: dict[str, Any]) -> tuple[int, int]:
    parts = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    sent = sum(usage[part] for usage in by_model.values() for part in parts)
    return sent, sum(usage["outputTokens"] for usage in by_model.values())


def _whole_text(blocks: list[dict[str, Any]]) -> list[Output]:
    """Translate text that came in one piece, as it does when Claude Code falls back from streaming."""
    texts = (block["text"] for block in blocks if block["type"] == "text")
    return [event for text in texts for event in (events.Text(text), events.MessageEnd())]


def _denial(denied: dict[str, Any]) -> events.Remark:
    args = denied["tool_input"]
    return denial(args.get("command") or f"{denied['tool_name']} {args.get('file_path', '')}")
