"""Records a running turn, shows it, and delivers the operator's steering to it."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from loopmode.agents.base import Adapter
from loopmode.attempt.attempt import AttemptListener
from loopmode.attempt.job import Job
from loopmode.core import events
from loopmode.core.endings import used_up_budget
from loopmode.core.text import plain
from loopmode.process import clock
from loopmode.runner import tasks
from loopmode.runner.poll import poll
from loopmode.runner.repair import repair
from loopmode.runner.run import Run
from loopmode.runner.waiting import with_space
from loopmode.secrets import sources
from loopmode.steering.messages import operator_message
from loopmode.turn.driver import TICK_SECONDS, Turn, describe_call

T = TypeVar("T")
WORDS_SHOWN = 600
MAX_REMARKS = 5


class TurnWatcher(AttemptListener):
    def __init__(self, run: Run, job: Job) -> None:
        self.wake = run.requests.wake
        self.cut_reason = ""
        self._run, self._agent, self._start = run, job.agent, job.start
        self._tree = job.start.before
        self._words, self._thinking = "", False
        self._news = True  # That the turn has begun.
        self._open_calls = 0
        self._awaiting_reply = "operator" in job.start.reasons  # Each row gets an answer before the next goes.
        self._remarks: set[str] = set()
        self._is_ready = False

    def notice(self, message: str) -> None:
        self._run.notice(message)

    def files_changed(self) -> bool:
        if not self._run.site.folder.is_dir():  # It is put back when the turn ends.
            return True
        previous, self._tree = self._tree, self._run.site.snapshot()
        return previous != self._tree

    def observe(self, event: events.Event) -> None:
        if isinstance(event, events.ToolCall):
            self._open_calls += 1
        elif isinstance(event, events.ToolResult) and self._open_calls:
            self._open_calls -= 1
            sources.look_again(self._run.mask)  # The tool may have written a secret file, and printed it.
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
        elif isinstance(event, events.Announcement) and event.message not in self._run.announced:
            self._run.announced.add(event.message)
            self.notice(event.message)

    def _remark(self, remark: events.Remark) -> None:
        if len(self._remarks) < MAX_REMARKS and remark.message not in self._remarks:
            self._remarks.add(remark.message)
            self.notice(f"A command was denied: {remark.message}" if remark.denied else remark.message)

    def poll(self, turn: Turn) -> None:
        run, now = self._run, time.time()
        if poll(run) or used_up_budget(run.state, run.settings, now, turn.tally.spend):
            turn.cut_short("stop")
        if run.requests.waiting:
            for seconds in run.requests.pop("timeout"):
                turn.timers.allow_next_shell_call(float(seconds))
        if self._start.role != "prepare":
            self._deliver(turn)
        if self._is_ready:
            self._is_ready = False
            self._boot_standby(turn.agent.adapter)
        if self._news and now - run.requests.activity.time >= TICK_SECONDS:
            self._news = False
            self._show(turn)

    def turn_ended(self, turn: Turn) -> None:
        run, self.cut_reason = self._run, turn.cut_reason
        with_space(run, lambda: repair(run))
        with_space(run, run.safeguards.repair_folder)
        if turn.cut == "runaway":
            run.transcripts.drop_message()
        run.transcripts.flush()

    def with_disk_space(self, step: Callable[[], T]) -> T:
        return with_space(self._run, step)

    def _deliver(self, turn: Turn) -> None:
        run, iteration = self._run, self._start.iteration
        if run.delivery.queue.interrupts():
            turn.cut_short("steer")
        is_free = turn.can_steer and not self._awaiting_reply
        if is_free and (rows := run.delivery.take(iteration, run.settings, mid_turn=True)):
            self._awaiting_reply = True
            run.delivery.record(rows, iteration)
            message = operator_message(run.site.templates, rows)
            turn.steer(replace(message, text=run.mask(message.text)))

    def _boot_standby(self, adapter: Adapter) -> None:
        """Boot a process for the likeliest next turn, which is one like this, for each task that it may get."""
        run, start = self._run, self._start
        is_last = run.requests.finish or start.iteration == run.settings.max
        if run.settings.standby and adapter.abilities.standby and start.role == "run" and not is_last:
            likely = partial(
                run.site.environment.adapter,
                self._agent,
                run.settings,
                "run",
                start.iteration + 1,
                conversation=adapter.launch.conversation,
                nudge=adapter.launch.sampling is not None,
            )
            run.site.standby.prepare(
                [likely(task=task) for task in tasks.likely_after(run, start)], pty=self._agent.pty
            )

    def _show(self, turn: Turn) -> None:
        run, tool = self._run, next(iter(turn.timers.tools.values()), None)
        words = run.mask(plain(self._words))[-WORDS_SHOWN:]
        # The last word is held back: it may be half of a secret, which masking would not know.
        last_word_starts = max(words.rfind(" "), words.rfind("\n"), len(words) - 100, 0)
        activity = replace(
            run.requests.activity,
            words=words[:last_word_starts].strip(),
            thinking=self._thinking,
            tool=run.mask(plain(describe_call(tool.call)))[:300] if tool else None,
            tool_started_at=time.time() - (clock.awake() - tool.started) if tool else None,
            tool_calls=turn.tally.tool_calls if turn.agent.adapter.abilities.tools else None,
            spend=turn.tally.spend,
        )
        run.requests.show_activity(activity)
