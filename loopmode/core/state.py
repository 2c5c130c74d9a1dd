"""Where a run stands: a fold over its log. This module remembers, and `policy` decides.

Users' prompt overrides get `State` as `state`, so its fields keep their names.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Literal, TypeVar

from loopmode.core import records
from loopmode.core.events import Usage
from loopmode.core.records import (
    Alarm,
    Check,
    Entry,
    Failed,
    Iteration,
    Noise,
    Phase,
    Reason,
    Spend,
    TurnEnd,
    TurnStart,
)
from loopmode.core.text import head

RUNNING: tuple[Phase, ...] = ("preparing", "working", "checking", "waiting")
RECENT = 8  # Iterations that the stuck signals and the recap look back over.
PENALTY_TURNS = 3
PATHS_KEPT, REQUESTS_KEPT, REQUEST_CHARACTERS = 500, 20, 1000
N = TypeVar("N", int, float)


@dataclass(frozen=True)
class IterationSummary:
    """What is remembered of a recent iteration."""

    iteration: int
    outcome: records.Outcome
    review: bool = False
    summary: str = ""
    reply: str = ""
    results_digest: str | None = None
    tool_calls: int | None = None
    files: tuple[str, ...] = ()
    files_changed: int = 0
    score: float | None = None
    reverted: bool = False


@dataclass(frozen=True)
class LastIteration:
    """What the last iteration left for the next prompt to say."""

    alarms: tuple[Alarm, ...] = ()
    blocked: str | None = None
    next_step: str | None = None  # A rescue turn's NEXT line.
    put_back: tuple[str, ...] = ()
    reverted: str | None = None  # Why.
    commit_refused: str | None = None
    failed_review: str | None = None  # The reviewer's reply.
    truncated: str | None = None
    restored: int | None = None  # The iteration that the operator has gone back to since.


@dataclass(frozen=True)
class State:
    goal: records.Goal | None = None
    start: records.Start | None = None  # The latest.
    phase: Phase = "new"
    stop_reason: str | None = None
    stop_budget: str | None = None  # The flag whose budget paused it.
    crashed: bool = False  # It stopped without tidying up.
    iteration: int = 0
    done: bool = False
    prepared: bool = False
    worked: bool = False  # A turn has succeeded with the current setup.

    turn: TurnStart | None = None  # Open until it is counted, failed or dropped.
    turn_end: TurnEnd | None = None
    due: tuple[Reason, ...] = ()
    leftovers: LastIteration = field(default_factory=LastIteration)
    recent: tuple[IterationSummary, ...] = ()
    conversation: str | None = None
    conversation_agent: str | None = None

    baseline: records.Baseline | None = None
    scale: str | None = None
    first_check: Check = field(default_factory=Check)  # On this scale.
    check: Check = field(default_factory=Check)  # Of the files as they stand.
    check_is_stale: bool = False  # It may not be that of the files as they stand.
    score: float | None = None  # The last one read, so it is stale while the check gives none.
    best: Check = field(default_factory=Check)
    best_iteration: int | None = None
    best_tree: str = ""
    best_remeasured: bool = False
    best_changed_programs: tuple[str, ...] = ()  # What the check runs, and turns had changed when the best was won.
    has_passed: bool = False
    noise: Noise = field(default_factory=Noise)
    most_tests: int = 0  # That the check has counted on this scale.
    first_skipped: int | None = None  # In its first whole count.
    swap: records.Swap | None = None  # While the files from before the turn may be in place.
    baseline_time: float = 0
    tree: str = ""
    fingerprint: str = ""
    check_writes: tuple[str, ...] = ()
    has_rewritten: bool = False  # Some turn's files were changed again during its check.
    edited_tests: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()  # Files whose changes by kept turns call for a review.
    added_tests: dict[str, str] = field(default_factory=dict)  # Path -> its entry, as a turn last left it.
    operator_requests: tuple[str, ...] = ()  # The latest steering and follow-ups, for a reviewer.
    last_review: str | None = None  # The reply of the latest one that did not confirm the work.

    tasks: records.TaskList = field(default_factory=records.TaskList)
    task_setbacks: dict[str, int] = field(default_factory=dict)  # Spec id -> turns on it that were blocked or stuck.
    tasks_review: Literal["confirmed", "rejected"] | None = None  # The latest since they were all closed.

    stuck_streak: int = 0
    since_progress: int = 0
    since_best: int = 0
    reverts_since_best: int = 0
    idle_streak: int = 0
    blocked_streak: int = 0
    patient_since: int = 0  # The iteration from which --patience counts.
    check_errors: int = 0
    check_downs: int = 0  # Waits for the check, in the open turn.
    error_streak: int = 0
    overflow_streak: int = 0
    limit_streak: int = 0
    truncated_streak: int = 0  # Replies in a row that were cut at the output limit.
    penalty_turns: int = 0
    checkpoint_iteration: int = 0

    failure: Failed | None = None  # The latest, until a turn succeeds.
    wake_at: float | None = None  # No turn starts before this.
    wait_until: float | None = None  # When the wait should be over: later than `wake_at` while a limit is probed.
    fallback_until: float | None = None

    spend: Spend = field(default_factory=Spend)
    seconds: float = 0  # Running time, up to `time`.
    time: float = 0  # Of the last record.

    @property
    def best_score(self) -> float | None:
        return self.best.score


def _sum(a: N | None, b: N | None) -> N | None:
    return b if a is None else a + (b or 0)


def add_spend(a: Spend, b: Spend | Usage) -> Spend:
    return Spend(
        input_tokens=_sum(a.input_tokens, b.input_tokens),
        output_tokens=_sum(a.output_tokens, b.output_tokens),
        cost_usd=_sum(a.cost_usd, b.cost_usd),
    )


def tokens(spend: Spend) -> int | None:
    return _sum(spend.input_tokens, spend.output_tokens)


def died(state: State) -> bool:
    """Whether the last runner left without tidying up. The caller holds the folder."""
    return state.phase in RUNNING or state.crashed


def last_tree(state: State) -> str:
    """The latest snapshot that the log knows."""
    if state.turn:
        return state.turn_end.after if state.turn_end else state.turn.before
    return state.tree


def running_seconds(state: State, now: float) -> float:
    return state.seconds + (max(0, now - state.time) if state.phase in RUNNING else 0)


def summary_of(it: Iteration) -> IterationSummary:
    """Summarise an iteration, without the reply and tool results that only the stuck signals need."""
    return IterationSummary(
        it.iteration,
        it.outcome,
        summary=it.summary,
        files=it.files,
        files_changed=it.files_changed,
        score=it.score,
        reverted=it.reverted,
    )


def check_of(record: Check) -> Check:
    return Check(**{part.name: getattr(record, part.name) for part in fields(Check)})


def fold(state: State, entry: Entry) -> State:
    record, now = entry.record, entry.time
    is_start = isinstance(record, records.Start)  # The time before it was downtime, whatever the phase says.
    if isinstance(record, records.ClockJump):
        state = _after_jump(state, record.jump_seconds)
    elif is_start and now < state.time:  # The clock was set back while no runner was up.
        state = _after_jump(state, now - state.time)
    state = replace(state, time=now, seconds=state.seconds if is_start else running_seconds(state, now))
    match record:
        case records.Goal():
            return State(goal=record, time=now)
        case records.Amended() if state.goal:
            goal = replace(state.goal, goal=record.goal, from_file=record.from_file)
            return state if goal == state.goal else _reopened(replace(state, goal=goal), "the goal was amended")
        case records.TaskList():
            return _with_tasks(state, record)
        case records.Start():
            return _started(state, record)
        case records.Baseline():
            state = replace(state, baseline=record, baseline_time=now, check_writes=record.check_writes, due=("first",))
            return _measured(_on_scale(state, record), record, record.tree)
        case records.Recheck():
            return _rechecked(state, record)
        case records.Swap():
            return replace(state, swap=None if record.over else record)
        case records.CheckDown():
            return _wait(replace(state, check_downs=state.check_downs + 1), now, record.wait_seconds)
        case records.Restored():
            return _restored(state, record)
        case records.Reload():
            return replace(state, doubtful=_joined(state.doubtful, record.doubtful))
        case records.Steering() if record.lane != "command":
            requests = dict.fromkeys((*state.operator_requests, head(record.text, REQUEST_CHARACTERS)))
            return replace(state, operator_requests=tuple(requests)[-REQUESTS_KEPT:])
        case TurnStart():
            phase: Phase = "preparing" if record.role == "prepare" else "working"
            return replace(state, phase=phase, turn=record, turn_end=None, wake_at=None, wait_until=None)
        case TurnEnd():
            return _turn_ended(state, record)
        case Iteration():
            return _wait(_counted(_on_task(state, record), record), now, record.wait_seconds)
        case Failed():
            return _failed(state, record, now)
        case records.Dropped():
            return replace(state, turn=None, turn_end=None)
        case records.Checkpoint():
            covered = record.iteration if record.stage == "saved" else state.checkpoint_iteration
            return replace(state, spend=add_spend(state.spend, record), checkpoint_iteration=covered)
        case records.Compaction():
            return replace(state, conversation=None)
        case records.Retry():
            return replace(state, wake_at=None, wait_until=None, fallback_until=None)
        case records.Stop():
            is_untidy = record.is_crash or (state.turn is not None and state.turn_end is None)  # A fault cut it short.
            return replace(
                state, phase=record.phase, stop_reason=record.reason, stop_budget=record.budget, crashed=is_untidy
            )
    return state


def _after_jump(state: State, seconds: float) -> State:
    """Leave a jump of the clock out of the running time. A wait goes on during a sleep, and never grows."""

    def moved(moment: float | None) -> float | None:
        return moment and moment + min(0, seconds)

    return replace(
        state,
        time=state.time + seconds,
        wake_at=moved(state.wake_at),
        wait_until=moved(state.wait_until),
        fallback_until=moved(state.fallback_until),
    )


def _with_tasks(state: State, tasks: records.TaskList) -> State:
    """Take the task list as it is now. A goal that is the file's title follows that title."""
    goal = state.goal
    if goal and goal.from_file and tasks.title and goal.goal == state.tasks.title:
        goal = replace(goal, goal=tasks.title)
    is_as_reviewed = tasks.is_finished and tasks.total == state.tasks.total
    return replace(state, goal=goal, tasks=tasks, tasks_review=state.tasks_review if is_as_reviewed else None)


