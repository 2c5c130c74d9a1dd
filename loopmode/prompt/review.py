"""What a reviewer is given: why there is a review, and the run's whole diff with the doubtful files first."""

from collections.abc import Callable
from pathlib import Path

from loopmode.core import completion
from loopmode.core.completion import Requirements
from loopmode.core.errors import UsageError
from loopmode.core.goal import states_criteria
from loopmode.core.paths import is_note
from loopmode.core.settings import Settings
from loopmode.core.state import State
from loopmode.files.snapshots import Snapshots
from loopmode.plan.task_list import stored_tasks
from loopmode.plan.tasks import TICKED_BEFORE
from loopmode.prompt import goal_file
from loopmode.specs import feedback, specs
from loopmode.store.documents import write_atomically
from loopmode.store.layout import Layout

DIFF_BYTES = 5_000_000  # For each of the two parts of the diff's file.
PATHS_AT_ONCE = 1000


def requirements_of(layout: Layout, state: State, goal_path: Path) -> Requirements:
    """What the goal asks for besides the check. A goal file that cannot be read may hold criteria."""
    try:
        content = "" if goal_file.is_stale(layout, state.goal, goal_path) else goal_file.read_limited(goal_path)
        has_criteria = states_criteria(content) or states_criteria(state.goal.goal if state.goal else "")
    except UsageError:
        has_criteria = True
    return Requirements(
        has_criteria=has_criteria,
        open_musts=bool(specs.open_musts(layout)),
        open_feedback=bool(feedback.open_items(layout)),
        tasks=state.tasks,
    )


def review_values(
    layout: Layout, folder: Path, state: State, settings: Settings, mask: Callable[[str], str]
) -> dict[str, object]:
    """The variables of `verify.md`. The whole diff is written to a file too, since the prompt holds only its start."""
    doubtful = list(dict.fromkeys((*state.edited_tests, *state.doubtful)))
    doubtful_diff, other_diff = map(mask, _diffs(layout, state, settings, doubtful))
    write_atomically(layout.review_diff, (doubtful_diff + other_diff).encode(errors="replace"), durable=False)
    asked = requirements_of(layout, state, folder / settings.file)
    return {
        "doubts": list(completion.doubts(state, settings, state.check, asked)),
        "doubtful": doubtful,
        # These two are for users' own versions of the prompt.
        "edited_tests": state.edited_tests,
        "tests_diff": doubtful_diff,
        "diff": doubtful_diff + other_diff,
        "whole_diff": layout.review_diff,
        "ticked_before": [f"{task.id} {task.text}" for task in stored_tasks(layout) if task.evidence == TICKED_BEFORE],
        "musts": specs.open_musts(layout),
        "feedback": feedback.open_items(layout),
    }


def _diffs(layout: Layout, state: State, settings: Settings, doubtful: list[str]) -> tuple[str, str]:
    """The run's changes to the doubtful files, and those to all others but the notes."""
    if state.baseline is None:
        return "", ""
    snapshots, start = Snapshots(layout.site.store), state.baseline.tree
    changed = [change.path for change in snapshots.changes(start, state.tree)]
    others = [path for path in changed if path not in doubtful and not is_note(path, settings.notes)]

    def diff(paths: list[str]) -> str:
        text = ""
        while paths and len(text) < DIFF_BYTES:
            text += snapshots.diff(start, state.tree, paths[:PATHS_AT_ONCE], DIFF_BYTES)
            paths = paths[PATHS_AT_ONCE:]
        return text

    return "".join(map(diff, _tests_first(doubtful, changed, state))), diff(others)


def _tests_first(doubtful: list[str], changed: list[str], state: State) -> tuple[list[str], list[str]]:
    shown = [path for path in changed if path in doubtful]
    return [path for path in shown if path in state.edited_tests], [
        path for path in shown if path not in state.edited_tests
    ]
