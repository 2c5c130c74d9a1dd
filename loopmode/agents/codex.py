"""Codex, over its app server.

The model and the conversation are chosen once the turn has begun, and starting a thread reads AGENTS.md and the
settings afresh, so a standby can serve any turn.
"""

from pathlib import Path
from typing import Any

from loopmode.agents.base import Abilities, Attachment, Command, Launch, Output
from loopmode.agents.codex_items import Tools
from loopmode.agents.jsonrpc import CLIENT, JsonRpcAdapter
from loopmode.agents.models import complete
from loopmode.agents.unattended import is_worth_waiting
from loopmode.core import events
from loopmode.core.text import one_line

_SETTINGS = {
    "allow_login_shell": False,  # A login shell may reset PATH, and lose `loop` and the project's tools.
    "features.unbounded_connection_retries": False,
    "features.goals": False,  # With a goal of its own, it would start turns by itself.
}
_NO_TOOLS = {
    **{f"features.{name}": False for name in ("shell_tool", "view_image", "multi_agent", "apps", "plugins")},
    "web_search": "disabled",
    "skills.include_instructions": False,
}
_KINDS: dict[str, events.FailureClass] = {
    "contextWindowExceeded": "overflow",
    "usageLimitExceeded": "limit",
    "serverOverloaded": "transient",
    "internalServerError": "transient",
    "unauthorized": "fatal",
    "modelNotFound": "fatal",
}
_PROTECTED = (".git", ".codex", ".agents", ".aws")


