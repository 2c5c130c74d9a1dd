"""Stays with a turn on the run's behalf: records it, shows it, and brings it the operator's wishes."""

import time
from dataclasses import replace

from loopmode.agents.base import Adapter
from loopmode.core import events
from loopmode.core.endings import used_up_budget
from loopmode.core.records import TurnStart
from loopmode.core.text import plain
from loopmode.prompt.build import operator_message
from loopmode.runner import poll
from loopmode.runner.run import Run
from loopmode.steering.delivery import record_rows, take_rows
from loopmode.turn.driver import TICK_SECONDS, Turn, TurnListener, describe_call
from loopmode.turn.roles import AgentChoice

WORDS_SHOWN = 600
MAX_REMARKS = 5


class TurnWatcher(TurnListener):
    def __init__(self, run: Run, choice: AgentChoice, start: TurnStart, adapter: Adapter) -> None:
        self.wake = (run.control.wakeup.descriptor,)
        self._run, self._choice, self._start, self._adapter = run, choice, start, adapter
        self._tree = start.before
        self._words, self._thinking = "", False
        self._news = False
        self._awaiting_reply = "operator" in start.reasons  # Rows go one at a time: each gets an answer first.
        self._remarks: set[str] = set()
        self._is_ready = False

    def notice(self, message: str) -> None:
        self._run.notice(message)

    def files_changed(self) -> bool:
        previous, self._tree = self._tree, self._run.snapshot()
        return previous != self._tree

    def observe(self, event: events.Event) -> None:
        self._run.transcripts.event(event)
        self._news = True
        if isinstance(event, events.Text | events.Thinking):
            self._words = (self._words + event.text[-WORDS_SHOWN * 2 :])[-WORDS_SHOWN * 2 :]
            self._thinking = isinstance(event, events.Thinking)
        elif isinstance(event, events.MessageEnd | events.ToolCall):
            self._words, self._awaiting_reply = self._words.rstrip() + "\n", False
        elif isinstance(event, events.Ready):
            self._is_ready = True  # Not before, or the standby's boot would slow this process's own.
        elif isinstance(event, events.Remark):
            self._remark(event)

    def _remark(self, remark: events.Remark) -> None:
        if len(self._remarks) < MAX_REMARKS and remark.message not in self._remarks:
            self._remarks.add(remark.message)
            self.notice(f"A command was denied: {remark.message}" if remark.denied else remark.message)

    def attend(self, turn: Turn) -> None:
        run, now = self._run, time.time()
        if poll.attend(run) or used_up_budget(run.state, run.settings, now, turn.tally.spend):
            turn.cut_short("stop")
        if run.control.requests:
            for seconds in run.control.pop("timeout"):
                turn.timers.allow_next_shell_call(float(seconds))
        if self._start.role != "prepare":
            self._deliver(turn)
        if self._is_ready:
            self._is_ready = False
            self._boot_standby()
        if self._news and now - run.activity.time >= TICK_SECONDS:
            self._news = False
            self._show(turn)

    def _deliver(self, turn: Turn) -> None:
        run = self._run
        if run.queue.interrupts():
            turn.cut_short("steer")
        is_free = turn.can_steer and not self._awaiting_reply
        if is_free and (rows := take_rows(run, self._start.iteration, mid_turn=True)):
            self._awaiting_reply = True
            record_rows(run, rows, self._start.iteration)
            message = operator_message(run.templates, rows)
            turn.steer(replace(message, text=run.mask(message.text)))

    def _boot_standby(self) -> None:
        """For the likeliest next turn: one like this."""
        run, start, launch = self._run, self._start, self._adapter.launch
        is_last = run.control.finish or start.iteration == run.settings.max
        if run.settings.standby and self._adapter.abilities.standby and start.role == "run" and not is_last:
            adapter = run.environment.adapter(
                self._choice, run.settings, "run", start.iteration + 1,
                conversation=launch.conversation, nudge=launch.sampling is not None,
            )  # fmt: skip
            run.standby.prepare(adapter, pty=self._choice.pty)

    def _show(self, turn: Turn) -> None:
        run, tool = self._run, next(iter(turn.timers.tools.values()), None)
        # The last word may be half of a secret, which masking would not know.
        words = run.mask(plain(self._words))[-WORDS_SHOWN:]
        activity = replace(
            run.activity,
            words=words[: max(words.rfind(" "), words.rfind("\n"), len(words) - 100, 0)].strip(),
            thinking=self._thinking,
            tool=run.mask(plain(describe_call(tool.call)))[:300] if tool else None,
            tool_started_at=time.time() - (time.monotonic() - tool.started) if tool else None,
            tool_calls=turn.tally.tool_calls if self._adapter.abilities.tools else None,
            spend=turn.tally.spend,
        )
        run.show_activity(activity)
