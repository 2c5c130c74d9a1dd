"""What an iteration amounted to, and what the next turn is for.

Evidence, not claims: the check and the files decide the outcome, and the agent's markers only choose what it is asked
next. So no marker can clear a streak, hide a regression or end a run on its own.

`decide` returns the iteration's log record. Folding that record into the state is the only way in which a decision
takes effect, which is why a resumed run carries on exactly where it was. `plan` then reads the state for the next turn.

Each streak has one owner. The stuck streak rises here on a signal, and only progress clears it. Failed turns have
streaks of their own, in `backoff`, and never touch this one.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import get_args

from loopmode.core import text
from loopmode.core.backoff import doubled
from loopmode.core.records import Check, Iteration, Lane, Outcome, Reason, Role, TurnEnd, TurnStart
from loopmode.core.settings import Settings
from loopmode.core.state import State
from loopmode.core.stuck_signals import stuck_signals

RESCUE_AT, LADDER_PERIOD, HOPELESS_AT = 3, 5, 10
AUDIT_EVERY = 8
STUCK_DELAY_MAX_SECONDS, HOPELESS_DELAY_MAX_SECONDS = 60, 1800
MAX_CONTINUATIONS = 3
CHECK_ERRORS_TO_NOTIFY = 3
FILES_NAMED, TESTS_NAMED = 20, 500


@dataclass(frozen=True)
class Evidence:
    """What the runner found after a turn."""

    check: Check = field(default_factory=Check)
    files: tuple[str, ...] = ()  # All that the turn changed.
    new_state: bool = False  # Its work brought the files to a state not seen before.
    returned_to: int | None = None  # Or back to the state of this iteration.
    revertible: bool = False
    edited_tests: tuple[str, ...] = ()
    open_musts: bool = False
    open_feedback: bool = False
    queued_rows: bool = False


@dataclass(frozen=True)
class Plan:
    reasons: tuple[Reason, ...]
    role: Role = "run"
    fallback: bool = False


def decide(state: State, turn: TurnStart, end: TurnEnd, found: Evidence, settings: Settings) -> Iteration:
    check = found.check
    regression = regression_in(check, state, settings)
    reverted = settings.keep_best and found.revertible and _made_worse(check, state, settings)
    new_best = not reverted and is_new_best(check, state, settings)
    progress = new_best or (found.new_state and not regression and not reverted)
    repaired = not regression and regression_in(state.check, state, settings)  # Going back is then what was asked for.
    returned_to = None if repaired else found.returned_to
    signals = () if progress else stuck_signals(state, end, returned_to=returned_to, review=turn.role == "verify")
    streak = 0 if progress else state.stuck_streak + bool(signals)
    outcome: Outcome = "progress" if progress else "regression" if regression else "stuck" if signals else "no_change"
    iteration = Iteration(
        **vars(check),
        iteration=turn.iteration, reason=turn.reasons[0], outcome=outcome, agent=turn.agent,
        model=end.model or turn.model, new_best=new_best, regression=regression, stuck_streak=streak,
        alarms=end.alarms + signals, reverted=reverted, summary=_summary(end),
        files_changed=len(found.files), files=found.files[:FILES_NAMED], tool_calls=end.tool_calls,
        seconds=round(end.seconds + check.check_seconds, 3), before=turn.before, after=end.after,
        input_tokens=end.input_tokens, output_tokens=end.output_tokens, cost_usd=end.cost_usd,
        edited_tests=found.edited_tests[:TESTS_NAMED], blocked=end.markers.get("LOOP_BLOCKED"),
    )  # fmt: skip
    claimed = "LOOP_DONE" in end.markers
    verdict = None if reverted else _completion(state, turn, claimed, found, settings)
    if verdict == "done":
        return replace(iteration, done=True)
    due = _due(state, turn, iteration, settings)
    if verdict == "verify":
        due.add("verify")
    if claimed and not (settings.has_end and _goal_met(check, settings) and not _lost_its_pass(check, state)):
        due.add("check_failed" if settings.has_end or check.check in ("fail", "error") else "improve")
    wait = max(settings.delay, stuck_delay(streak, settings) if signals else 0)
    return replace(iteration, next=_in_order(due), wait_seconds=wait)


def plan(state: State, settings: Settings, now: float, lanes: Collection[Lane] = ()) -> Plan:
    """`lanes` are those of the operator's rows that go with this turn."""
    due = set(state.due) if state.baseline else {"first"}
    due.discard("regression")  # The user may have repaired one since, or made one.
    if regression_in(state.check, state, settings):
        due.add("regression")
    if lanes:
        due.add("operator")
    if "follow_up" in lanes or not settings.has_end:
        due.discard("verify")  # There is more to do first.
    if "verify" in due:
        due -= {"rescue", "reset", "stuck", "audit"}  # A reviewer must be free to change nothing. The ladder waits.
    if state.failure:
        due.add("recover")
    role: Role = "verify" if "verify" in due else "rescue" if "rescue" in due else "run"
    fallback = role != "rescue" and now < (state.fallback_until or 0)
    return Plan(_in_order(due) or ("continue",), role, fallback)


