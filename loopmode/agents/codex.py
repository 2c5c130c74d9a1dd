"""Codex, over its app server.

The model and the conversation are chosen once the turn has begun, and starting a thread reads AGENTS.md and the
settings afresh, so a standby can serve any turn.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

from loopmode.agents.base import Abilities, Attachment, CloseInput, Command, Launch, Output
from loopmode.agents.codex_items import Tools
from loopmode.agents.jsonrpc import CLIENT, JsonRpcAdapter
from loopmode.agents.models import complete
from loopmode.agents.unattended import READ_ONLY, announce_mcp, overage
from loopmode.core import events
from loopmode.core.text import one_line

_SETTINGS = {
    "allow_login_shell": False,  # A login shell may reset PATH, and lose `loop` and the project's tools.
    "features.unbounded_connection_retries": False,
    "features.goals": False,  # With a goal of its own, it would start turns by itself.
}
_NO_TOOLS = {
    **{f"features.{name}": False for name in ("shell_tool", "view_image", "multi_agent", "apps", "plugins")},
    "features.sleep_tool": False,
    "agents.enabled": False,
    "web_search": "disabled",
    "skills.include_instructions": False,
}
_KINDS: dict[str, events.FailureClass] = {
    "contextWindowExceeded": "overflow",
    "usageLimitExceeded": "limit",
    **dict.fromkeys(("serverOverloaded", "internalServerError", "flexUnavailable"), "transient"),
    **dict.fromkeys(("policyCapacityUnavailable", "httpConnectionFailed"), "transient"),
    **dict.fromkeys(("unauthorized", "modelNotFound", "cyberPolicy", "bioPolicy"), "fatal"),
    **{f"{whose}SpendLimitExceeded": "fatal" for whose in ("apiKey", "project", "organization")},
}
# It gives an empty account and a plan without Codex the type of a usage limit.
_NEVER_RESETS = ("Quota exceeded", "To use Codex with your")
_ITEM_METHODS = ("item/started", "item/completed", "rawResponseItem/completed")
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
    reports_each_response = True
    minimum_version = "0.142.3"
    takes_more_prompts = compacts_when_prompted = True

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._thread, _, counted = (launch.conversation or "").partition("\n")
        self._counted = {self._thread: counted}  # Each thread's total of tokens, since it repeats its last report.
        self._model = launch.model
        self._known_models: list[str] = []
        self._has_profile = False  # The user's settings name a permission profile.
        self._is_read_only = False  # They allow no writes.
        self._turn: str | None = None  # The one that is running.
        self._finished: str | None = None
        self._unanswered = 0  # Prompts of which it has not yet said which turn they belong to.
        self._ending: list[Output] = []
        self._tools: defaultdict[str, Tools] = defaultdict(Tools)  # By thread: subagents have their own.
        self._reset_at: float | None = None
        self._streamed: str | None = None  # The message that is arriving.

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
        """Send a prompt or a steering message. Unlike `turn/steer`, this starts a turn if the last one has ended."""
        images = [
            {"type": "image", "url": f"data:{it.media_type};base64,{it.base64}"} for it in attachments if it.base64
        ]
        self._unanswered += 1
        parts = [{"type": "text", "text": text}, *images]
        return [self.request("turn/start", threadId=self._thread, input=parts)]

    steer = prompt

    def abort(self) -> list[Output]:
        return [self.request("turn/interrupt", threadId=self._thread, turnId=self._turn)] if self._turn else []

    def close(self) -> list[Output]:
        """Delete a thread that is not to be resumed. It had to be saved, since a subagent starts from a copy of it."""
        is_saved = self._thread and self.launch.role != "checkpoint"
        return [self.request("thread/delete", threadId=self._thread)] if is_saved and not self.launch.keep else []

    def on_result(self, method: str, result: Any) -> list[Output]:
        match method:
            case "model/list":
                self._known_models = [model["id"] for model in result["data"]]
                return [self._read_settings()]
            case "thread/delete":
                return [CloseInput()]
            case "config/read":
                return self._on_settings(result["config"])
            case "thread/start" | "thread/resume":
                self._thread = result["thread"]["id"]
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
                return [self._read_settings()]
            case "thread/delete":
                return [CloseInput()]
            case "thread/resume":
                self._thread = ""
                return [events.Remark("The agent no longer has its conversation, and begins another."), self._open()]
            case "turn/start" if self._turn:
                self._unanswered -= 1
                return [events.Remark(f"Codex did not take a message in mid-turn: {one_line(error['message'])}")]
            case "config/read" | "thread/start":
                return [events.Error(error["message"], "fatal"), events.End()]
            case "initialize" | "turn/start":
                return [events.Error(error["message"]), events.End()]
        return []

    def on_notification(self, method: str, params: Any) -> list[Output]:
        if method == "thread/tokenUsage/updated":
            return self._count(params["threadId"], params["tokenUsage"])
        thread = params.get("threadId", self._thread)
        if method in _ITEM_METHODS and params["item"]["type"] != "agentMessage":
            return self._tools[thread].on_item(method, params["item"])
        if self._thread and thread != self._thread:
            return []  # A subagent's text and end are not the turn's.
        match method, params:
            case "item/agentMessage/delta", {"itemId": key, "delta": text}:
                broken_off, self._streamed = self._streamed not in (None, key), key  # By steering, or by a retry.
                return [events.MessageEnd(), events.Text(text)] if broken_off else [events.Text(text)]
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta", {"delta": text}:
                return [events.Thinking(text)]
            case "item/completed", {"item": {"type": "agentMessage", "id": key, "text": text}}:
                was_streamed, self._streamed = self._streamed == key, None
                return [events.MessageEnd()] if was_streamed else [events.Text(text), events.MessageEnd()]
            case "account/rateLimits/updated", {"rateLimits": limits}:
                return self._on_limits(limits)
            case "error", {"willRetry": True, "error": error}:
                return self._on_retry(self._failure(error))
            case "turn/completed", {"turn": turn}:
                self._turn, self._finished, self._ending = None, turn["id"], self._verdict(turn)
                return self._end_if_over()
        return []

    def _read_settings(self) -> Output:
        return self.request("config/read", cwd=str(self.launch.folder))

    def _on_settings(self, settings: dict[str, Any]) -> list[Output]:
        """Choose the model and open the thread. The list of models is OpenAI's, whatever the provider."""
        self._has_profile = bool(settings.get("default_permissions"))
        self._is_read_only = settings.get("sandbox_mode") == "read-only"
        is_openai = settings.get("model_provider") in (None, "openai")
        found = self._model and complete(self._model, self._known_models if is_openai else [])
        if isinstance(found, events.Error):
            return [found, events.End()]
        self._model = found
        servers = [name for name, server in (settings.get("mcp_servers") or {}).items() if server.get("enabled", True)]
        return [*announce_mcp(servers, READ_ONLY), self._open()]

    def _open(self) -> Output:
        """Start or resume the thread. Given a `cwd`, Codex would save the folder as trusted, so it gets none."""
        launch, answers_only = self.launch, self.launch.role == "checkpoint"
        settings = {
            "model": self._model,
            "approvalPolicy": "never",
            "sandbox": self._sandbox(),
            "runtimeWorkspaceRoots": [str(root) for root in (launch.folder, *launch.writable)],
            "config": _SETTINGS | _NO_TOOLS if answers_only else _SETTINGS,
        }
        if self._thread:
            return self.request("thread/resume", threadId=self._thread, excludeTurns=True, **settings)
        environments: list[str] | None = [] if answers_only else None  # Without one, it has no tool that edits files.
        return self.request(
            "thread/start", ephemeral=answers_only, environments=environments, experimentalRawEvents=True, **settings
        )

    def _sandbox(self) -> str | None:
        """Name the thread's sandbox. None leaves it to the user's settings."""
        launch = self.launch
        if self._has_profile:  # Naming any sandbox would replace the profile, and its deny rules with it.
            return None
        if launch.role == "checkpoint":
            return "read-only"
        if self._is_read_only or any("sandbox_mode" in word for word in (*launch.words, *launch.extra_args)):
            return None
        return "workspace-write" if launch.own_sandbox else "danger-full-access"

    def _remember(self) -> list[Output]:
        handle = f"{self._thread}\n{self._counted.get(self._thread, '')}"
        return [events.Conversation(handle)] if self.launch.keep else []

    def _count(self, thread: str, usage: dict[str, Any]) -> list[Output]:
        total, last = str(usage["total"]["totalTokens"]), usage["last"]
        is_new, self._counted[thread] = total != self._counted.get(thread), total
        if not (is_new and last["inputTokens"]):
            return []
        outputs: list[Output] = [events.Usage(last["inputTokens"], last["outputTokens"]), *self._remember()]
        if thread == self._thread and usage.get("modelContextWindow"):
            outputs.append(events.ContextUse(last["inputTokens"] + last["outputTokens"], usage["modelContextWindow"]))
        return outputs

    def _on_limits(self, limits: dict[str, Any]) -> list[Output]:
        """Note when a used-up window resets. With credits in the account, Codex goes on and spends those."""
        full = [it for it in (limits.get("primary"), limits.get("secondary")) if it and it["usedPercent"] >= 100]
        self._reset_at = max((it["resetsAt"] or 0 for it in full), default=0) or None
        return overage(self.launch, self._reset_at) if full and (limits.get("credits") or {}).get("hasCredits") else []

    def _on_retry(self, error: events.Error) -> list[Output]:
        if "wss://" in error.message or "websocket" in error.message.lower():
            return []  # It falls back to HTTPS only once these retries are used up.
        retry = events.Retrying(error.message, error.kind, error.status, error.reset_at)
        return [retry, retry] if "high demand" in error.message else [retry]  # It has retried a server's error unseen.

    def _failure(self, error: dict[str, Any]) -> events.Error:
        message, info = error.get("additionalDetails") or error["message"], error.get("codexErrorInfo")
        name, details = next(iter(info.items())) if isinstance(info, dict) else (str(info), {})
        if status := details.get("httpStatusCode") or (429 if name == "rateLimitExceeded" else None):
            return events.Error(message, status=status)
        kind = "fatal" if message.startswith(_NEVER_RESETS) else _KINDS.get(name)
        return events.Error(message, kind, reset_at=self._reset_at)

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
