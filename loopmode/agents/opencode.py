"""OpenCode, over ACP, with the plugin in `opencode.mjs`.

On its own, its ACP server reports the tokens of a turn's last response only, calls a cut reply complete, shows
nothing of a subagent, and says nothing while it sleeps through a usage limit. The plugin adds all that to its output.
"""

import dataclasses
import json
from typing import Any

from loopmode.agents.acp import Acp, models_of
from loopmode.agents.base import Abilities, Attachment, Command, Launch, Output
from loopmode.agents.events import from_json
from loopmode.agents.unattended import LONGEST_COMMAND_MS, PACKAGE, announce_mcp, denial, unless_set
from loopmode.core import events

PLUGIN = str(PACKAGE / "opencode.mjs")
MAX_SUMMARIES = 2  # In a row. It would go on for ever when the summary does not fit either.
_SETTINGS = {"OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS": LONGEST_COMMAND_MS}
_NOT_CHOSEN = "OpenCode would send the project to {}, which you did not choose. Name one in full with --model."
_OWN_PROVIDER = "opencode/"
# Before it loads any plugin it waits for an npm install, whose retries take minutes on a machine that is offline.
_QUIET_NPM = {"npm_config_fetch_retries": "0"}
_KINDS: dict[str, events.FailureClass] = {"ContextOverflowError": "overflow", "ProviderAuthError": "fatal"}


