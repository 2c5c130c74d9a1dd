"""A turn's three deadlines: its length, its silence, and each tool call. Times are monotonic, and are passed in."""

import re
from dataclasses import dataclass

from loopmode.core import events
from loopmode.core.settings import Settings

AFTER_A_LONG_TOOL_SECONDS = 300  # The turn outlasts a raised tool timeout by this much, to use the result.
_SHELL_NAMES = re.compile(r"bash|shell|exec|command|terminal|^sh$", re.IGNORECASE)


@dataclass
class RunningTool:
    call: events.ToolCall
    started: float
    seconds: float
    killed: bool = False
    background: bool = False
    followed: bool = False  # Another call has started since, so not every younger process is this one's.

    @property
    def deadline(self) -> float:
        return self.started + self.seconds


class Timers:
    def __init__(self, settings: Settings, now: float) -> None:
        self._settings = settings
        self.turn_deadline = now + settings.turn_timeout
        self.last_activity = now
        self.tools: dict[str, RunningTool] = {}
        self._waiting: dict[str, events.ToolCall | None] = {}  # None until the call is announced.
        self._next_shell_seconds: float | None = None

    def observe(self, event: events.Event, now: float) -> None:
        match event:
            case events.ToolCall(key) if key in self._waiting:
                self._waiting[key] = event
            case events.ToolCall():
                self._start(event, now)
            case events.ToolStatus(key, "waiting"):
                tool = self.tools.pop(key, None)
                self._waiting.setdefault(key, tool.call if tool else None)
            case events.ToolStatus(key, "running") if key in self.tools:
                self.tools[key].started = now
            case events.ToolStatus(key, "running") if call := self._waiting.pop(key, None):
                self._start(call, now)
            case events.ToolStatus(key, "background") if key in self.tools:
                self.tools[key].background = True
            case events.ToolResult(key):
                self.tools.pop(key, None)
                self._waiting.pop(key, None)
            case events.Text() if self.tools:
                # The model is speaking again, so a result that never showed is not awaited.
                self.tools = {key: tool for key, tool in self.tools.items() if tool.background}

    def allow_next_shell_call(self, seconds: float) -> None:
        self._next_shell_seconds = seconds
        for tool in self.tools.values():
            if _runs_loop_timeout(tool.call):  # `loop timeout 1h && make` means this very call.
                self._extend(tool, seconds)

    def overdue_tool(self, now: float) -> RunningTool | None:
        return next((tool for tool in self.tools.values() if now >= tool.deadline), None)

    def silence(self, now: float) -> float:
        """How much of `idle_timeout` is used up: 1 is all of it."""
        return 0 if self.tools else (now - self.last_activity) / self._settings.idle_timeout

    def seconds_to_next(self, now: float) -> float:
        idle = self._settings.idle_timeout
        silences = [self.last_activity + idle / 2, self.last_activity + idle]
        deadlines = [self.turn_deadline, *([tool.deadline for tool in self.tools.values()] or silences)]
        return min((deadline - now for deadline in deadlines if deadline > now), default=0)

    def _start(self, call: events.ToolCall, now: float) -> None:
        for earlier in self.tools.values():
            earlier.followed = True
        tool = self.tools[call.id] = RunningTool(call, now, self._settings.tool_timeout)
        if self._next_shell_seconds and _is_shell(call):
            self._extend(tool, self._next_shell_seconds)
            if not _runs_loop_timeout(call):
                self._next_shell_seconds = None

    def _extend(self, tool: RunningTool, seconds: float) -> None:
        tool.seconds = max(tool.seconds, seconds)
        self.turn_deadline = max(self.turn_deadline, tool.deadline + AFTER_A_LONG_TOOL_SECONDS)


def _is_shell(call: events.ToolCall) -> bool:
    return bool(_SHELL_NAMES.search(call.name)) or (isinstance(call.args, dict) and "command" in call.args)


def _runs_loop_timeout(call: events.ToolCall) -> bool:
    return "loop timeout" in str(call.args)
