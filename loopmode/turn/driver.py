"""Runs one turn to its end, whatever the agent does."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from loopmode.agents.base import Message
from loopmode.core import events
from loopmode.core.durations import show_duration
from loopmode.core.policy import may_continue
from loopmode.core.records import Alarm, Cut
from loopmode.core.settings import Settings
from loopmode.core.text import one_line
from loopmode.store.templates import Templates
from loopmode.stuck.guardian import EndTurn, Guardian, Steer
from loopmode.turn.agent import Agent, without_placeholders
from loopmode.turn.tally import Tally
from loopmode.turn.timers import RunningTool, Timers

TICK_SECONDS = 0.25
KILLED_TOOL_SECONDS = 10  # For the agent to notice that its tool is gone.
BUSY_SHARE = 0.05  # Of a core. An idle runtime's own timers stay far below it.
MAX_ALARMS = 10


class TurnListener:
    """Hears what happens in a turn, and may steer or end it. This base class does nothing."""

    wake: tuple[int, ...] = ()

    def observe(self, event: events.Event) -> None:
        pass

    def poll(self, turn: "Turn") -> None:
        """Called between any two reads, and at least every tick. It may `steer` the turn or `cut_short`."""

    def notice(self, message: str) -> None:
        pass

    def files_changed(self) -> bool:
        """Whether any file has changed since the last call."""
        return False


@dataclass
class Turn:
    agent: Agent
    prompt: Message | None  # None only opens the conversation, which calls no model.
    settings: Settings
    templates: Templates
    listener: TurnListener = field(default_factory=TurnListener)
    cut_replies: int = 0  # In a row, before this turn.

    def __post_init__(self) -> None:
        self.tally = Tally()
        self.timers = Timers(self.settings, time.monotonic())
        self.alarms: list[Alarm] = []
        self.cut: Cut | None = None
        self.cut_reason = ""
        self.continuations = 0
        self._abilities = self.agent.adapter.abilities
        self._guardian = Guardian(can_steer=self._abilities.steers) if self.settings.guardian else None
        self._ready = False
        self._cpu_when_silent: tuple[float, float] | None = None

    def run(self) -> None:
        """Run the turn until the agent's final event or its exit. A grandchild may keep its pipes open for longer."""
        agent = self.agent
        with without_placeholders(agent.adapter), agent.child:
            self._handle(agent.perform(agent.adapter.open()))
            while not self._over() and agent.exit_code is None:
                timeout = min(TICK_SECONDS, self.timers.seconds_to_next(time.monotonic()))
                pieces = agent.poll(timeout, self.listener.wake)
                self.listener.poll(self)  # First, since `loop timeout` precedes the call that it is meant for.
                self._handle(agent.translate(pieces))
                if pieces:
                    self.timers.last_activity = time.monotonic()
                if not self._over() and agent.exit_code is None:
                    self._enforce_deadlines(time.monotonic())
            if self.cut:
                agent.perform(agent.adapter.abort())
            else:
                self._await_exit(time.monotonic() + agent.adapter.grace_seconds)

    @property
    def can_steer(self) -> bool:
        return self._abilities.steers and self._ready and not self._over()

    def steer(self, message: Message) -> None:
        self._handle(self.agent.perform(self.agent.adapter.steer(message.text, message.attachments)))

    def cut_short(self, cut: Cut, reason: str = "") -> None:
        if not self._over():
            self.cut, self.cut_reason = cut, reason

    def _await_exit(self, deadline: float) -> None:
        """Give the agent time to exit by itself. It may report its spend on the way."""
        while self.agent.exit_code is None and (left := deadline - time.monotonic()) > 0:
            self.agent.child.close_input()
            self._handle(self.agent.translate(self.agent.poll(left, ())))

    def _over(self) -> bool:
        return bool(self.cut or self.tally.end or (self._ready and self.prompt is None))

    def _handle(self, found: Iterable[events.Event]) -> None:
        now = time.monotonic()
        for event in found:
            if self._over() and not isinstance(event, events.Usage | events.Conversation):
                continue
            if isinstance(event, events.End) and event.reason == "length" and self._continue():
                continue
            self.tally.add(event)
            self.timers.observe(event, now)
            self.listener.observe(event)
            if isinstance(event, events.Ready) and not self._ready:
                self._ready = True
                if self.prompt:
                    self._send(self.prompt)
            elif isinstance(event, events.End) and event.reason == "repetition":
                self.alarms.append(Alarm("agent_detector", "the agent's own loop detector stopped it"))
                self.cut = "runaway"
            elif self._guardian:
                self._guard(self._guardian, event)

    def _send(self, message: Message) -> None:
        self._handle(self.agent.perform(self.agent.adapter.prompt(message.text, message.attachments)))

    def _continue(self) -> bool:
        """Ask for the rest of a reply that hit the output limit, if the process takes another prompt."""
        in_a_row = self.cut_replies + self.continuations + 1
        if not self.can_steer or self.tally.starved or self.tally.error or not may_continue(in_a_row):
            return False
        self.continuations += 1
        self._send(Message(self.templates.render("truncated.md", reply=None)))
        return True

    def _guard(self, guardian: Guardian, event: events.Event) -> None:
        verdict = guardian.observe(event)
        if verdict is None:
            return
        self.alarms = [*self.alarms, verdict.alarm][-MAX_ALARMS:]
        if isinstance(verdict, EndTurn):
            self.cut_short(verdict.cut, verdict.alarm.evidence)
        elif isinstance(verdict, Steer):
            self.listener.notice(f"Steered the agent out of a loop: {verdict.alarm.evidence}")
            self.steer(Message(self.templates.render("steer.md", alarm=verdict.alarm, attempt=verdict.attempt)))

    def _enforce_deadlines(self, now: float) -> None:
        if now >= self.timers.turn_deadline:
            self.cut_short(
                "timeout", f"the turn timed out after {show_duration(self.settings.turn_timeout)} (turn_timeout)"
            )
        elif tool := self.timers.overdue_tool(now):
            self._kill(tool, now)
        elif self.agent.process_spec.pty and self.agent.child.awaits_input():
            self.cut_short("timeout", f"the agent is waiting for an answer to: {one_line(self.tally.reply[-120:])}")
        elif (silence := self.timers.silence(now)) >= 0.5 and self._works_unseen(silence, now):
            self.timers.last_activity = now
        elif silence >= 1:
            limit = show_duration(self.settings.idle_timeout)
            self.cut_short("timeout", f"the agent timed out after {limit} of silence (idle_timeout)")

    def _works_unseen(self, silence: float, now: float) -> bool:
        """Whether a silent agent whose tools are invisible has changed a file, or was busy late in the silence."""
        if self._abilities.tools:
            return False
        if self._cpu_when_silent is None or self._cpu_when_silent[0] <= self.timers.last_activity:
            self._cpu_when_silent = now, self.agent.child.cpu_seconds()
        if silence < 1:
            return False
        then, cpu = self._cpu_when_silent
        return abs(self.agent.child.cpu_seconds() - cpu) > BUSY_SHARE * (now - then) or self.listener.files_changed()

    def _kill(self, tool: RunningTool, now: float) -> None:
        limit = show_duration(min(tool.seconds, now - tool.started))
        what = f"the tool call `{describe_call(tool.call)}` timed out (tool_timeout)"
        if not tool.killed and self.can_steer:
            self.steer(Message(self.templates.render("tool_timeout.md", limit=limit)))
        if tool.killed or not self.agent.child.kill_tool(time.time() - (now - tool.started)):
            self.cut_short("timeout", what)
            return
        tool.killed, tool.seconds = True, now - tool.started + KILLED_TOOL_SECONDS
        self.listener.notice(f"After {limit}, {what} and was killed.")


def describe_call(call: events.ToolCall) -> str:
    """Name a tool and its main argument. The text is cut at a word's end, so that masking still finds a secret."""
    values = call.args.values() if isinstance(call.args, dict) else [call.args]
    main = call.args.get("command") if isinstance(call.args, dict) else None
    words = str(main or next((value for value in values if isinstance(value, str)), ""))[:2000].split()
    return " ".join([call.name, *words[:20]]) + (" …" if words[20:] else "")