class OpenCode(Acp):
    name = "opencode"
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
    allowed = "may edit files and run any command that your settings do not deny; it has no sandbox of its own"
    install = "npm install -g opencode-ai"
    login = "Run `opencode auth login`, or set your provider's API key."
    replies_with_errors = False
    minimum_version = "1.18.11"

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._last_reason: str | None = None  # Why the latest response ended.
        self._refusal: events.Error | None = None
        self._configured_model: str | None = None  # The one that the user's settings name.
        self._recent_models: list[str] = []  # Those last chosen in OpenCode itself.
        self._summaries: set[str] = set()  # The ids of the messages that compact the conversation.
        self._summaries_in_a_row = 0

    @property
    def grace_seconds(self) -> float:
        return 0  # Its sessions are in a database.

    def command(self, prompt: str) -> Command:
        launch, quiet_npm = self.launch, unless_set(self.launch, _QUIET_NPM)
        options = {
            "sampling": launch.sampling and dataclasses.asdict(launch.sampling),
            "skills": launch.skills and str(launch.skills),
            "toolless": launch.role == "checkpoint",
            "lastSession": None if launch.keep else str(launch.scratch / "last-session"),
            "quietNpm": list(quiet_npm),
        }
        argv, env = (*launch.words, "acp", *launch.extra_args), unless_set(launch, _SETTINGS) | quiet_npm
        try:
            config = json.loads(launch.environment.get("OPENCODE_CONFIG_CONTENT") or "{}")
            config["plugin"] = [*config.get("plugin", []), [PLUGIN, options]]
        except (ValueError, TypeError, AttributeError):  # The user's has comments, so the plugin goes in a file.
            path = launch.scratch / "plugin.json"
            env |= unless_set(launch, {"OPENCODE_CONFIG": str(path)})
            return Command(argv, env, {path: json.dumps({"plugin": [[PLUGIN, options]]})})
        return Command(argv, env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)})

    def boot(self) -> list[Output]:
        """Make OpenCode load its providers early, by resuming a session that does not exist. That saves nothing."""
        warm_up = {"id": "warm-up", "method": "session/resume"}
        params = {"cwd": str(self.launch.folder), "sessionId": "ses_none"}
        return [*super().boot(), self.send({"jsonrpc": "2.0", **warm_up, "params": params})]

    def steer(self, text: str, attachments: tuple[Attachment, ...] = ()) -> list[Output]:
        return self.prompt(text, attachments)

    def on_message(self, message: dict[str, Any]) -> list[Output]:
        match message:
            case {"id": "warm-up"}:
                return []
            case {"type": "settings", "model": model, "recent": list(recent), "mcp": servers}:
                self._configured_model, self._recent_models = model, recent
                return announce_mcp(servers, "unless your settings deny them")
            case {"type": "step", "part": step, "own": own}:
                if own and step.get("messageID") not in self._summaries:
                    self._last_reason, self._refusal, self._summaries_in_a_row = step["reason"], None, 0
                return [*self._count(step), *self.remember()]
            case {"type": "summary", "id": str(key)} if key not in self._summaries:
                return self._on_summary(key)
            case {"type": "retry", "message": why, "seconds": seconds}:
                return [events.Retrying(why, retry_seconds=seconds)]
            case {"type": "refused", "error": error}:
                self._refusal = _error(error)
                has_no_work_to_save = self._refusal.kind == "overflow" and self._last_reason is None
                return self.fail(self._refusal) if has_no_work_to_save else []
            case {"type": "tool_call" | "tool_result" | "tool_status"} if event := from_json(message):
                return [event]
        return super().on_message(message)

    def on_update(self, update: dict[str, Any]) -> list[Output]:
        return [] if update.get("messageId") in self._summaries else super().on_update(update)

    def choose_model(self, session: dict[str, Any]) -> list[Output]:
        """Default to the user's own choice in OpenCode. Its ACP server would take a free one that may keep the data."""
        _, current, offered = models_of(session)
        last_chosen = next((model for model in self._recent_models if model in offered), None)
        self.model = self.model or self._configured_model or last_chosen
        if not self.model and current and current.startswith(_OWN_PROVIDER):
            return self.fail(events.Error(_NOT_CHOSEN.format(current), "fatal"))
        return super().choose_model(session)

    def match_model(self, wanted: str, offered: list[str]) -> str | events.Error:
        """Refuse one of OpenCode's own models that only a part of a name led to. They share names with others'."""
        found = super().match_model(wanted, offered)
        if isinstance(found, str) and found.startswith(_OWN_PROVIDER) and not wanted.startswith(_OWN_PROVIDER):
            return events.Error(_NOT_CHOSEN.format(found), "fatal")
        return found

    def _on_summary(self, key: str) -> list[Output]:
        self._summaries.add(key)
        self._summaries_in_a_row += 1
        if self._summaries_in_a_row <= MAX_SUMMARIES:
            return []
        return self.fail(events.Error("The conversation does not fit even once it is compacted.", "overflow"))

    def is_running(self, call: dict[str, Any]) -> bool:
        return bool(call["status"] != "pending")

    def tool_call(self, call: dict[str, Any]) -> events.ToolCall:
        return dataclasses.replace(super().tool_call(call), name=call["firstTitle"])

    def tool_result(self, call: dict[str, Any]) -> list[Output]:
        match super().tool_result(call), call:
            case [events.ToolResult(error=True) as result], _ if "rule which prevents you" in result.output:
                return [result, denial(call.get("title", call["firstTitle"]))]
            case [events.ToolResult() as result], {"rawOutput": {"metadata": {"exit": code}}} if code != 0:
                return [dataclasses.replace(result, error=True)]
            case outputs, _:
                return outputs

    def count_tokens(self, usage: dict[str, Any]) -> list[events.Usage]:
        return []

    def ending(self, reason: str) -> list[Output]:
        return super().ending("max_tokens" if self._last_reason == "length" and reason == "end_turn" else reason)

    def failure(self, error: dict[str, Any]) -> events.Error:
        return self._refusal or super().failure(error)

    def _count(self, step: dict[str, Any]) -> list[events.Usage]:
        tokens = step["tokens"]
        sent = tokens["input"] + tokens["cache"]["read"] + tokens["cache"]["write"]
        return self.meter.add(sent, tokens["output"] + tokens["reasoning"], step["cost"])


def _error(error: dict[str, Any]) -> events.Error:
    data = error.get("data", {})
    return events.Error(data.get("message") or error["name"], _KINDS.get(error["name"]), data.get("statusCode"))