def _on_task(state: State, it: Iteration) -> State:
    """Note what an iteration means for the tasks: a setback to its own, or the verdict on all of them."""
    turn, end = state.turn, state.turn_end
    if turn and turn.task_id and (it.blocked is not None or it.outcome == "stuck"):
        setbacks = state.task_setbacks.get(turn.task_id, 0) + 1
        return replace(state, task_setbacks={**state.task_setbacks, turn.task_id: setbacks})
    if turn and turn.role == "verify" and state.tasks.is_finished and end and end.ran_its_course:
        is_confirmed = "LOOP_DONE" in end.markers and not it.reverted and not it.regression
        return replace(state, tasks_review="confirmed" if is_confirmed else "rejected")
    return state


def _started(state: State, start: records.Start) -> State:
    is_same_setup = state.start and (state.start.agent, state.start.model) == (start.agent, start.model)
    if not start.unattended:  # A person is resuming, and has probably fixed something.
        state = replace(state, error_streak=0, overflow_streak=0, limit_streak=0, check_errors=0)
        state = replace(state, wake_at=None, wait_until=None, fallback_until=None)
    return replace(
        state,
        start=start,
        phase="preparing" if start.preparing else "waiting" if state.wake_at else "checking",
        stop_reason=None,
        stop_budget=None,
        done=state.done and state.phase != "done",
        worked=start.unattended or bool(state.worked and state.phase == "interrupted" and is_same_setup),
        patient_since=state.iteration if start.renews_patience else state.patient_since,
        crashed=False,
    )