def is_new_best(check: Check, state: State, settings: Settings) -> bool:
    """Not by breaking the check: the fastest program is one that gives the wrong answer."""
    return not _lost_its_pass(check, state) and _beats(check.score, state.best_score, settings)


def regression_in(check: Check, state: State, settings: Settings) -> str | None:
    if _lost_its_pass(check, state):
        return "the check passed before, and no longer does"
    if state.best_score is None:
        return None
    best = f"the best, {text.number(state.best_score)} (iteration {state.best_iteration})"
    if check.score is None:
        return f"the check gave no score to set beside {best}"
    if _beats(state.best_score, check.score, settings):
        return f"the score, {text.number(check.score)}, is {'above' if settings.minimize else 'below'} {best}"
    return None


def compaction_due(before: State, after: State) -> str | None:
    """Why the step from one state to the next calls for a checkpoint and a new conversation."""
    if after.stuck_streak > before.stuck_streak and after.stuck_streak % LADDER_PERIOD == 0:
        return f"the stuck streak is {after.stuck_streak}"
    starved = after.iteration > before.iteration and after.leftovers.truncated == "starved"
    if starved and (before.leftovers.truncated != "starved" or after.conversation):
        return "the context left no room for a reply"
    if after.overflow_streak > before.overflow_streak and before.conversation:
        return "the context is full"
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
    return state.since_progress if state.best_score is None else state.since_best


def _lost_its_pass(check: Check, state: State) -> bool:
    return state.has_passed and check.check != "pass"


def _beats(score: float | None, other: float | None, settings: Settings) -> bool:
    if score is None or other is None:
        return score is not None
    gain = other - score if settings.minimize else score - other
    # In binary, 100.2 - 99.9 is a hair over a tolerance of 0.3.
    return gain > settings.tolerance * (1 + 1e-9)


def _made_worse(check: Check, state: State, settings: Settings) -> bool:
    """Compared with the files just before the turn too, so that a partial repair of the user's slip is kept."""
    if check.check == "error":
        return state.check.check != "error"
    if not regression_in(check, state, settings):
        return False
    if not regression_in(state.check, state, settings):
        return True
    return _beats(state.check.score, check.score, settings) or (state.check.check, check.check) == ("pass", "fail")


def _goal_met(check: Check, settings: Settings) -> bool:
    if settings.target is None:
        return check.check in ("pass", None)
    if check.score is None:
        return False
    return check.score <= settings.target if settings.minimize else check.score >= settings.target


def _completion(state: State, turn: TurnStart, claimed: bool, found: Evidence, settings: Settings) -> str | None:
    """Either "done", or "verify" where a pass proves too little, or None."""
    if not settings.has_end or not _goal_met(found.check, settings) or found.queued_rows:
        return None
    if _lost_its_pass(found.check, state):
        return None
    if turn.role == "verify":
        return "done" if claimed and not found.open_musts else None
    if _goal_met(state.first_check, settings):
        return "verify" if claimed else None
    return "verify" if found.edited_tests or found.open_musts or found.open_feedback else "done"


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
            due.add("rescue" if settings.rescue_model or settings.rescue_agent else "reset")
    better = iteration.new_best if state.best_score is not None else iteration.outcome == "progress"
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
