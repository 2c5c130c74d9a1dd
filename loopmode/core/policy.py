"""What an iteration amounted to, and what the next turn is for.

Evidence, not claims: the check and the files decide the outcome, and the agent's markers only choose what it is asked
next. So no marker can clear a streak, hide a regression or end a run on its own.

`ranking` compares results, `measuring` says how far one can be trusted, and `completion` when the run is over.

`decide` returns the iteration's log record. Folding that record into the state is the only way in which a decision
takes effect, which is why a resumed run carries on exactly where it was. `plan` then reads the state for the next turn.

Each streak has one owner. The stuck streak rises here on a signal, and only progress clears it. Failed turns have
streaks of their own, in `backoff`, and never touch this one.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import get_args

from loopmode.core import completion, ranking, text
from loopmode.core.backoff import doubled
from loopmode.core.completion import Requirements
from loopmode.core.measuring import Measured
from loopmode.core.records import Alarm, Check, CheckDown, Iteration, Lane, Outcome, Reason, Role, TurnEnd, TurnStart
from loopmode.core.settings import Settings
from loopmode.core.state import PATHS_KEPT, State
from loopmode.core.stuck_signals import stuck_signals

RESCUE_AT, LADDER_PERIOD, HOPELESS_AT = 3, 5, 10
AUDIT_EVERY = 8
STUCK_DELAY_MAX_SECONDS, HOPELESS_DELAY_MAX_SECONDS = 60, 1800
MAX_CONTINUATIONS = 3
COMPACT_AT_SHARE = 0.7  # Of the model's window. A kept conversation needs room for one more turn.
CHECK_ERRORS_TO_NOTIFY = 3
WAITS_FOR_THE_CHECK = 12  # Over half an hour by default. After that the agent is told, in case it can repair it.
BLOCKED_TO_NOTIFY = 2
FILES_NAMED = 20


@dataclass(frozen=True)
class Evidence:
    """What the runner found after a turn."""

    measured: Measured = field(default_factory=lambda: Measured(Check()))
    files: tuple[str, ...] = ()  # All that the turn changed.
    new_state: bool = False  # Its work brought the files to a state not seen before.
    returned_to: int | None = None  # Or back to the state of this iteration.
    revertible: bool = False
    doubtful: tuple[str, ...] = ()  # Its changes that call for a review.
    edited_a_test: bool = False
    undoes_doubtful_work: bool = False  # It is a review that did not approve, and changed a file that was in doubt.
    asked: Requirements = field(default_factory=Requirements)

    @property
    def is_idle(self) -> bool:
        return not self.new_state and self.returned_to is None


@dataclass(frozen=True)
class Plan:
    reasons: tuple[Reason, ...]
    role: Role = "run"
    fallback: bool = False


def decide(state: State, turn: TurnStart, end: TurnEnd, found: Evidence, settings: Settings) -> Iteration:
    state = found.measured.applied_to(state)
    iteration = _judged(state, turn, end, found, settings)
    check, claimed = found.measured.check, "LOOP_DONE" in end.markers
    verdict = None
    if not iteration.reverted:
        doubtful = found.edited_a_test if turn.role == "verify" else bool(found.doubtful)
        verdict = completion.verdict(state, settings, check, turn.role, found.asked, claimed=claimed, doubtful=doubtful)
    if verdict == "done":
        return replace(iteration, done=True)
    due = _due(state, turn, iteration, settings)
    if verdict == "verify":
        due.add("verify")
    is_at_its_end = settings.has_end and ranking.reaches_the_goal(check, state, settings)
    if claimed and not is_at_its_end and not found.asked.tasks.has_open:  # Or the next task is answer enough.
        due.add("check_failed" if settings.has_end or check.check in ("fail", "error") else "improve")
    return replace(iteration, next=_in_order(due), wait_seconds=_wait_after(state, iteration, settings))


def wait_for_check(state: State, turn: TurnStart, check: Check, settings: Settings) -> CheckDown:
    """The wait before a turn is judged again, when the check is broken whatever the files."""
    message = text.one_line(f"{check.check_detail}: {text.tail(check.check_output, 200)}".strip(": "), 300)
    wait = doubled(settings.backoff_base, state.check_downs, settings.backoff_max)
    return CheckDown(iteration=turn.iteration, message=message, wait_seconds=wait)


def is_reverted(state: State, found: Evidence, settings: Settings) -> bool:
    measured = found.measured
    if not (settings.keep_best and found.revertible) or measured.is_down or found.undoes_doubtful_work:
        return False
    if measured.rank:
        return measured.rank == "worse"
    return ranking.made_worse(measured.check, measured.applied_to(state), settings)


def _judged(state: State, turn: TurnStart, end: TurnEnd, found: Evidence, settings: Settings) -> Iteration:
    """An iteration's record, without what it asks of the next turn."""
    check, rank = found.measured.check, found.measured.rank
    was_regressed = bool(ranking.regression_in(state.check, state, settings))
    reverted = is_reverted(state, found, settings)
    if found.undoes_doubtful_work and check.check != "error":
        new_best, regression = True, None  # The best was won by what the reviewer has put right.
    elif rank in ("better", "same") and not was_regressed and not ranking.lost_its_pass(check, state):
        new_best, regression = rank == "better", None  # Readings side by side outrank one from another time.
    else:
        new_best = not reverted and ranking.is_new_best(check, state, settings)
        regression = ranking.regression_in(check, state, settings)
    progress = new_best or (found.new_state and not regression and not reverted)

    signals: tuple[Alarm, ...] = ()
    is_new_experiment = reverted and found.new_state and end.cut is None
    if not (progress or is_new_experiment):
        returned_to = None if was_regressed and not regression else found.returned_to  # A repair may well go back.
        signals = stuck_signals(state, end, returned_to=returned_to, review=turn.role == "verify", idle=found.is_idle)
    outcome: Outcome = "progress" if progress else "regression" if regression else "stuck" if signals else "no_change"
    return Iteration(
        **vars(check),
        iteration=turn.iteration,
        reason=turn.reasons[0],
        outcome=outcome,
        agent=turn.agent,
        model=end.model or turn.model,
        task=turn.task,
        new_best=new_best,
        regression=regression,
        stuck_streak=0 if progress else state.stuck_streak + bool(signals),
        alarms=end.alarms + signals,
        reverted=reverted,
        summary=_summary(end),
        files_changed=len(found.files),
        files=found.files[:FILES_NAMED],
        tool_calls=end.tool_calls,
        seconds=round(end.seconds + check.check_seconds, 3),
        before=turn.before,
        after=end.after,
        input_tokens=end.input_tokens,
        output_tokens=end.output_tokens,
        cost_usd=end.cost_usd,
        idle=found.is_idle and not progress,
        noise=found.measured.noise,
        doubtful=() if reverted else found.doubtful[:PATHS_KEPT],
        blocked=end.markers.get("LOOP_BLOCKED"),
    )


