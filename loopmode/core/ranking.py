"""Which of two results of the check is better, and what counts as a new best or a regression.

A pass outranks any failure. Among passes, or among failures, the score decides, and a score that the check prints
outranks a count of tests. Counts only measure the way to a pass, so they cannot regress once the check passes, nor when
the tests stopped at their first failure.
"""

from dataclasses import replace
from statistics import median

from loopmode.core import text
from loopmode.core.records import Check, Noise
from loopmode.core.settings import Settings
from loopmode.core.state import State

MANY_TESTS = 3  # Or a tenth of those that pass, if that is more.
NOISE_MARGIN = 1.75  # Times the usual difference between two readings, which is about one standard deviation.


def tolerance(noise: Noise, settings: Settings) -> float:
    """How much two scores must differ to be told apart: what the user said, or else what the noise calls for."""
    if is_noise_overridden(settings) or not noise.differences:
        return settings.tolerance
    return NOISE_MARGIN * median(noise.differences)


def is_noise_overridden(settings: Settings) -> bool:
    return settings.check_runs > 1 or settings.tolerance > 0


def on_scale(check: Check, state: State) -> Check:
    """The result, without its score if that is of another kind than the best's and cannot take its place."""
    best = state.best
    is_same_kind = best.score_source in (None, check.score_source) and (best.is_counted or not check.is_counted)
    if check.score is None or best.score is None or best.is_counted or is_same_kind:
        return check
    return replace(check, score=None, score_source=None)


def compare(a: Check, b: Check, settings: Settings, margin: float = 0) -> int:
    """1 if `a` is better than `b`, -1 if it is worse, and 0 if their scores are within the margin."""
    if _class_of(a) != _class_of(b):
        return 1 if _class_of(a) > _class_of(b) else -1
    if a.score is None or b.score is None:
        return 0
    gain = b.score - a.score if settings.minimize else a.score - b.score
    if gain == 0 and a.is_counted and a.counts and b.counts and None not in (a.counts.problems, b.counts.problems):
        gain = (b.counts.problems or 0) - (a.counts.problems or 0)  # As from `pytest && mypy`.
    if abs(gain) <= margin * (1 + 1e-9):  # In binary, 100.2 - 99.9 is a hair over 0.3.
        return 0
    return 1 if gain > 0 else -1


def is_new_best(check: Check, state: State, settings: Settings) -> bool:
    return compare(check, state.best, settings, tolerance(state.noise, settings)) > 0


def can_regress(check: Check, state: State) -> bool:
    """Whether a result may be held against the best. Counts may not if the check passes, or if they are partial."""
    if lost_its_pass(check, state):
        return True
    if check.check == "pass":
        return state.best.check == "pass" and state.best.score is not None and not state.best.is_counted
    counts, best_counts = check.counts, state.best.counts
    if not (check.is_counted and counts and counts.stopped_early):
        return True
    return bool(best_counts and best_counts.has_tests and not counts.has_tests)  # It never got as far as the tests.


def regression_in(check: Check, state: State, settings: Settings) -> str | None:
    """What is worse in a result than in the best, if anything."""
    best = state.best
    if lost_its_pass(check, state):
        return "the check passed before, and no longer does"
    if not can_regress(check, state) or compare(check, best, settings, tolerance(state.noise, settings)) >= 0:
        return None
    the_best = f"the best, {score_in_words(best)} (iteration {state.best_iteration})"
    if check.score is None and best.is_counted:
        return f"the check broke off before it had counted anything to set beside {the_best}"
    if check.score is None:
        return f"the check gave no score to set beside {the_best}"
    if check.is_counted:
        return f"the result, {score_in_words(check)}, is worse than {the_best}"
    return f"the score, {score_in_words(check)}, is {'above' if settings.minimize else 'below'} {the_best}"


def made_worse(check: Check, state: State, settings: Settings) -> bool:
    """Whether a turn's result is a regression, and also worse than the files just before the turn.

    So a partial repair of the user's own slip is kept.
    """
    if check.check == "error":
        return state.check.check != "error"
    if not regression_in(check, state, settings):
        return False
    was_sound = not regression_in(state.check, state, settings)
    return was_sound or compare(check, state.check, settings, tolerance(state.noise, settings)) < 0


def is_broken(check: Check, state: State) -> bool:
    """Whether the check could not run, or lost its pass, its score or many tests. An outage looks just the same."""
    if check.check == "error" or lost_its_pass(check, state):
        return True
    best = state.best
    if best.score is None or not can_regress(check, state):
        return False
    return check.score is None or (best.is_counted and best.score - check.score >= max(MANY_TESTS, best.score / 10))


def lost_its_pass(check: Check, state: State) -> bool:
    return state.has_passed and check.check != "pass"


def goal_met(check: Check, settings: Settings) -> bool:
    if settings.target is None:
        return check.check in ("pass", None)
    if check.score is None:
        return False
    if check.is_counted and settings.target != int(settings.target):  # It is meant for a score that is yet to come.
        return False
    return check.score <= settings.target if settings.minimize else check.score >= settings.target


def reaches_the_goal(check: Check, state: State, settings: Settings) -> bool:
    """Whether a result meets the goal, and did not get there by breaking the check."""
    return goal_met(check, settings) and not lost_its_pass(check, state)


def was_met_at_the_baseline(check: Check, state: State, settings: Settings) -> bool:
    """Whether a result proves nothing. A count of tests at the baseline says nothing of a printed score's target."""
    is_other_kind = settings.target is not None and state.first_check.is_counted and not check.is_counted
    return goal_met(state.first_check, settings) and not is_other_kind


def has_score_to_improve(state: State) -> bool:
    return state.best.score is not None and not (state.best.is_counted and state.has_passed)


def score_in_words(check: Check) -> str:
    """Such as "338 of 356 pass", or "12.5"."""
    if check.is_counted and check.counts:
        return check.counts.words
    return "no score" if check.score is None else text.number(check.score)


def _class_of(check: Check) -> tuple[bool, bool, bool]:
    """What decides before the score does: a pass, having a score, and that score being no mere count."""
    has_score = check.score is not None
    return check.check == "pass", has_score, has_score and not check.is_counted
