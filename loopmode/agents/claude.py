"""Claude Code, with stream-json in both directions.

Its flag for skipping permissions is refused for root, so the adapter answers its questions instead. It reads settings
and runs hooks as it starts, so it has no standby; it starts quickly.
"""

import json
import re
from typing import Any

from loopmode.agents.base import Abilities, Attachment, Command, Launch, Output, Send
from loopmode.agents.framing import JsonLinesAdapter
from loopmode.agents.meter import Meter
from loopmode.agents.unattended import LONGEST_COMMAND_MS, is_worth_waiting, never_a_command, unless_set
from loopmode.core import events
from loopmode.core.text import one_line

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
    "DISABLE_AUTO_COMPACT": "1",
    "BASH_DEFAULT_TIMEOUT_MS": LONGEST_COMMAND_MS,
    "BASH_MAX_TIMEOUT_MS": LONGEST_COMMAND_MS,
}
_KINDS: dict[str, events.FailureClass] = {
    "authentication_failed": "fatal",
    "billing_error": "fatal",
    "model_not_found": "fatal",
    "prompt_too_long": "overflow",
    "blocking_limit": "overflow",
}
_WRITES = {
    **dict.fromkeys(("Edit", "Write", "NotebookEdit"), True),
    **dict.fromkeys(("Read", "Grep", "Glob", "WebFetch", "WebSearch", "ToolSearch"), False),
}
_COST = re.compile(r"cost:\s+\$(\d+\.\d+)")


class Claude(JsonLinesAdapter):
    name = "claude"
    abilities = Abilities(streams=True, tools=True, steers=True, resumes=True, tokens=True, cost=True, images=True)
    allowed = "may edit files and run any command, but for what your settings or its safety checks would ask about"
    install = "npm install -g @anthropic-ai/claude-code"
    login = "Run `claude` and type /login, or set ANTHROPIC_API_KEY."
    billed_keys = ("ANTHROPIC_API_KEY",)

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._meter = Meter()
        self._untaken = 0  # Messages that it has not yet echoed. One that comes late gets a result of its own.
        self._echoes = False  # A wrapper may not pass on the flag that asks for them.
        self._streamed: str | None = None  # The response that is arriving.
        self._writes: dict[str, bool | None] = {}  # For each call that has no result yet.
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
        return Command((*launch.words, *flags, *launch.extra_args), unless_set(launch, _SETTINGS))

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
            case {"parent_tool_use_id": str()}:
                return []  # A subagent's. Its spend is in the totals.
            case {"type": "stream_event", "event": event}:
                return self._on_stream(event)
            case {"type": "assistant", "error": str(fault)}:
                self._fault = fault
            case {"type": "assistant", "message": {"id": key, "content": blocks}}:
                self._writes |= {it["id"]: _WRITES.get(it["name"]) for it in blocks if it["type"] == "tool_use"}
                return [event for block in blocks for event in _whole(block, streamed=key == self._streamed)]
            case {"type": "user", "isReplay": True, "message": {"content": blocks}}:
                # Messages that waited together come back as one.
                self._untaken = max(0, self._untaken - sum(block["type"] == "text" for block in blocks))
                self._echoes = True
            case {"type": "user", "message": {"content": list(blocks)}}:
                results = (block for block in blocks if block["type"] == "tool_result")
                return [_tool_result(it, self._writes.pop(it["tool_use_id"], None)) for it in results]
            case {"type": "system", "subtype": "init", "session_id": session, "model": model}:
                return [events.Ready(model), *([events.Conversation(session)] if self.launch.keep else [])]
            case {"type": "system", "subtype": "api_retry"}:
                return self._on_retry(message)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                return self._on_limit(limit)
            case {"type": "control_request", "request_id": key, "request": request}:
                return [self.send({"type": "control_response", "response": {"request_id": key, **_answer(request)}})]
            case {"type": "control_response", "response": {"request_id": question} as response}:
                return self._on_answer(question, response.get("response") or {})
            case {"type": "result"}:
                return self._on_result(message)
        return []

    def _ask(self, question: str, **fields: object) -> Send:
        return self.send(
            {"type": "control_request", "request_id": question, "request": {"subtype": question, **fields}}
        )

    def _on_answer(self, question: str, answer: dict[str, Any]) -> list[Output]:
        if question == "get_usage":
            spent = answer.get("session", {})
            self._meter = Meter(*_tokens(spent.get("model_usage", {})), spent.get("total_cost_usd", 0))
            return super().open()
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
                parts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
                return [*broken_off, *self._meter.add(sum(usage.get(part) or 0 for part in parts))]
            case {"type": "message_delta", "usage": {"output_tokens": written}}:
                return [*self._meter.add(output_tokens=written)]
            case {"type": "message_stop"}:
                self._streamed = None
                # Unlike `get_usage`, this makes no call to the network.
                return [events.MessageEnd(), self._ask("get_session_cost")]
        return []

    def _on_retry(self, retry: dict[str, Any]) -> list[Output]:
        seconds, status = retry["retry_delay_ms"] / 1000, retry.get("error_status")
        if is_worth_waiting(retry["attempt"], seconds):
            return []
        self._fault = retry.get("error")
        why = f"API error {status}: {self._fault}" if status else "Unable to connect to the API"
        return [self._failure(why, status, retry_seconds=seconds), events.End()]

    def _on_limit(self, limit: dict[str, Any]) -> list[Output]:
        overage_begins = limit.get("isUsingOverage") and not self._limit.get("isUsingOverage")
        self._limit = limit
        if not overage_begins:
            return []
        if self.launch.allow_overage:
            return [events.Remark("The subscription is used up, and this is paid overage.")]
        why = "The subscription is used up, and more would be paid overage. Set allow_overage to go on."
        return [events.Error(why, "limit", reset_at=limit.get("resetsAt")), events.End()]

    def _failure(self, message: str, status: int | None, retry_seconds: float | None = None) -> events.Error:
        if self._fault == "rate_limit" and self._limit.get("status") == "rejected":
            return events.Error(message, "limit", status, self._limit.get("resetsAt"))
        return events.Error(message, _KINDS.get(str(self._fault)), status, retry_seconds=retry_seconds)

    def _on_result(self, result: dict[str, Any]) -> list[Output]:
        spent = self._meter.reach(*_tokens(result.get("modelUsage", {})), result.get("total_cost_usd", 0))
        outputs: list[Output] = [*spent, *map(_denial, result.get("permission_denials", []))]
        if not result["is_error"]:
            return outputs if self._untaken and self._echoes else [*outputs, events.End()]
        if self._fault == "max_output_tokens":
            return [*outputs, events.End("length")]
        why = result.get("result") or " ".join(result.get("errors", [])) or result["subtype"]
        if result.get("terminal_reason") in _KINDS:
            self._fault = result["terminal_reason"]
        return [*outputs, self._failure(why, result.get("api_error_status")), events.End()]