def _wait_after(state: State, iteration: Iteration, settings: Settings) -> float:
    waits = [settings.delay]
    if iteration.stuck_streak > state.stuck_streak:
        waits.append(stuck_delay(iteration.stuck_streak, settings))
    if iteration.blocked is not None and state.blocked_streak and iteration.outcome != "progress":
        # Only a person can help, so the waits grow faster than a stuck agent's.
        waits.append(doubled(settings.stuck_delay, 2 * state.blocked_streak, HOPELESS_DELAY_MAX_SECONDS))
    return max(waits)


def plan(state: State, settings: Settings, now: float, lanes: Collection[Lane] = ()) -> Plan:
    """What the next turn is for, and who takes it. `lanes` are those of the operator's rows that go with it."""
    due = set(state.due) if state.baseline else {"first"}
    due.discard("regression")  # The user may have repaired one since, or made one.
    if ranking.regression_in(state.check, state, settings):
        due.add("regression")
    if lanes:
        due.add("operator")
    has_finished_tasks = completion.has_finished_tasks(state, settings)
    if has_finished_tasks and state.tasks_review is None:  # The last tick may have been the operator's.
        due.add("verify")
    if "follow_up" in lanes or not completion.may_review(state, settings):
        due.discard("verify")  # There is more to do first.
    if "verify" in due:
        due -= {"rescue", "reset", "stuck", "audit"}  # A reviewer must be free to change nothing.
        due -= {"first", "improve"}
    if state.tasks.has_open:
        due.discard("improve")
    if state.failure:
        due.add("recover")
    # A failure may have been the rescue model's, and then the normal one goes next.
    audits_a_failure = "audit" in due and state.check.check in ("fail", "error") and not state.failure
    is_rescue = "rescue" in due or (audits_a_failure and _has_rescuer(settings))
    role: Role = "verify" if "verify" in due else "rescue" if is_rescue else "run"
    failure_kind = state.failure.kind if state.failure else None
    rescuer_cannot_review = role == "verify" and _has_rescuer(settings) and failure_kind == "fatal"
    fallback = rescuer_cannot_review or (role != "rescue" and now < (state.fallback_until or 0))
    is_past_tasks = has_finished_tasks and not settings.has_end and state.tasks_review != "rejected"
    reasons = _in_order(due) or (("improve",) if is_past_tasks else ("continue",))
    return Plan(reasons, role, fallback)


