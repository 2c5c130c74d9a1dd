"""Where a run stands right now: `loop status`, and the facts at the top of the live view."""

import math
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from loopmode.core.durations import show_duration
from loopmode.core.policy import CHECK_ERRORS_TO_NOTIFY, HOPELESS_AT
from loopmode.core.records import Spend, TaskList, timestamp
from loopmode.core.state import RUNNING, State, add_spend, running_seconds
from loopmode.core.text import count, one_line
from loopmode.steering.queue import Queue
from loopmode.steering.queue_file import stored_queue
from loopmode.store import inbox, log
from loopmode.store.inbox import Activity
from loopmode.store.layout import Layout
from loopmode.views import words
from loopmode.views.words import joined

_WAITS = {
    "transient": "the agent failed",
    "limit": "usage limit",
    "overflow": "the context was full",
    "fatal": "the agent needs a person",
}


@dataclass(frozen=True)
class Status:
    state: State
    activity: Activity
    queue: Queue
    now: float
    tasks: TaskList = field(default_factory=TaskList)  # From the specs, which the operator may have changed since.
    worktree: str | None = None  # The folder that holds the work, if that is not the project.

    @classmethod
    def read(cls, layout: Layout) -> "Status":
        state = log.read_state(layout)
        # Building a validator costs more than everything else here, so an idle file is not opened.
        activity = inbox.activity(layout).read() if state.phase in RUNNING else Activity()
        queue = stored_queue(layout)
        tasks = _stored_tasks(layout) if state.tasks.total else state.tasks
        rows = queue.read() if queue.path.exists() else Queue()
        return cls(state, activity, rows, time.time(), tasks, _worktree(layout, state))

    @property
    def running(self) -> bool:
        return self.state.phase in RUNNING

    @property
    def turn(self) -> Activity | None:
        """The turn under way. What the runner last wrote may be about one that has ended."""
        turn = self.state.turn
        under_way = self.running and turn and not self.state.turn_end and turn.iteration == self.activity.iteration
        return self.activity if under_way else None

    @property
    def spend(self) -> Spend:
        return add_spend(self.state.spend, self.turn.spend) if self.turn else self.state.spend

    @property
    def seconds(self) -> float:
        return running_seconds(self.state, self.now)

    @property
    def wait_until(self) -> float | None:
        return self.state.wait_until if self.state.phase == "waiting" else None

    @property
    def blocked(self) -> str | None:
        """What the agent needs from a person, once it has said so twice in a row."""
        return self.state.leftovers.blocked if self.state.blocked_streak > 1 else None

    def needs(self) -> str | None:
        """Why the run will get nowhere without a person, if that is so."""
        state = self.state
        if state.phase == "done":
            return f"{count(len(self.queue.pending()), 'row')} still queued" if self.queue.pending() else None
        if state.phase == "interrupted":
            return f"it was interrupted ({state.stop_reason})"
        if state.failure and state.failure.kind == "fatal":
            return f"{state.failure.message} {state.failure.fix}".strip()
        if self.blocked is not None:
            return f"the agent is blocked: {self.blocked or 'no reason given'}"
        if max(state.check_downs, state.check_errors) >= CHECK_ERRORS_TO_NOTIFY:
            return "the check cannot run"
        return f"stuck {state.stuck_streak} times in a row" if state.stuck_streak >= HOPELESS_AT else None

    def why_waiting(self) -> str:
        state = self.state
        if state.check_downs:
            return "the check is down, whatever the files"
        if state.failure and state.failure.iteration >= state.iteration:
            tries = f" ({state.error_streak} times in a row)" if state.error_streak > 1 else ""
            return f"{_WAITS[state.failure.kind]}{tries}: {one_line(state.failure.message)}"
        if self.blocked is not None:
            return "the agent is blocked"
        return f"no progress, stuck streak {state.stuck_streak}" if state.stuck_streak else "delay between iterations"

    def countdown(self) -> str:
        until, wake = self.wait_until or self.now, self.state.wake_at or self.now
        probe = f"next try at {words.clock(wake, self.now)}" if wake < until else None
        return joined(
            f"{show_duration(round(max(0, until - self.now)))} left, until {words.clock(until, self.now)}", probe
        )

    def queued(self) -> str:
        pending, standing = len(self.queue.pending()), len(self.queue.standing())
        return joined(
            f"{pending:,} pending" if pending else None,
            "paused until `loop queue resume`" if self.queue.paused else None,
            count(standing, "standing instruction") if standing else None,
        )


def _stored_tasks(layout: Layout) -> TaskList:
    from loopmode.plan.task_list import counted, stored_tasks

    return counted(stored_tasks(layout))


