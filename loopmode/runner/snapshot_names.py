"""Finds a run's snapshots by the names that `loop diff` and `loop restore` take."""

import re
from dataclasses import dataclass

from loopmode.core.errors import UsageError
from loopmode.core.records import Iteration
from loopmode.core.state import State
from loopmode.core.text import count, head
from loopmode.files.git import require_git
from loopmode.files.snapshots import ID_DIGITS, Snapshots
from loopmode.files.worktree import work_folder
from loopmode.store import log
from loopmode.store.layout import Layout


@dataclass(frozen=True)
class Target:
    tree: str
    label: str
    iteration: int | None = None  # If it was named by its number.
    number: int | None = None  # Of the iteration, however it was named.
    is_the_runs: bool = True  # A snapshot that is named by its id may hold the user's own edits.


def iteration(layout: Layout, name: str | None) -> Iteration:
    """The iteration that a number or `best` names. None names the last."""
    require_git()
    state = log.read_state(layout)
    number = state.iteration if name is None else _number(state, name)
    if number == 0:
        raise UsageError("iteration 0 is the start, which has no diff." if name else "no iteration has finished yet.")
    record = _record(layout, state, number)
    require_snapshots(layout, record.before, record.after)
    return record


def left_by(layout: Layout, name: str | None) -> str:
    """The snapshot once an iteration was kept or reverted. 0 is the start, and None names the last."""
    state = log.read_state(layout)
    number = state.iteration if name is None else _number(state, name)
    if number:
        return _record(layout, state, number).tree
    if state.baseline is None:
        raise UsageError("the run has not begun, so there is nothing to compare.")
    return state.baseline.tree


def target(layout: Layout, state: State, name: str) -> Target:
    """The snapshot that an iteration's number, `best` or an id names."""
    require_git()
    if re.fullmatch(rf"[0-9a-f]{{{ID_DIGITS},40}}", name):
        return _by_id(layout, state, name)
    number = _number(state, name)
    if name == "best" and state.best_tree:
        return Target(state.best_tree, f"the best, iteration {number}", number=number)
    if number:
        return Target(_record(layout, state, number).after, f"iteration {number}", number, number)
    if state.baseline is None:
        raise UsageError("the run has not begun, so there is nothing to restore.")
    return Target(state.baseline.tree, "the start", 0, 0)


def _by_id(layout: Layout, state: State, name: str) -> Target:
    """The snapshot with this id, if it is of this run's folder. All runs share the store."""
    tree, start = Snapshots(layout.site.store).find(name), name[:ID_DIGITS].encode()
    runs = (layout, Layout(layout.project), *reversed(layout.archived_runs()))
    owner = next((run for run in runs if any(start in line for line in log.lines(run.log))), None)
    if not (tree and owner):
        raise UsageError(f"there is no snapshot {name}. `loop log` shows the ids that `loop restore` printed.")
    if (folder := work_folder(owner, log.catch_up(owner).state)) != work_folder(layout, state):
        fix = f"Add `--run {owner.archived}`" if owner.archived else "Leave out --run"
        raise UsageError(f"snapshot {name} is of {folder}, where another run worked. {fix} to restore it there.")
    return Target(tree, f"snapshot {name}", is_the_runs=False)


def _number(state: State, name: str) -> int:
    if re.fullmatch(r"[0-9]{1,11}", name):
        return int(name)
    if name != "best":
        raise UsageError(f'"{head(name, 60)}" is not an iteration. Give its number, or `best`.')
    if state.best_iteration is None:
        raise UsageError("there is no best iteration, since the check has given no score. Give a number.")
    return state.best_iteration


def _record(layout: Layout, state: State, number: int) -> Iteration:
    if record := log.find_iteration(layout.log, number):
        return record
    raise UsageError(f"there is no iteration {number}. The run has had {count(state.iteration, 'iteration')}.")


def require_snapshots(layout: Layout, a: str, b: str) -> None:
    if not all(map(Snapshots(layout.site.store).has, (a, b))):
        raise UsageError("that snapshot was lost when the run's data was deleted. Later iterations still have theirs.")
