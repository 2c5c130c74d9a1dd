"""pi, in its RPC mode.

The model, the conversation and the sampling settings are chosen in `open`, never on the command line, so that a
standby can serve any turn. Opening a session also makes pi read AGENTS.md, its skills and its settings afresh.
The commands that change its retries and its compaction would rewrite the user's settings, so none is sent.
"""

import dataclasses
import json
from typing import Any

from loopmode.agents.base import Abilities, Attachment, Command, Launch, Output, Send
from loopmode.agents.framing import JsonLinesAdapter
from loopmode.agents.models import resolve
from loopmode.agents.pi_bridge import BRIDGE
from loopmode.agents.text import TextStream
from loopmode.agents.unattended import NOT_DESTRUCTIVE, announce_mcp, denial, never_a_command, overage
from loopmode.core import events
from loopmode.core.text import one_line

_THINKING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_BILLED = "pi uses an Anthropic subscription's login, which Anthropic bills by the token, as extra usage."
_DIALOGS = ("confirm", "select", "input", "editor")
_WRITES = {"edit": True, "write": True, "read": False, "grep": False, "find": False, "ls": False}


class Pi(JsonLinesAdapter):
    name = "pi"
    abilities = Abilities(
        streams=True,
        tools=True,
        steers=True,
        resumes=True,
        sampling=True,
        tokens=True,
        cost=True,
        lists_models=True,
        images=True,
        standby=True,
    )
    allowed = "may edit files and run any command; it has no sandbox of its own"
    install = "npm install -g @earendil-works/pi-coding-agent"
    login = "Run `pi` and type /login, or set your provider's API key."
    minimum_version = "1.6.1"
    takes_more_prompts = True

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._stderr = TextStream()
        self._booted = False
        self._model = launch.model
        self._window = 0
        self._delegating: set[str] = set()  # Calls that have made calls of their own.
        self._running = False
        self._has_worked = False
        self._unanswered = 0  # Prompts of which pi has not yet said whether they started a run or joined one.
        self._refusal: tuple[int | None, float | None] = None, None  # HTTP status and Retry-After.
        self._ending: list[Output] = [events.End()]  # The verdict, if the latest response proves to be the last.

    @property
    def grace_seconds(self) -> float:
        return 0  # It writes each entry of a session as it goes.

    def command(self, prompt: str) -> Command:
        launch, bridge = self.launch, self.launch.scratch / "bridge.mjs"
        flags = ["--mode", "rpc", "--offline", "--no-session", "--extension", str(bridge)]
        if launch.role == "checkpoint":
            flags += ["--no-tools", "--no-mcp", "--no-skills", "--no-context-files"]
        elif launch.skills:
            flags += ["--skill", str(launch.skills)]
        if level := _without_level(launch.model or "")[1]:
            flags += ["--thinking", level]
        return Command((*launch.words, *flags, *launch.extra_args), files={bridge: BRIDGE})

    def open(self) -> list[Output]:
        return [self._ask("get_state")]

    def prompt(self, text: str, attachments: tuple[Attachment, ...] = ()) -> list[Output]:
        """Send a prompt or a steering message. Unlike pi's `steer`, this starts a run if the last one has ended."""
        self._unanswered += 1
        images = [{"type": "image", "mimeType": it.media_type, "data": it.base64} for it in attachments if it.base64]
        return [self._ask("prompt", message=never_a_command(text), images=images, streamingBehavior="steer")]

    steer = prompt

    def abort(self) -> list[Output]:
        return [self._ask("clear_queue"), self._ask("abort")]

    def feed_stderr(self, data: bytes) -> list[Output]:
        self._stderr.feed(data)
        return []

    def exited(self, code: int) -> list[Output]:
        if self._booted or code not in (0, 1):
            return []
        # A dialog that an extension opens at startup makes it exit 0 without a word.
        why = one_line(self._stderr.end, 600) or "If an extension is at fault, pass --agent-arg=--no-extensions."
        return [events.Error(f"pi could not start. {why}", "fatal"), events.End()]

    def on_message(self, message: dict[str, Any]) -> list[Output]:
        match message:
            case {"type": "message_update", "assistantMessageEvent": {"type": "text_delta", "delta": text}}:
                return [events.Text(text)]
            case {"type": "message_update", "assistantMessageEvent": {"type": "thinking_delta", "delta": text}}:
                return [events.Thinking(text)]
            case {"type": "message_end", "message": {"role": "assistant"} as response}:
                return self._on_model_response(response)
            case (
                {"type": "message_end", "message": {"role": "toolResult", "usage": usage}}
                | {"type": "entry_appended", "entry": {"type": "usage", "usage": usage}}
                | {"type": "compaction_end", "result": {"usage": usage}}
            ):
                return _usage(usage)  # Of a subagent, of cache warming, or of a summary.
            case {"type": "tool_execution_start" | "tool_execution_update" | "tool_execution_end"}:
                return self._on_tool(message)
            case {"type": "auto_retry_start"}:
                return self._on_retry(message)
            case {"type": "agent_settled"}:
                self._running = False
                return self._end_if_over()
            case {"type": "extension_ui_request"}:
                return self._on_extension(message)
            case {"type": "response", "id": "prompt"}:
                return self._on_prompt_taken(message)
            case {"type": "response", "id": str(step), "success": True}:
                return self._open_further(step, message.get("data"))
            case {"type": "response", "id": "new_session" | "switch_session" | "set_model" | "sampling"}:
                return [events.Error(message["error"]), events.End()]
        return []

    def _ask(self, command: str, **fields: object) -> Send:
        return self.send({"id": command, "type": command, **fields})

    def _open_further(self, step: str, data: Any) -> list[Output]:
        """Take the next step of opening the conversation. One at a time, since pi runs commands concurrently."""
        match step:
            case "get_state":
                self._booted = True
                # Without this, a resumed session would stay with the model that used it last.
                self._model = self._model or _model_name(data.get("model"))
                if not (self.launch.keep or self.launch.conversation):
                    return [self._ask("new_session")]
                # By its name alone, since the run's data may have been migrated or copied since it was logged.
                name = (self.launch.conversation or f"{data['sessionId']}.jsonl").rpartition("/")[2]
                path = str(self.launch.scratch / name)
                return [events.Conversation(path), self._ask("switch_session", sessionPath=path)]
            case "new_session" | "switch_session":
                return [self._ask("get_available_models")]
            case "get_available_models":
                return self._choose_model({_model_name(model): model for model in data["models"]})
            case "set_model" if self.launch.sampling:
                settings = json.dumps(dataclasses.asdict(self.launch.sampling))
                return [self._ask("prompt", id="sampling", message=f"/loop-sampling {settings}")]
            case "set_model" | "sampling":
                return [events.Ready(self._model)]
        return []

    def _choose_model(self, models: dict[str, Any]) -> list[Output]:
        if not models:
            return [events.Error("pi is not logged in to any provider.", "fatal"), events.End()]
        wanted = self._model or ""
        is_listed = any(wanted in (name, model["id"]) for name, model in models.items())
        found = resolve(wanted if is_listed else _without_level(wanted)[0], list(models))
        if isinstance(found, events.Error):
            return [found, events.End()]
        self._model, self._window = found, models[found].get("contextWindow", 0)
        return [self._ask("set_model", provider=models[found]["provider"], modelId=models[found]["id"])]

    def _on_prompt_taken(self, response: dict[str, Any]) -> list[Output]:
        self._unanswered = max(0, self._unanswered - 1)
        if not response["success"]:
            return [events.Error(response["error"]), events.End()]
        self._running |= response["data"]["disposition"] == "started"
        return self._end_if_over()

    def _end_if_over(self) -> list[Output]:
        failed = isinstance(self._ending[0], events.Error)
        return [] if self._running or (self._unanswered and not failed) else self._ending

    def _on_model_response(self, response: dict[str, Any]) -> list[Output]:
        reason, (status, retry_seconds) = response["stopReason"], self._refusal
        self._refusal = None, None
        spent = _usage(response.get("usage"))
        if spent and self._window:
            spent.append(events.ContextUse(response["usage"]["totalTokens"], self._window))
        self._ending = [events.End("length" if reason == "length" else "stop")]
        if reason in ("error", "aborted"):
            why = response.get("errorMessage") or f"pi's request ended as: {reason}"
            self._ending.insert(0, events.Error(why, status=status, retry_seconds=retry_seconds))
        else:
            self._has_worked = True
        return [*spent, events.MessageEnd()]

    def _on_tool(self, message: dict[str, Any]) -> list[Output]:
        key, name = message["toolCallId"], message["toolName"]
        match message:
            case {"type": "tool_execution_start", "parentToolCallId": str(parent)}:
                self._delegating.add(parent)
                return [events.ToolStatus(parent, "waiting"), events.ToolCall(key, name, message.get("args", {}))]
            case {"type": "tool_execution_start"}:
                return [events.ToolCall(key, name, message.get("args", {}))]
            case {"type": "tool_execution_end"}:
                self._delegating.discard(key)
                return [_tool_result(message)]
        # An extension's tool that reports progress, as a subagent does, is not hung. A shell that prints may be.
        return [] if name == "bash" or key in self._delegating else [events.ToolStatus(key, "running")]

    def _on_retry(self, retry: dict[str, Any]) -> list[Output]:
        """Let pi retry only work that is under way, and only if it waits as long as the provider asks."""
        error, seconds = self._ending[0], retry["delayMs"] / 1000
        if not (isinstance(error, events.Error) and self._has_worked) or (error.retry_seconds or 0) > seconds:
            return [self._ask("abort_retry")]
        return [events.Retrying(error.message, status=error.status, retry_seconds=error.retry_seconds)]

    def _on_bridge(self, name: str, value: Any) -> list[Output]:
        match name:
            case "refused":
                status, retry_seconds = value
                self._refusal = status, retry_seconds
            case "overage":
                return overage(self.launch, value)
            case "billed":
                return [events.Announcement(_BILLED)]
            case "mcp":
                return announce_mcp(value, NOT_DESTRUCTIVE)
            case "denied":
                return [denial(value)]
        return []

    def _on_extension(self, request: dict[str, Any]) -> list[Output]:
        if request.get("statusKey", "").startswith("loop-"):
            return self._on_bridge(request["statusKey"].removeprefix("loop-"), json.loads(request["statusText"]))
        if request["method"] not in _DIALOGS:
            return []
        declined = self.send({"type": "extension_ui_response", "id": request["id"], "cancelled": True})
        return [
            declined,
            events.Remark(f"Declined a question from an extension: {one_line(str(request.get('title')))}"),
        ]


def _without_level(model: str) -> tuple[str, str | None]:
    """Split the thinking level off a name such as `provider/id:high`."""
    name, _, level = model.rpartition(":")
    return (name, level) if name and level in _THINKING_LEVELS else (model, None)


def _model_name(model: dict[str, Any] | None) -> str:
    return f"{model['provider']}/{model['id']}" if model else ""


def _usage(usage: Any) -> list[Output]:
    match usage:
        case {"input": int(new), "cacheRead": int(read), "cacheWrite": int(written), "cost": {"total": cost}}:
            # A failed request reports zeros, which would pass for a measurement.
            return [events.Usage(new + read + written, usage.get("output"), cost)] if usage.get("totalTokens") else []
    return []


def _tool_result(message: dict[str, Any]) -> events.ToolResult:
    """Read a result from `content` alone. The structured form holds the wall time, so it would always look new."""
    output = "\n".join(part["text"] for part in message["result"].get("content", []) if part["type"] == "text")
    failed = bool(message.get("isError"))
    wrote = _WRITES.get(message["toolName"])
    return events.ToolResult(message["toolCallId"], output, failed, wrote and not failed)
