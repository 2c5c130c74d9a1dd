"""Finds a run's snapshots by iteration, and goes back to one."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.records import Iteration, Notice, decode
from loopmode.core.settings import Settings
from loopmode.core.state import State
from loopmode.core.text import count, head, plain, some
from loopmode.system import config, journal
from loopmode.system.git import require_git
from loopmode.system.layout import Layout
from loopmode.system.snapshots import ID_DIGITS, Snapshots
from loopmode.system.workspace import Workspace
from loopmode.system.worktree import is_run_worktree


@dataclass(frozen=True)
class Target:
    tree: str
    label: str


def iteration(layout: Layout, name: str | None) -> Iteration:
    """By its number, `best`, or None for the last."""
    require_git()
    state = journal.read_state(layout)
    number = state.iteration if name is None else _number(state, name)
    if number == 0:
        raise UsageError("iteration 0 is the start, which has no diff." if name else "no iteration has finished yet.")
    record = _record(layout, state, number)
    _require(layout, record.before, record.after)
    return record


def target(layout: Layout, state: State, name: str) -> Target:
    """By an iteration's number, `best`, or a snapshot's id."""
    require_git()
    if re.fullmatch(rf"[0-9a-f]{{{ID_DIGITS},40}}", name):
        if tree := Snapshots(layout).find(name):
            return Target(tree, f"snapshot {name}")
        raise UsageError(f"there is no snapshot {name}. `loop log` shows the ids that `loop restore` printed.")
    if number := _number(state, name):
        return Target(_record(layout, state, number).after, f"iteration {number}")
    if state.baseline is None:
        raise UsageError("the run has not begun, so there is nothing to restore.")
    return Target(state.baseline.tree, "the start")


def restore(layout: Layout, target: Target, say: Callable[[str], None]) -> None:
    """The caller holds the folder."""
    with journal.Journal(layout) as log:

        def notice(message: str) -> None:
            log.append(Notice(message=plain(message)))
            say(plain(message))

        settings = Settings(max_files=config.load_settings(layout).max_files)
        workspace = Workspace(layout, _folder(layout, log.state), settings, litter=(), notice=notice)
        present = workspace.snapshot()
        if present == target.tree:
            say(f"The files are already those of {target.label}.")
            return
        _require(layout, present, target.tree)
        # Said first, so that it is known even if the restore is cut short.
        notice(f"Restoring {target.label}. To undo: loop restore {present[:ID_DIGITS]}")
        applied = workspace.restore(present, target.tree)
        notice(f"Restored {count(len(applied.done), 'file')}" + (f": {some(applied.done)}" if applied.done else "."))
        if applied.spared:
            notice(f"Left alone, being ignored or in no snapshot: {some(applied.spared)}")


def _folder(layout: Layout, state: State) -> Path:
    """A project may have been moved or copied since its run, so only a worktree is taken from the log."""
    logged = Path(state.start.folder) if state.start and state.start.folder else layout.project
    if not is_run_worktree(logged):
        return layout.project
    if not logged.is_dir():
        raise UsageError(f"the run's worktree {logged} is gone. `loop resume` makes it again.")
    return logged


def _number(state: State, name: str) -> int:
    if re.fullmatch(r"[0-9]{1,11}", name):
        return int(name)
    if name != "best":
        raise UsageError(f'"{head(name, 60)}" is not an iteration. Give its number, or `best`.')
    if state.best_iteration is None:
        raise UsageError("there is no best iteration, since the check has given no score. Give a number.")
    return state.best_iteration


def _record(layout: Layout, state: State, number: int) -> Iteration:
    for line in journal.lines(layout.log):
        entry = decode(line) if b'"iteration":%d,' % number in line else None
        if entry and isinstance(entry.record, Iteration) and entry.record.iteration == number:
            return entry.record
    raise UsageError(f"there is no iteration {number}. The run has had {count(state.iteration, 'iteration')}.")


def _require(layout: Layout, a: str, b: str) -> None:
    if not Snapshots(layout).can_show(a, b):
        raise UsageError("that snapshot was lost when .loop/ was deleted. Later iterations still have theirs.")