def _tokens(by_model: dict[str, Any]) -> tuple[int, int]:
    parts = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    sent = sum(usage[part] for usage in by_model.values() for part in parts)
    return sent, sum(usage["outputTokens"] for usage in by_model.values())


def _whole(block: dict[str, Any], *, streamed: bool) -> list[Output]:
    """Translate a complete block. Text counts only if it was not streamed, since every block is repeated whole."""
    match block:
        case {"type": "tool_use", "id": key, "name": name, "input": args}:
            return [events.ToolCall(key, name, args)]
        case {"type": "text", "text": text} if not streamed:
            return [events.Text(text), events.MessageEnd()]
    return []


def _tool_result(block: dict[str, Any], writes: bool | None) -> events.ToolResult:
    content = block.get("content", "")
    output = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
    failed = bool(block.get("is_error"))
    return events.ToolResult(block["tool_use_id"], output, failed, writes and not failed)


def _denial(denial: dict[str, Any]) -> events.Remark:
    args = denial["tool_input"]
    return events.Remark(one_line(args.get("command") or f"{denial['tool_name']} {args.get('file_path', '')}"), True)


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    if request.get("subtype") != "can_use_tool":
        return {"subtype": "error", "error": "Nobody is here to answer."}
    refusal = {"behavior": "deny", "message": "This needs a person's approval, and nobody is here. Find another way."}
    approval = {"behavior": "allow", "updatedInput": request.get("input")}
    return {"subtype": "success", "response": approval if _is_routine(request) else refusal}


def _is_routine(request: dict[str, Any]) -> bool:
    """Not so: what the user's own rules ask about, a way out of the sandbox, its settings, or wiping a home folder."""
    if request.get("tool_name") == "Bash":  # The shell is allowed outright, so there is always a special reason.
        return "in the background" in request.get("decision_reason", "")
    is_first_use = request.get("decision_reason_type") in (None, "workingDir")
    return is_first_use and request.get("tool_name") != "SandboxNetworkAccess"