def _on_scale(state: State, check: records.Baseline | records.Recheck) -> State:
    """Start afresh if the check has changed, since the scores of two checks cannot be compared."""
    if check.scale == state.scale:
        return state
    return replace(
        _best(state, check, state.iteration, check.tree),
        scale=check.scale,
        first_check=check_of(check),
        score=None,
        noise=Noise(),
        most_tests=0,
        first_skipped=None,
        since_best=0,
        due=tuple(reason for reason in state.due if reason != "verify"),
    )


def _rechecked(state: State, recheck: records.Recheck) -> State:
    if recheck.remeasured:
        state = replace(state, best=check_of(recheck) if recheck.new_best else state.best, best_remeasured=True)
        if not recheck.new_best:  # The check was down, which says nothing about the files.
            return replace(state, tree=recheck.tree)
    elif recheck.new_best:
        state = _best(state, recheck, state.iteration, recheck.tree)
    return _measured(_on_scale(state, recheck), recheck, recheck.tree)


def _reopened(state: State, why: str) -> State:
    """Take back a run's completion, which was for another goal or for other files."""
    if state.phase != "done":
        return state
    return replace(state, phase="paused", done=False, tasks_review=None, stop_reason=f"{why} after the run completed")


def _left_the_last_files(state: State, iteration: int) -> bool:
    """Whether an iteration was kept, and no later one changed a file for good."""
    kept = [it for it in state.recent if it.iteration >= iteration and not it.reverted]
    return bool(kept) and kept[0].iteration == iteration and not any(it.files_changed for it in kept[1:])


