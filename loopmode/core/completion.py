"""When a run is complete, and when a review has to confirm that first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from loopmode.core import ranking, text
from loopmode.core.records import Check, Role, TaskList
from loopmode.core.settings import Settings
from loopmode.core.state import State


@dataclass(frozen=True, kw_only=True)
class Requirements:
    """What the goal asks for besides the check."""

    has_criteria: bool = False  # `Done when:`, or a list of tasks.
    open_musts: bool = False
    open_feedback: bool = False
    queued_rows: bool = False
    tasks: TaskList = field(default_factory=TaskList)


def verdict(
    state: State, settings: Settings, check: Check, role: Role, asked: Requirements, *, claimed: bool, doubtful: bool
) -> Literal["done", "verify"] | None:
    """Whether a kept iteration completes the run, calls for a review, or does neither.

    `claimed` is the agent's LOOP_DONE, and `doubtful` whether this iteration changed a file that needs a review.
    """
    if not ranking.reaches_the_goal(check, state, settings) or asked.queued_rows or asked.tasks.has_open:
        return None
    if not settings.has_end:  # An endless run has a review only for a list of tasks.
        is_due = asked.tasks.is_finished and role != "verify" and state.tasks_review != "confirmed"
        return "verify" if is_due and settings.review != "never" else None
    if role == "verify":
        if not claimed or asked.open_musts:
            return None
        follows_a_review = bool(state.recent and state.recent[-1].review)
        return "verify" if doubtful and not follows_a_review else "done"  # A reviewer's own edit to a test is reviewed.
    if ranking.was_met_at_the_baseline(check, state, settings) and not (claimed or asked.tasks.is_finished):
        return None  # The check proves nothing, so it is for the agent to say when the work is ready.
    if settings.review == "never":
        return None if asked.open_musts else "done"
    in_doubt = doubtful or state.doubtful or state.edited_tests or any(doubts(state, settings, check, asked))
    return "verify" if in_doubt or settings.review == "always" else "done"


def has_finished_tasks(state: State, settings: Settings) -> bool:
    """Whether there are tasks, all of them are closed, and the check agrees."""
    is_checked = state.baseline is not None
    return state.tasks.is_finished and is_checked and ranking.reaches_the_goal(state.check, state, settings)


def may_review(state: State, settings: Settings) -> bool:
    return settings.review != "never" and (state.tasks.is_finished if state.tasks.total else settings.has_end)


def doubts(state: State, settings: Settings, check: Check, asked: Requirements) -> Iterator[str]:
    """Why a result that meets the goal does not speak for itself, apart from the files that were changed."""
    if ranking.was_met_at_the_baseline(check, state, settings):
        yield "The check passed before any work was done." if settings.check else "There is no check."
    if check.check == "fail" and (settings.minimize or check.is_counted):
        yield "The score has reached the target, but the check fails."
    if asked.tasks.total:
        yield "A tick on a task is only a claim."
    elif asked.has_criteria:
        yield "The goal has criteria of its own."
    if asked.open_musts or asked.open_feedback:
        yield "A spec or some feedback is still open."
    if state.last_review is not None:
        yield "An earlier review did not confirm the work."
    total, skipped = (check.counts.total, check.counts.skipped) if check.counts else (0, 0)
    if total < state.most_tests:
        yield f"The check once counted {text.count(state.most_tests, 'test')}, and now counts {total}."
    if state.first_skipped is not None and skipped > state.first_skipped:
        yield f"Skipped tests went from {state.first_skipped} to {skipped}."