def takes_task(role: Role, lanes: Collection[Lane]) -> bool:
    """Whether a turn is given one of the open tasks. A review and a follow-up have work of their own."""
    return role != "verify" and "follow_up" not in lanes


def compaction_due(before: State, after: State) -> str | None:
    """Why the step from one state to the next calls for a checkpoint and a new conversation."""
    if after.stuck_streak > before.stuck_streak and after.stuck_streak % LADDER_PERIOD == 0:
        return f"the stuck streak is {after.stuck_streak}"
    starved = after.iteration > before.iteration and after.leftovers.truncated == "starved"
    if starved and (before.leftovers.truncated != "starved" or after.conversation):
        return "the context left no room for a reply"
    if after.overflow_streak > before.overflow_streak and before.conversation:
        return "the context is full"
    if after.conversation and before.turn_end and (before.turn_end.context_share or 0) >= COMPACT_AT_SHARE:
        return "the context is filling up"
    return None


def nudges(state: State, role: Role) -> bool:
    """Whether to send sampling penalties. Not after a failure, since some providers refuse them."""
    return role == "run" and state.penalty_turns > 0 and not state.failure


def may_continue(cut_replies_in_a_row: int) -> bool:
    return cut_replies_in_a_row <= MAX_CONTINUATIONS


def stuck_delay(streak: int, settings: Settings) -> float:
    delay = doubled(settings.stuck_delay, min(streak, HOPELESS_AT - 1) - 1, STUCK_DELAY_MAX_SECONDS)
    return doubled(delay, max(0, streak - HOPELESS_AT + 1), HOPELESS_DELAY_MAX_SECONDS)


def no_better_for(state: State) -> int:
    """Iterations without a better score or, where there is no score, without progress."""
    return state.since_best if ranking.has_score_to_improve(state) else state.since_progress


def _has_rescuer(settings: Settings) -> bool:
    return bool(settings.rescue_model or settings.rescue_agent)


def _due(state: State, turn: TurnStart, iteration: Iteration, settings: Settings) -> set[str]:
    due: set[str] = set()
    if iteration.regression and not iteration.reverted:
        due.add("regression")
    if iteration.blocked is not None:
        due.add("unblock")
    if turn.role == "verify" and iteration.outcome != "progress":
        due |= {"rescue", "reset", "stuck", "audit"} & set(state.due)
    if iteration.stuck_streak > state.stuck_streak:
        due.add("stuck")
        if iteration.stuck_streak % LADDER_PERIOD == RESCUE_AT:
            due.add("rescue" if _has_rescuer(settings) else "reset")
    better = iteration.new_best if ranking.has_score_to_improve(state) else iteration.outcome == "progress"
    if not better and (no_better_for(state) + 1) % AUDIT_EVERY == 0:
        due.add("audit")
    return due


def _in_order(reasons: Collection[str]) -> tuple[Reason, ...]:
    return tuple(reason for reason in get_args(Reason) if reason in reasons)


def _summary(end: TurnEnd) -> str:
    if end.failure:
        return text.one_line(f"(failed) {end.failure.message}")
    if end.cut:
        return f"(cut short: {end.cut})"
    only_its_end = end.reply.startswith("…")
    return text.one_line(end.reply.rsplit("\n\n", 1)[-1][-200:] if only_its_end else end.reply)