def _restored(state: State, restored: records.Restored) -> State:
    if not _left_the_last_files(state, restored.iteration):
        state = _reopened(state, "other files were restored")
    state = _best(state, restored.best, restored.best_iteration or 0, restored.best_tree)
    return replace(
        state,
        scale=restored.scale,
        since_best=0,
        due=tuple(reason for reason in state.due if reason != "verify"),
        leftovers=LastIteration(restored=restored.iteration),
    )


def _best(state: State, check: Check, iteration: int, tree: str) -> State:
    """Make a result the best. A failure without a score is as good as none, and is nothing to go back to."""
    is_worth_keeping = check.score is not None or check.check == "pass"
    return replace(
        state,
        best=check_of(check),
        best_iteration=iteration if is_worth_keeping else None,
        best_tree=tree,
        has_passed=check.check == "pass",
        best_remeasured=False,
        best_changed_programs=check.changed_programs if isinstance(check, Iteration) else (),
        reverts_since_best=0,
    )


def _measured(state: State, record: records.Baseline | records.Recheck | Iteration, tree: str) -> State:
    """Take a result as that of the files as they stand."""
    counts = record.counts
    if counts and counts.has_tests:
        is_first_whole = state.first_skipped is None and not counts.stopped_early
        first_skipped = counts.skipped if is_first_whole else state.first_skipped
        state = replace(state, most_tests=max(state.most_tests, counts.total), first_skipped=first_skipped)
    return replace(
        state,
        check=check_of(record),
        check_is_stale=False,
        tree=tree,
        noise=record.noise or state.noise,
        score=state.score if record.score is None else record.score,
        has_passed=state.has_passed or record.check == "pass",
    )


def _joined(paths: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*paths, *more)))[:PATHS_KEPT] if more else paths


def _turn_ended(state: State, end: TurnEnd) -> State:
    turn = state.turn
    state = replace(state, turn_end=end, spend=add_spend(state.spend, end))
    if turn is None:
        return replace(state, turn_end=None)
    if state.leftovers.restored is not None and end.ran_its_course:
        state = replace(state, leftovers=replace(state.leftovers, restored=None))
    if turn.role == "run":
        state = replace(state, conversation=end.conversation or state.conversation, conversation_agent=turn.agent)
    if end.cut == "runaway":
        state = replace(state, conversation=None)
    if turn.role == "rescue":  # However it ended, the normal model goes next.
        state = replace(state, due=tuple("reset" if reason == "rescue" else reason for reason in state.due))
    if end.ran_its_course:
        limit_streak = state.limit_streak if turn.fallback else 0
        state = replace(state, worked=True, failure=None, error_streak=0, overflow_streak=0, limit_streak=limit_streak)
    if turn.role == "prepare":
        return replace(state, turn=None, turn_end=None, prepared=True)
    return replace(state, phase="checking")