def _worktree(layout: Layout, state: State) -> str | None:
    if state.start is None or state.start.folder == str(layout.project):
        return None
    from loopmode.files.worktree import worktree_folder  # Here, since it is slow to import and seldom needed.

    folder = worktree_folder(layout, state)
    return str(folder) if folder and folder.is_dir() else None


def place_of_work(layout: Layout) -> str:
    """Where a run's work is, in words. Empty before its first turn."""
    state = log.read_state(layout)
    has_work = state.iteration or state.turn
    return words.where_the_work_is(_worktree(layout, state), layout.archived) if has_work else ""


def to_fields(status: Status) -> dict[str, Any]:
    state, start, cost = status.state, status.state.start, status.spend.cost_usd
    return {
        "phase": state.phase,
        "goal": state.goal.goal if state.goal else None,
        "iteration": state.iteration,
        "tasks": {"done": status.tasks.done, "total": status.tasks.total} if status.tasks.total else None,
        "task": state.turn.task if state.turn else None,
        "score": state.score,
        "best_score": state.best_score,
        "best_iteration": state.best_iteration,
        "best_changed_programs": state.best_changed_programs,
        "counts": vars(state.check.counts) if state.check.counts else None,
        "blocked": status.blocked,
        "stuck_streak": state.stuck_streak,
        "wait_until": timestamp(words.clamp_to_calendar(status.wait_until)) if status.wait_until else None,
        "stop_reason": state.stop_reason,
        "pid": start.pid if start and status.running else None,
        **vars(status.spend),
        "cost_usd": cost if cost is None or math.isfinite(cost) else None,  # JSON has no infinity.
        "run": state.goal.run if state.goal else None,
        "agent": start.agent if start else None,
        "model": start.model if start else None,
        "sandbox": start.sandbox if start else None,
        "check": state.check.check,
        "seconds": round(status.seconds, 3),
        "tool": status.turn.tool if status.turn else None,
        "error": {"class": state.failure.kind, "message": state.failure.message} if state.failure else None,
        "worktree": status.worktree,
        "queued": len(status.queue.pending()),
    }


def rows(status: Status) -> list[tuple[str, str]]:
    state, start = status.state, status.state.start
    if state.goal is None:
        return [("phase", "new"), ("next", 'There is no run here. `loop start "your goal"` begins one.')]
    waiting = state.phase == "waiting"
    who = state.turn or start
    stuck = f"stuck streak {state.stuck_streak}" if state.stuck_streak else None
    labelled = {
        "goal": state.goal.goal,
        "phase": joined(state.phase, f"pid {start.pid}" if start and status.running else state.stop_reason),
        "tasks": joined(words.tasks_done(status.tasks), _stage_of_tasks(status), state.tasks.problem),
        "now": _doing(status),
        "waiting": status.countdown() if waiting else "",
        "because": status.why_waiting() if waiting else "",
        "fix": state.failure.fix if state.failure else "",
        "iterations": joined(f"{state.iteration:,}", stuck),
        "last": joined(state.recent[-1].outcome.replace("_", " "), state.recent[-1].summary) if state.recent else "",
        "check": words.verdict(state.check).removeprefix("check "),
        "score": words.scores(state),
        "failing": words.failing(state.check),
        "caution": words.caveat_of_best(state),
        "blocked": "" if status.blocked is None else status.blocked or "no reason given",
        "agent": words.agent_label(who.agent, who.model) if who else "",
        "spent": joined(show_duration(status.seconds), words.spent(status.spend)) if start else "",
        "queue": status.queued(),
        "work": words.where_the_work_is(status.worktree) if status.worktree or state.iteration else "",
        "next": _next_step(status),
    }
    return [(label, one_line(text, 300)) for label, text in labelled.items() if text]


def _stage_of_tasks(status: Status) -> str | None:
    turn = status.state.turn
    if turn and turn.task:
        return f"now: {turn.task}"
    if not status.tasks.is_finished or status.state.tasks_review is None:
        return None
    return f"{status.state.tasks_review} by a review"


def _doing(status: Status) -> str:
    if not (turn := status.turn):
        return ""
    took = show_duration(round(max(0, status.now - turn.started_at)))
    return joined(f"#{turn.iteration} for {took}", turn.tool or ("thinking" if turn.thinking else None))


def _next_step(status: Status) -> str:
    if status.state.phase == "waiting":
        return "`loop resume` retries now, and `loop stop` stops."
    if status.running:
        return '`loop watch` shows it live, `loop steer "..."` guides it, and `loop finish` ends it.'
    if status.state.phase == "done" and status.queue.pending():
        return "`loop resume` reopens the run for what is queued."
    return words.next_step(status.state.phase, status.state.stop_budget)


def print_status(status: Status) -> None:
    sys.stdout.writelines(f"{label:<11} {text}\n" for label, text in rows(status))
