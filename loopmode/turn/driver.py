"""Runs one turn to its end, whatever the agent does."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from loopmode.agents.base import Message
from loopmode.core import events
from loopmode.core.durations import show_duration
from loopmode.core.policy import may_continue
from loopmode.core.records import Alarm, Cut, Failure
from loopmode.core.settings import Settings
from loopmode.core.text import one_line
from loopmode.process import clock
from loopmode.store.templates import Templates
from loopmode.stuck.guardian import EndTurn, Guardian, Steer
from loopmode.turn.agent import Agent, without_placeholders
from loopmode.turn.error_replies import is_models_own, provider_error
from loopmode.turn.failures import classify
from loopmode.turn.retries import Retries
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


@dataclass(frozen=True)
class _Pause:
    """The agent has given up on a request, and is prompted to carry on at `until`."""

    error: events.Error
    until: float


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
        self.timers = Timers(self.settings, clock.awake())
        self.alarms: list[Alarm] = []
        self.cut: Cut | None = None
        self.cut_reason = ""
        self.continuations = 0
        self._abilities = self.agent.adapter.abilities
        self._guardian = Guardian(can_steer=self._abilities.steers) if self.settings.guardian else None
        self._retries = Retries(self.settings.retry_timeout)
        self._pause: _Pause | None = None
        self._told_of_retry = False
        self._ready = False
        self._cpu_when_silent: tuple[float, float] | None = None

    def run(self) -> None:
        """Run the turn until the agent's final event or its exit. A grandchild may keep its pipes open for longer."""
        agent = self.agent
        with without_placeholders(agent.adapter), agent.child:
            self._handle(agent.perform(agent.adapter.open()))
            while not self._over() and agent.exit_code is None:
                timeout = min(TICK_SECONDS, self.timers.seconds_to_next(clock.awake()))
                pieces = agent.poll(timeout, self.listener.wake)
                self.listener.poll(self)  # First, since `loop timeout` precedes the call that it is meant for.
                self._handle(agent.translate(pieces))
                if pieces:
                    self.timers.last_activity = clock.awake()
                if not self._over() and agent.exit_code is None:
                    self._enforce_deadlines(clock.awake())
            self._finish()

    @property
    def can_steer(self) -> bool:
        return self._abilities.steers and self._ready and not self._pause and not self._over()

    def steer(self, message: Message) -> None:
        self._handle(self.agent.perform(self.agent.adapter.steer(message.text, message.attachments)))

    def cut_short(self, cut: Cut, reason: str = "") -> None:
        if not self._over():
            self.cut, self.cut_reason = cut, reason

    def _finish(self) -> None:
        """Let the agent tidy up and exit by itself. It may report its spend on the way."""
        agent = self.agent
        if self._pause and self.cut in (None, "timeout"):
            self._fail(self._pause.error)
        if self.cut:
            self._handle(agent.perform(agent.adapter.abort()))
        tidying = agent.adapter.close()
        self._handle(agent.perform(tidying))
        deadline = clock.awake() + (agent.adapter.grace_seconds if tidying or not self.cut else 0)
        while agent.exit_code is None and (left := deadline - clock.awake()) > 0:
            if not tidying:
                agent.child.close_input()
            self._handle(agent.translate(agent.poll(left, ())))

    def _over(self) -> bool:
        return bool(self.cut or self.tally.end or (self._ready and self.prompt is None))

    def _handle(self, found: Iterable[events.Event]) -> None:
        now = clock.awake()
        for event in found:
            if self._over() and not isinstance(event, events.Usage | events.Conversation):
                continue
            if self._carries_on(event, now):
                continue
            self.tally.add(event)
            self.timers.observe(event, now)
            self._retries.observe(event)
            if isinstance(event, events.ToolStatus | events.ContextUse):
                continue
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

    def _carries_on(self, event: events.Event, now: float) -> bool:
        """Deal with a failure or an end that the turn may outlive. Says whether the event is used up."""
        match event:
            case events.Retrying():
                self._on_agents_retry(event.error, now)
                return True
            case events.End() if self._pause:
                return True
            case events.Error():
                if self._pause and (event == self._pause.error or self._assess(event)[0].kind == "transient"):
                    return True
                self._pause = None  # A graver failure, such as paid overage, replaces the one that is waited out.
                return self._pause_for(event, now)
            case events.End("length"):
                return self._continue()
            case events.End("stop") if self.tally.reply_is_last and not self.tally.error:
                if is_models_own(self.tally, self.agent.adapter, changed_files=False):
                    return False
                message = provider_error(self.tally.reply, after_work=True)
                return message is not None and self._pause_for(events.Error(message), now)
        return False

    def _on_agents_retry(self, error: events.Error, now: float) -> None:
        failure, wait = self._assess(error)
        if not self._retries.lets_agent_retry(error, failure, wait, now):
            self._give_up(error)
        elif self._retries.has_response and failure.kind != "overflow":
            self._tell_of_retry(failure)

    def _pause_for(self, error: events.Error, now: float) -> bool:
        """Plan to prompt the agent again, if its failure will pass and its process keeps the conversation."""
        adapter = self.agent.adapter
        if not adapter.takes_more_prompts or self.agent.exit_code is not None or self.tally.error:
            return False
        failure, wait = self._assess(error)
        if failure.kind == "overflow":
            seconds = 0.0 if adapter.compacts_when_prompted and self._retries.may_prompt_after_overflow() else None
        else:
            seconds = self._retries.wait_before_prompting(error, failure, wait, now)
        if seconds is None:
            return False
        self._pause = _Pause(error, now + seconds)
        self._tell_of_retry(failure)
        return True

    def _assess(self, error: events.Error) -> tuple[Failure, float | None]:
        """Return the error's class, and the seconds that it is said to last."""
        now = datetime.now().astimezone()
        failure = classify(error, now, self.settings)
        return failure, None if failure.reset_at is None else max(0, failure.reset_at - now.timestamp())

    def _tell_of_retry(self, failure: Failure) -> None:
        if not self._told_of_retry:
            self._told_of_retry = True
            self.listener.notice(f"A request failed in mid-turn, and is being retried there: {failure.message}")

    def _give_up(self, error: events.Error) -> None:
        """End the turn while the agent is still retrying."""
        self._handle(self.agent.perform(self.agent.adapter.abort()))
        self._fail(error)

    def _fail(self, error: events.Error) -> None:
        for event in (error, events.End()):
            self.tally.add(event)
            self.listener.observe(event)

    def _send(self, message: Message) -> None:
        self._handle(self.agent.perform(self.agent.adapter.prompt(message.text, message.attachments)))

    def _continue(self) -> bool:
        """Ask for the rest of a reply that hit the output limit, if the process takes another prompt."""
        in_a_row = self.cut_replies + self.continuations + 1
        if not self.can_steer or self.tally.starved or self.tally.error or not may_continue(in_a_row):
            return False
        self.continuations += 1
        self._retries.note_success()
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
        elif self._pause:
            self.timers.last_activity = now
            if now >= self._pause.until:
                self._pause, self.tally.reply = None, ""
                self._send(Message(self.templates.render("retry.md")))
        elif error := self._retries.overdue(now):
            self._give_up(error)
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
        since = time.time() - (now - tool.started)
        if tool.killed or not self.agent.child.kill_tool(since, followed=tool.followed):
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
