"""Any agent that speaks the Agent Client Protocol.

The conversation and the model are chosen once the turn has begun, never on the command line, so that a standby can
serve any turn. A second prompt in mid-turn means different things to different agents, so only a subclass may steer.
"""

import difflib
import json
from typing import Any

from loopmode.agents.base import Abilities, Attachment, Command, Launch, Output
from loopmode.agents.call_queue import CallQueue
from loopmode.agents.jsonrpc import CLIENT, JsonRpcAdapter
from loopmode.agents.meter import Meter
from loopmode.agents.models import resolve
from loopmode.agents.unattended import never_a_command
from loopmode.core import events

AUTHENTICATION_REQUIRED = -32000
_WRITES = {"edit": True, "delete": True, "move": True, "read": False, "search": False, "fetch": False}
_SESSION_METHODS = ("session/new", "session/resume", "session/load")
_MODEL_METHODS = ("session/set_config_option", "session/set_model")


class Acp(JsonRpcAdapter):
    name = "acp"
    # Tokens and cost are optional in the protocol. They are counted when they come, but cannot be promised to a budget.
    abilities = Abilities(streams=True, tools=True, resumes=True, images=True)
    allowed = "may do whatever it asks permission for"
    login = "Run the agent by hand and log in."
    takes_more_prompts = True
    replies_with_errors = True

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self.session, _, spent = (launch.conversation or "").partition("\n")
        self.meter = Meter(cost_usd=float(spent or 0))
        self.model = launch.model
        self._capabilities: dict[str, Any] = {}
        self._takes_images = False
        self.replaying = False  # Loading a session streams its history as if it were new.
        self._unanswered = 0
        self._message: str | None = None  # The id of the response that is open, which may be empty.
        self._calls: dict[str, dict[str, Any]] = {}  # The unfinished ones, with their updates applied.
        self._announced: set[str] = set()
        self._queue = CallQueue()

    @property
    def grace_seconds(self) -> float:
        return super().grace_seconds if self.launch.keep else 0

    @property
    def has_model_in_command(self) -> bool:
        return any("{model}" in word for word in self.launch.words)

    def command(self, prompt: str) -> Command:
        words = (word.replace("{model}", self.launch.model or "") for word in self.launch.words)
        return Command((*words, *self.launch.extra_args))

    def boot(self) -> list[Output]:
        return [self.request("initialize", protocolVersion=1, clientCapabilities={}, clientInfo=CLIENT)]

    def open(self) -> list[Output]:
        return []  # The answer to `initialize`, which is read only from now on, opens the session.

    def prompt(self, text: str, attachments: tuple[Attachment, ...] = ()) -> list[Output]:
        blocks = [{"type": "text", "text": never_a_command(text)}]
        if self._takes_images:
            blocks += [
                {"type": "image", "mimeType": it.media_type, "data": it.base64} for it in attachments if it.base64
            ]
        self._unanswered += 1
        return [self.request("session/prompt", sessionId=self.session, prompt=blocks)]

    def abort(self) -> list[Output]:
        return [self.notify("session/cancel", sessionId=self.session)]

    def on_request(self, number: object, method: str, params: Any) -> list[Output]:
        match method, params:
            case "session/request_permission", {"options": list()}:
                return self.on_permission(number, params)
        return super().on_request(number, method, params)

    def on_permission(self, number: object, params: dict[str, Any]) -> list[Output]:
        return self.decide(number, params, granted=self.launch.role != "checkpoint")

    def decide(self, number: object, params: dict[str, Any], *, granted: bool) -> list[Output]:
        """Answer a request for permission, for this call only. An agent may save "always" in the user's settings."""
        wanted = "allow_once" if granted else "reject_once"
        options = [option["optionId"] for option in params["options"] if option.get("kind") == wanted]
        outcome = {"outcome": "selected", "optionId": options[0]} if options else {"outcome": "cancelled"}
        outputs: list[Output] = []
        match params:
            case {"toolCall": {"toolCallId": str(key)} as call} if key in self._calls or call.get("rawInput"):
                details = {} if key in self._announced else call  # Some agents show the arguments only here.
                outputs = self._on_tool(key, details | {"status": "in_progress"})
        return [*outputs, self.respond(number, {"outcome": outcome})]

    def on_result(self, method: str, result: Any) -> list[Output]:
        if method == "initialize":
            self._capabilities = result.get("agentCapabilities") or {}
            self._takes_images = bool((self._capabilities.get("promptCapabilities") or {}).get("image"))
            return self._open_session()
        if method in _SESSION_METHODS:
            self.replaying = False
            self.session = (result or {}).get("sessionId", self.session)
            return [*self.remember(), *self.choose_model(result or {})]
        if method in _MODEL_METHODS:
            return [events.Ready(self.model)]
        reason = result["stopReason"]
        self._unanswered = max(0, self._unanswered - 1)
        spent = [*self.end_message(), *self.count_tokens(result.get("usage") or {})]
        return spent if self._unanswered else [*spent, *self.ending(reason)]

    def on_error(self, method: str, error: dict[str, Any]) -> list[Output]:
        if method in ("session/resume", "session/load"):
            self.session, self.meter = "", Meter()
            return [
                events.Remark("The agent no longer has its conversation, and begins another."),
                *self._open_session(),
            ]
        self._unanswered = max(0, self._unanswered - 1)
        return self.fail(self.failure(error))

    def on_notification(self, method: str, params: Any) -> list[Output]:
        if method != "session/update" or self.replaying:
            return []
        update, session = params["update"], params.get("sessionId", self.session)
        owner = session if self.session and session != self.session else self.subagent_of(update)
        if owner is None:
            return self.on_update(update)
        is_call = update["sessionUpdate"] in ("tool_call", "tool_call_update")
        return self._on_tool(update["toolCallId"], update | {"owner": owner}) if is_call else []

    def subagent_of(self, update: dict[str, Any]) -> str | None:
        """Name the subagent that an update is from, if any. Its calls count, but its text is not the reply."""
        return None

    def on_update(self, update: dict[str, Any]) -> list[Output]:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}:
                return [*self._continue_message(update), events.Text(text)]
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": text}}:
                return [*self._continue_message(update), events.Thinking(text)]
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": str(key)}:
                return self._on_tool(key, update)
            case {"sessionUpdate": "usage_update"}:
                outputs: list[Output] = [events.ContextUse(update["used"], update["size"])] if "size" in update else []
                if (cost := update.get("cost")) and cost["currency"] == "USD":
                    outputs += [*self.meter.reach(cost_usd=cost["amount"]), *self.remember()]
                return outputs
        return []

    def match_model(self, wanted: str, offered: list[str]) -> str | events.Error:
        return resolve(wanted, offered)

    def tool_call(self, call: dict[str, Any]) -> events.ToolCall:
        """Translate a call. Some agents show only a title, which for a shell is the command."""
        kind = call.get("kind", "other")
        shown = {"command" if kind == "execute" else "title": call.get("title", "")}
        paths = {"path": call["locations"][0]["path"]} if call.get("locations") and kind != "execute" else {}
        name = call["firstTitle"] if kind == "other" else kind
        return events.ToolCall(call["toolCallId"], name, call.get("rawInput") or paths | shown)

    def tool_result(self, call: dict[str, Any]) -> list[Output]:
        output = "\n".join(filter(None, map(_readable, call.get("content", []))))
        if not output and (raw := call.get("rawOutput")):
            output = raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)
        failed, wrote = call["status"] == "failed", _WRITES.get(call.get("kind", ""))
        return [events.ToolResult(call["toolCallId"], output, failed, wrote and not failed)]

    def count_tokens(self, usage: dict[str, Any]) -> list[events.Usage]:
        return self.meter.add(*tokens_in(usage))

    def ending(self, reason: str) -> list[Output]:
        if reason in ("refusal", "cancelled"):
            return self.fail(events.Error(f"The agent ended its turn with: {reason}"))
        return [events.End("length" if reason == "max_tokens" else "stop")]

    def failure(self, error: dict[str, Any]) -> events.Error:
        match error:
            case {"code": code} if code == AUTHENTICATION_REQUIRED:
                return events.Error(f"Authentication required: {error.get('message')}", "fatal")
            case {"data": {"details": str(details)} | {"message": str(details)} | str(details)}:
                return events.Error(f"{error.get('message')}: {details}")
        return events.Error(str(error.get("message")))

    def fail(self, error: events.Error) -> list[Output]:
        return [*self.end_message(), error, events.End()]

    def end_message(self) -> list[Output]:
        was_open, self._message = self._message is not None, None
        return [events.MessageEnd()] if was_open else []

    def remember(self) -> list[Output]:
        """Emit the conversation's handle. It holds the cost so far, since a resumed session reports its total."""
        return [events.Conversation(f"{self.session}\n{self.meter.cost_usd}")] if self.launch.keep else []

    def _open_session(self) -> list[Output]:
        where = {"cwd": str(self.launch.folder), "mcpServers": []}
        if self.session and (self._capabilities.get("sessionCapabilities") or {}).get("resume") is not None:
            return [self.request("session/resume", sessionId=self.session, **where)]
        if self.session and self._capabilities.get("loadSession"):
            self.replaying = True
            return [self.request("session/load", sessionId=self.session, **where)]
        self.meter = Meter()
        return [self.request("session/new", **where)]

    def choose_model(self, session: dict[str, Any]) -> list[Output]:
        option, current, offered = models_of(session)
        if not self.model or self.has_model_in_command:
            return [events.Ready(self.model or current)]
        if not offered:
            return self.fail(events.Error("This agent offers no models. Put {model} in its command.", "fatal"))
        found = self.match_model(self.model, offered)
        if isinstance(found, events.Error):
            return self.fail(found)
        self.model = found
        if found == current:
            return [events.Ready(found)]
        if option:
            return [self.request("session/set_config_option", sessionId=self.session, configId=option, value=found)]
        return [self.request("session/set_model", sessionId=self.session, modelId=found)]

    def _continue_message(self, chunk: dict[str, Any]) -> list[Output]:
        key = chunk.get("messageId") or ""
        ended = [] if key == self._message else self.end_message()
        self._message = key
        return ended

    def _on_tool(self, key: str, update: dict[str, Any]) -> list[Output]:
        """Apply an update to a call, and announce the call once it runs. Until then it may lack its arguments."""
        call = self._calls.setdefault(key, {"firstTitle": update.get("title") or "tool", "status": "pending"})
        call |= {name: value for name, value in update.items() if value is not None}
        outputs = self.end_message() if update.get("sessionUpdate") == "tool_call" else []
        if key not in self._announced and self.is_running(call):
            self._announced.add(key)
            outputs += [*self._queue.add(key, call.get("owner"), concurrent=False), self.tool_call(call)]
        if call["status"] != "pending":
            outputs += self._queue.start(key)
        if key in self._announced and self.starts_subagent(call):
            outputs.append(events.ToolStatus(key, "waiting"))
        if call["status"] in ("completed", "failed"):
            self._announced.remove(key)
            outputs += [*self.tool_result(self._calls.pop(key)), *self._queue.finish(key)]
        return outputs

    def starts_subagent(self, call: dict[str, Any]) -> bool:
        return call.get("kind") == "think"

    def is_running(self, call: dict[str, Any]) -> bool:
        """Whether a call has begun. Some agents go from pending, with their arguments, straight to completed."""
        return call["status"] != "pending" or bool(call.get("rawInput"))


