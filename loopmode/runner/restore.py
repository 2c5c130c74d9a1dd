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
from loopmode.files.git import require_git
from loopmode.files.merge_advice import how_to_merge
from loopmode.files.snapshots import ID_DIGITS, Snapshots
from loopmode.files.workspace import Workspace
from loopmode.files.worktree import is_run_worktree
from loopmode.secrets.sources import masker
from loopmode.store import config, log
from loopmode.store.layout import Layout


@dataclass(frozen=True)
class Target:
    tree: str
    label: str
    is_the_runs: bool = True  # A snapshot that is named by its id may hold the user's own edits.


def iteration(layout: Layout, name: str | None) -> Iteration:
    """By its number, `best`, or None for the last."""
    require_git()
    state = log.read_state(layout)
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
        return _by_id(layout, state, name)
    number = _number(state, name)
    if name == "best" and state.best_tree:
        return Target(state.best_tree, f"the best, iteration {number}")
    if number:
        return Target(_record(layout, state, number).after, f"iteration {number}")
    if state.baseline is None:
        raise UsageError("the run has not begun, so there is nothing to restore.")
    return Target(state.baseline.tree, "the start")


def restore(layout: Layout, target: Target, say: Callable[[str], None]) -> None:
    """The caller holds the folder."""
    mask = masker(layout)
    with log.Log(layout) as writer:

        def notice(message: str) -> None:
            writer.append(Notice(message=mask(plain(message))))
            say(mask(plain(message)))

        settings = Settings(max_files=config.load_settings(layout).max_files)
        folder = _folder(layout, writer.state)
        if not folder.is_dir():
            raise UsageError(f"the run's worktree {folder} is gone. `loop resume` makes it again.")
        workspace = Workspace(layout, folder, settings, ignored_files=(), notice=notice)
        present = workspace.snapshot()
        if present == target.tree:
            say(f"The files are already those of {target.label}.")
            return
        _require(layout, present, target.tree)
        # Said first, so that it is known even if the restore is cut short.
        notice(f"Restoring {target.label}. To undo: loop restore {present[:ID_DIGITS]}")
        applied = workspace.restore(present, target.tree, is_the_runs=target.is_the_runs)
        notice(f"Restored {count(len(applied.done), 'file')}" + (f": {some(applied.done)}" if applied.done else "."))
        if applied.spared:
            notice(f"Left alone, being ignored or in no snapshot: {some(applied.spared)}")
        if protected := sorted(set(applied.done).intersection(workspace.protected())):
            notice(f"That changed {some(protected)}, which is protected. A resumed run takes this version for yours.")
        if folder != layout.project:
            notice(how_to_merge(layout, folder, workspace.snapshot()))


def _by_id(layout: Layout, state: State, name: str) -> Target:
    """All runs share the store, but a snapshot belongs in the folder where it was taken."""
    tree, start = Snapshots(layout.site.store).find(name), name[:ID_DIGITS].encode()
    runs = (layout, Layout(layout.project), *reversed(layout.archived_runs()))
    owner = next((run for run in runs if any(start in line for line in log.lines(run.log))), None)
    if not (tree and owner):
        raise UsageError(f"there is no snapshot {name}. `loop log` shows the ids that `loop restore` printed.")
    if (folder := _folder(owner, log.catch_up(owner).state)) != _folder(layout, state):
        fix = f"Add `--run {owner.archived}`" if owner.archived else "Leave out --run"
        raise UsageError(f"snapshot {name} is of {folder}, where another run worked. {fix} to restore it there.")
    return Target(tree, f"snapshot {name}", is_the_runs=False)


def _folder(layout: Layout, state: State) -> Path:
    """A project may have been moved or copied since its run, so only a worktree is taken from the log."""
    logged = Path(state.start.folder) if state.start and state.start.folder else layout.project
    return logged if is_run_worktree(logged) else layout.project


def _number(state: State, name: str) -> int:
    if re.fullmatch(r"[0-9]{1,11}", name):
        return int(name)
    if name != "best":
        raise UsageError(f'"{head(name, 60)}" is not an iteration. Give its number, or `best`.')
    if state.best_iteration is None:
        raise UsageError("there is no best iteration, since the check has given no score. Give a number.")
    return state.best_iteration


def _record(layout: Layout, state: State, number: int) -> Iteration:
    for line in log.lines(layout.log):
        entry = decode(line) if b'"iteration":%d,' % number in line else None
        if entry and isinstance(entry.record, Iteration) and entry.record.iteration == number:
            return entry.record
    raise UsageError(f"there is no iteration {number}. The run has had {count(state.iteration, 'iteration')}.")


def _require(layout: Layout, a: str, b: str) -> None:
    if not Snapshots(layout.site.store).can_show(a, b):
        raise UsageError("that snapshot was lost when .loop/ was deleted. Later iterations still have theirs.")