def _counted(state: State, it: Iteration) -> State:
    end = state.turn_end or TurnEnd(iteration=it.iteration)
    role = state.turn.role if state.turn else "run"
    progress = it.outcome == "progress"
    past = replace(
        summary_of(it),
        review=role == "verify",
        reply=end.reply,
        results_digest=end.results_digest,
        tool_calls=it.tool_calls,
    )
    leftovers = LastIteration(
        alarms=it.alarms,
        blocked=it.blocked,
        next_step=end.markers.get("NEXT") if role == "rescue" else None,
        put_back=end.put_back,
        reverted=_why_reverted(it) if it.reverted else None,
        commit_refused=it.commit_refused,
        failed_review=end.reply if role == "verify" and end.ran_its_course and "LOOP_DONE" not in end.markers else None,
        truncated=end.truncated,
        restored=state.leftovers.restored,  # After this turn had ended, so that no prompt has said so yet.
    )
    if not it.reverted:
        state = replace(_measured(state, it, it.tree), fingerprint=it.fingerprint)
    if it.new_best:
        state = _best(state, it, it.iteration, it.checked or it.after)
    return replace(
        state,
        iteration=it.iteration,
        done=it.done,
        worked=state.worked or _shows_a_working_setup(end),
        # A turn that failed after changing files stays open until its `error` is logged too.
        turn=state.turn if end.failure else None,
        turn_end=end if end.failure else None,
        due=it.next,
        leftovers=leftovers,
        recent=(*state.recent, past)[-RECENT:],
        tree=it.tree,
        noise=it.noise or state.noise,
        # An iteration that was logged before files were sorted by doubt has all of its files doubted.
        doubtful=_joined(state.doubtful, it.files if it.doubtful is None else it.doubtful),
        added_tests=dict(list((state.added_tests | it.added_tests).items())[-PATHS_KEPT:]),
        last_review=state.last_review if leftovers.failed_review is None else leftovers.failed_review,
        reverts_since_best=state.reverts_since_best + it.reverted,
        idle_streak=state.idle_streak if role == "verify" else state.idle_streak + 1 if it.idle else 0,
        blocked_streak=0 if it.blocked is None else state.blocked_streak + 1,
        check_downs=0,
        check_is_stale=it.needs_recheck or it.doubtful is None,  # An earlier version read no counts.
        check_writes=it.check_writes,
        has_rewritten=state.has_rewritten or it.rewritten,
        edited_tests=it.edited_tests,
        stuck_streak=it.stuck_streak,
        since_progress=0 if progress else state.since_progress + 1,
        since_best=0 if it.new_best else state.since_best + 1,
        check_errors=state.check_errors + 1 if it.check == "error" else 0,
        overflow_streak=0 if progress else state.overflow_streak,
        truncated_streak=state.truncated_streak + end.continuations + 1 if end.truncated else 0,
        penalty_turns=PENALTY_TURNS if it.stuck_streak > state.stuck_streak else max(0, state.penalty_turns - 1),
    )


def _shows_a_working_setup(end: TurnEnd) -> bool:
    """Whether a counted turn rules out a setup fault. Changed files do not: an agent may write a log as it refuses."""
    if end.failure and end.failure.unexplained:
        return bool(end.tool_calls or end.output_tokens)
    return not end.failure or end.failure.kind != "fatal"


def _why_reverted(it: Iteration) -> str:
    if it.regression or it.check == "error":
        return it.regression or it.check_detail
    return "it measured no better than the files before it, within the check's noise"


def _failed(state: State, failed: Failed, now: float) -> State:
    on_fallback = state.turn is not None and state.turn.fallback
    state = replace(
        state,
        turn=None,
        turn_end=None,
        failure=failed,
        worked=state.worked or (state.turn is not None and state.turn.role == "rescue"),  # The normal model goes next.
        error_streak=state.error_streak + (failed.kind in ("transient", "fatal")),
        overflow_streak=state.overflow_streak + (failed.kind == "overflow"),
        limit_streak=state.limit_streak + (failed.kind == "limit" and not on_fallback),
        # A conversation that holds the failed prompt would collect a copy of it at each retry, or is itself the fault.
        conversation=None if failed.kind == "overflow" or state.failure else state.conversation,
        fallback_until=state.fallback_until if failed.fallback_for is None else now + failed.fallback_for,
    )
    state = _wait(state, now, failed.wait_seconds)
    if state.wake_at and failed.reset_at and failed.reset_at > state.wake_at:
        return replace(state, wait_until=failed.reset_at)
    return state


def _wait(state: State, now: float, seconds: float) -> State:
    if not seconds:
        return state
    wake_at = max(now + seconds, state.wake_at or 0)
    return replace(state, phase="waiting", wake_at=wake_at, wait_until=wake_at)