class Codex(JsonRpcAdapter):
    name = "codex"
    abilities = Abilities(
        streams=True, tools=True, steers=True, resumes=True, tokens=True, lists_models=True, images=True, standby=True
    )
    allowed = "may edit the project, commit and run any command, inside its sandbox: by default that has no network"
    has_sandbox = True
    install = "npm install -g @openai/codex"
    login = "Run `codex login`, or set your provider's API key."

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._thread, _, counted = (launch.conversation or "").partition("\n")
        self._counted = {self._thread: counted}  # Each thread's total of tokens, since it repeats its last report.
        self._model = launch.model
        self._sandbox: dict[str, Any] | None = None
        self._turn: str | None = None  # The one that is running.
        self._finished: str | None = None
        self._unanswered = 0  # Prompts of which it has not yet said which turn they belong to.
        self._ending: list[Output] = []
        self._tools = Tools()
        self._retries = 0  # In a row.
        self._reset_at: float | None = None
        self._streamed: str | None = None  # The message that is arriving.

    @property
    def grace_seconds(self) -> float:
        return super().grace_seconds if self.launch.keep else 0

    @property
    def placeholders(self) -> tuple[Path, ...]:
        """Its sandbox makes these, to mount them read-only, and takes them away only when a command ends by itself."""
        return tuple(root / name for root in (self.launch.folder, *self.launch.writable) for name in _PROTECTED)

    def command(self, prompt: str) -> Command:
        return Command((*self.launch.words, "app-server", *self.launch.extra_args))

    def boot(self) -> list[Output]:
        hello = self.request("initialize", clientInfo=CLIENT, capabilities={"experimentalApi": True})
        skills = [self.request("skills/extraRoots/set", extraRoots=[str(it)]) for it in [self.launch.skills] if it]
        return [hello, self.notify("initialized"), *skills, self.request("model/list", includeHidden=True)]

    def open(self) -> list[Output]:
        return []  # The list of models, which is read only from now on, opens the thread.

    def prompt(self, text: str, attachments: tuple[Attachment, ...] = ()) -> list[Output]:
        """Also steers: this joins a running turn and, unlike `turn/steer`, starts another if that has just ended."""
        images = [
            {"type": "image", "url": f"data:{it.media_type};base64,{it.base64}"} for it in attachments if it.base64
        ]
        self._unanswered += 1
        parts = [{"type": "text", "text": text}, *images]
        return [self.request("turn/start", threadId=self._thread, input=parts, sandboxPolicy=self._sandbox)]

    steer = prompt

    def abort(self) -> list[Output]:
        return [self.request("turn/interrupt", threadId=self._thread, turnId=self._turn)] if self._turn else []

    def on_result(self, method: str, result: Any) -> list[Output]:
        match method:
            case "model/list":
                return self._choose_model([model["id"] for model in result["data"]])
            case "thread/start" | "thread/resume":
                self._thread = result["thread"]["id"]
                if (sandbox := result["sandbox"])["type"] == "workspaceWrite":
                    roots = [*sandbox["writableRoots"], *map(str, self.launch.writable)]
                    self._sandbox = sandbox | {"writableRoots": roots}
                return [*self._remember(), events.Ready(result["model"])]
            case "turn/start":
                self._unanswered = max(0, self._unanswered - 1)
                if result["turn"]["id"] != self._finished:
                    self._turn = result["turn"]["id"]
                return self._end_if_over()
        return []

    def on_error(self, method: str, error: dict[str, Any]) -> list[Output]:
        match method:
            case "model/list":
                return self._choose_model([])
            case "thread/resume":
                self._thread = ""
                return [events.Remark("The agent no longer has its conversation, and begins another."), self._open()]
            case "turn/start" if self._turn:
                self._unanswered -= 1
                return [events.Remark(f"Codex did not take a message in mid-turn: {one_line(error['message'])}")]
            case "initialize" | "thread/start" | "turn/start":
                return [events.Error(error["message"], "fatal" if method == "thread/start" else None), events.End()]
        return []

    def on_notification(self, method: str, params: Any) -> list[Output]:
        if method == "thread/tokenUsage/updated":
            return self._count(params["threadId"], params["tokenUsage"])
        if self._thread and params.get("threadId", self._thread) != self._thread:
            return []  # A subagent's.
        match method, params:
            case "item/agentMessage/delta", {"itemId": key, "delta": text}:
                broken_off, self._streamed = self._streamed not in (None, key), key  # By steering, or by a retry.
                return [events.MessageEnd(), events.Text(text)] if broken_off else [events.Text(text)]
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta", {"delta": text}:
                return [events.Thinking(text)]
            case "item/completed", {"item": {"type": "agentMessage", "id": key, "text": text}}:
                was_streamed, self._streamed = self._streamed == key, None
                return [events.MessageEnd()] if was_streamed else [events.Text(text), events.MessageEnd()]
            case "item/started" | "item/completed" | "rawResponseItem/completed", {"item": item}:
                return self._tools.on_item(method, item)
            case "account/rateLimits/updated", {"rateLimits": limits}:
                windows = filter(None, (limits.get("primary"), limits.get("secondary")))
                self._reset_at = max((it["resetsAt"] for it in windows if it["usedPercent"] >= 100), default=None)
            case "error", {"willRetry": True, "error": error}:
                return self._on_retry(self._failure(error))
            case "turn/completed", {"turn": turn}:
                self._turn, self._finished, self._ending = None, turn["id"], self._verdict(turn)
                return self._end_if_over()
        return []

    def _choose_model(self, known: list[str]) -> list[Output]:
        found = self._model and complete(self._model, known)
        if isinstance(found, events.Error):
            return [found, events.End()]
        self._model = found
        return [self._open()]

    def _open(self) -> Output:
        """No `cwd` is given: with one, Codex would write the folder into the user's settings as trusted."""
        answers_only = self.launch.role == "checkpoint"
        sandbox_is_chosen = any("sandbox_mode" in word for word in (*self.launch.words, *self.launch.extra_args))
        usual = "workspace-write" if self.launch.own_sandbox else "danger-full-access"
        settings = {
            "model": self._model,
            "approvalPolicy": "never",
            "sandbox": "read-only" if answers_only else None if sandbox_is_chosen else usual,
            "config": _SETTINGS | _NO_TOOLS if answers_only else _SETTINGS,
        }
        if self._thread:
            return self.request("thread/resume", threadId=self._thread, excludeTurns=True, **settings)
        return self.request("thread/start", ephemeral=not self.launch.keep, experimentalRawEvents=True, **settings)

    def _remember(self) -> list[Output]:
        handle = f"{self._thread}\n{self._counted.get(self._thread, '')}"
        return [events.Conversation(handle)] if self.launch.keep else []

    def _count(self, thread: str, usage: dict[str, Any]) -> list[Output]:
        total, last = str(usage["total"]["totalTokens"]), usage["last"]
        is_new, self._counted[thread] = total != self._counted.get(thread), total
        if not (is_new and last["inputTokens"]):
            return []
        self._retries = 0
        return [events.Usage(last["inputTokens"], last["outputTokens"]), *self._remember()]

    def _on_retry(self, error: events.Error) -> list[Output]:
        if "wss://" in error.message or "websocket" in error.message.lower():
            return []  # It falls back to HTTPS only once these retries are used up.
        self._retries += 2 if "high demand" in error.message else 1  # It has retried a server's error unseen.
        return [] if is_worth_waiting(self._retries) else [error, events.End()]

    def _failure(self, error: dict[str, Any]) -> events.Error:
        message, info = error.get("additionalDetails") or error["message"], error.get("codexErrorInfo")
        if isinstance(info, dict):
            return events.Error(message, status=next(iter(info.values())).get("httpStatusCode"))
        return events.Error(message, _KINDS.get(str(info)), reset_at=self._reset_at)

    def _verdict(self, turn: dict[str, Any]) -> list[Output]:
        if turn["status"] == "completed":
            return [events.End()]
        error = self._failure(turn.get("error") or {"message": f"Codex ended its turn as: {turn['status']}"})
        return [events.End("length")] if "reason: max_output_tokens" in error.message else [error, events.End()]

    def _end_if_over(self) -> list[Output]:
        failed = len(self._ending) > 1
        if self._turn or (self._unanswered and not failed):
            return []
        ending, self._ending = self._ending, []
        return ending