def models_of(session: dict[str, Any]) -> tuple[str | None, str | None, list[str]]:
    """The id of the option that sets the model, if it is one, the present model, and those on offer."""
    for option in session.get("configOptions") or []:
        if "model" in (option.get("category"), option["id"]):
            choices = (choice for group in option["options"] for choice in group.get("options", [group]))
            return option["id"], option["currentValue"], [choice["value"] for choice in choices]
    models = session.get("models") or {}
    return None, models.get("currentModelId"), [model["modelId"] for model in models.get("availableModels", [])]


def tokens_in(usage: dict[str, Any]) -> tuple[int | None, int | None]:
    """Return the input and output tokens. Agents differ on whether cached and thought tokens are extra or included."""

    def total(*names: str) -> int:
        return sum(usage.get(name) or 0 for name in names)

    sent, written = total("inputTokens"), total("outputTokens")
    cached, thought = total("cachedReadTokens", "cachedWriteTokens"), total("thoughtTokens")
    if total("totalTokens") == sent + written:
        cached = thought = 0
    elif total("totalTokens") == sent + written + thought:
        cached = 0
    elif total("totalTokens") == sent + written + cached:
        thought = 0
    return sent + cached or None, written + thought or None


def _readable(content: dict[str, Any]) -> str:
    match content:
        case {"content": {"text": str(text)}}:
            return text
        case {"type": "diff", "newText": str(new)}:
            return "\n".join(
                difflib.unified_diff((content.get("oldText") or "").splitlines(), new.splitlines(), n=0, lineterm="")
            )
    return ""
