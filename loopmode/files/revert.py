"""Undoes a turn in the files and in git, for `--keep-best`."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from loopmode.core.paths import Change, is_note
from loopmode.core.text import some
from loopmode.files.backup.catalog import stored_catalog
from loopmode.files.commits import Commits
from loopmode.files.elsewhere import revert_elsewhere
from loopmode.files.git import GitError
from loopmode.files.snapshots import EMPTY, ID_DIGITS
from loopmode.files.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class TurnFiles:
    """The snapshots around a turn that is to be undone."""

    iteration: int
    head: str | None  # The user's HEAD before the turn.
    before: str
    after: str
    checked: str
    present: str  # `after`, or the files as a formatter in the check left them.


def mark_turn_start(workspace: Workspace) -> None:
    """Note the time by the file system's clock, which is the one that dates the turn's files."""
    workspace.paths.turn_began.touch()


def revert(
    workspace: Workspace,
    commits: Commits | None,
    turn: TurnFiles,
    *,
    protected: Collection[str],
    notes: Collection[str] = (),
) -> list[str]:
    """Undo a turn and return the paths. The notes, and whatever has changed since, are spared. Safe to repeat."""
    snapshots, notice = workspace.snapshots, workspace.notice
    if not snapshots.can_show(turn.before, turn.after):
        notice("Nothing can be reverted: the snapshot from before the turn was lost.")
        return []
    overruled = snapshots.changed_paths(turn.after, turn.checked)
    paths = _own_paths(workspace, turn, protected, notes)
    changes = [change for change in snapshots.changes(turn.present, turn.before) if change.path in paths]
    applied = workspace.apply(changes, turn.before, spare=_only_copies(workspace, turn.before, changes))
    if applied.spared:
        notice(f"Not reverted, being changed since the turn or older than it: {some(applied.spared)}")
    if rewritten := sorted(snapshots.changed_paths(turn.after, turn.present).intersection(applied.done)):
        undo = f"loop restore {turn.present[:ID_DIGITS]}"
        notice(f"The check seems to rewrite {some(rewritten)}. For the files as it left them: {undo}")
    others = _revert_unstored(workspace, turn, spared=[*protected, *applied.spared], notes=notes)
    outside = revert_elsewhere(workspace, commits.git, turn.head) if commits else []
    if commits:
        undone = paths.difference(applied.spared) | overruled.intersection(protected) | set(outside)
        try:
            commits.undo(turn.head, undone, f"Revert iteration {turn.iteration}")
        except GitError as error:
            notice(f"The revert is in the files but in no commit: {error}")
    return sorted({*applied.done, *others, *outside})


def _revert_unstored(
    workspace: Workspace, turn: TurnFiles, spared: Collection[str], notes: Collection[str]
) -> list[str]:
    """Bring back the ignored files that the turn deleted, and the modes that it changed."""
    with stored_catalog(workspace.paths.backup_catalog) as catalog:
        moment = catalog.latest(tree=turn.before, iteration=turn.iteration - 1)
    if not moment:
        return []
    left = set(spared)
    result = workspace.apply_backup(turn.before, moment, lambda path: path not in left and not is_note(path, notes))
    result.tell_of_losses(workspace.notice)
    return result.done


def changes_to_undo(
    workspace: Workspace, turn: TurnFiles, *, protected: Collection[str], notes: Collection[str]
) -> list[Change]:
    """The changes that take a turn's files from `present` back to what they were, to be measured for a moment."""
    paths = _own_paths(workspace, turn, protected, notes)
    changes = [change for change in workspace.changes(turn.present, turn.before) if change.path in paths]
    deleted = [change.path for change in changes if change.new is None]
    spared = _only_copies(workspace, turn.before, changes) | workspace.capture.unseen_by(turn.before, deleted)
    return [change for change in changes if change.path not in spared]


def _own_paths(workspace: Workspace, turn: TurnFiles, protected: Collection[str], notes: Collection[str]) -> set[str]:
    """What the turn changed, but for notes, protected files, and what was changed again before the check."""
    changed = workspace.snapshots.changed_paths
    paths = changed(turn.before, turn.after).difference(changed(turn.after, turn.checked), protected)
    return {path for path in paths if not is_note(path, notes)}


def _only_copies(workspace: Workspace, before: str, changes: list[Change]) -> set[str]:
    """Files that predate the turn and are in no snapshot from before it: ignored ones that the agent renamed."""
    older: dict[str, str] = {}
    for change in changes:
        with suppress(OSError):
            began = workspace.paths.turn_began.stat().st_mtime_ns
            if change.old and (workspace.folder / change.path).lstat().st_mtime_ns < began:
                older[change.path] = change.old.split()[1]
    if not older:
        return set()
    held = {change.new.split()[1] for change in workspace.changes(EMPTY, before) if change.new}
    return {path for path, blob in older.items() if blob not in held}
