"""`loop restore`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from loopmode.check.protection import Protection
from loopmode.core.errors import UsageError
from loopmode.core.paths import parents
from loopmode.core.state import State, died, last_tree
from loopmode.core.text import count, plain, some
from loopmode.files.backup import deleted_folder, refs
from loopmode.files.backup.catalog import UNFILED, Span, stored_catalog
from loopmode.files.backup.repository import Look
from loopmode.files.backup.restoring import BroughtBack, release_links
from loopmode.files.commits import note_restored
from loopmode.files.git import require_git
from loopmode.files.snapshots import EMPTY, ID_DIGITS
from loopmode.files.workspace import Workspace
from loopmode.files.worktree import work_folder
from loopmode.runner.rewind import rewind
from loopmode.runner.snapshot_names import Target, require_snapshots, target
from loopmode.runner.stopping import tidy_interrupted
from loopmode.secrets.sources import masker
from loopmode.store import config, log
from loopmode.store.layout import Layout
from loopmode.views import words

Say = Callable[[str], None]


@dataclass(frozen=True)
class Part:
    """The part of the files to restore. By default it is all of them."""

    paths: Sequence[str] = ()  # From the work folder. `.git` stands for branches, tags and stashes that a turn removed.
    only_ignored: bool = False

    @property
    def is_all(self) -> bool:
        return not (self.paths or self.only_ignored)

    def has(self, path: str) -> bool:
        return not self.paths or any(place in self.paths for place in (".", path, *parents(path)))


def restore_missing(layout: Layout, say: Say) -> None:
    """Bring back whatever the work folder has lost since the run last saw it, and change nothing that is there."""
    require_git()
    with log.exclusive(Layout(layout.project)):
        had_died = _tidy_if_died(layout, say)
        with _writing(layout, say) as (writer, notice):
            folder = work_folder(layout, writer.state).resolve()
            is_repaired = _put_back_repository(layout, writer.state, notice)
            git_dir = deleted_folder.repository_of(layout.site)
            if made := refs.bring_back_missing(layout.site, git_dir) if git_dir else []:
                notice(f"Brought back {some([ref.describe() for ref in made])}.")
            if paths := deleted_folder.put_back_missing(layout.site, folder, _last_seen(layout, writer.state), notice):
                notice(f"Brought back {count(len(paths), 'missing file')}: {some(paths)}")
            elif not (is_repaired or made or had_died):
                say("Nothing is missing. To go back, name an iteration, as in `loop restore 3` or `loop restore best`.")
            release_links(layout.site, folder)


def restore(layout: Layout, name: str, part: Part, say: Say) -> None:
    """Bring back the files of an iteration, of the best one, or of a snapshot that is named by its id."""
    with log.exclusive(Layout(layout.project)):
        wanted = target(layout, log.catch_up(layout).state, name)
        _tidy_if_died(layout, say)
        with _writing(layout, say) as (writer, notice):
            folder, settings = work_folder(layout, writer.state), config.load_settings(layout)
            if folder != layout.project and not folder.is_dir():
                raise UsageError(f"the run's worktree {folder} is gone. `loop resume` makes it again.")
            folder.mkdir(parents=True, exist_ok=True)
            _put_back_repository(layout, writer.state, notice)
            workspace = Workspace(layout.site, folder, lambda: settings, notice=notice)
            protection = Protection(workspace)  # Which has ignored files that are protected stored as well.
            done = _restore_files(layout, workspace, wanted, part)
            release_links(layout.site, workspace.folder)
            if not _restore_refs(workspace, wanted, part) and done is None:
                say(f"The files{'' if part.is_all else ' that you named'} are already those of {wanted.label}.")
            if protected := sorted(set(done or ()).intersection(protection.paths())):
                notice(f"That changed {some(protected)}, which is protected. A resumed run takes it for your edit.")
            if done and folder != layout.project:
                notice(f"The work is {words.where_the_work_is(str(folder), layout.archived)}")
            if wanted.iteration is not None and part.is_all and not layout.archived:
                rewind(layout, writer, wanted.iteration)


def _last_seen(layout: Layout, state: State) -> str:
    """The latest snapshot: the run's, or that of a restore since."""
    with stored_catalog(layout.site.backup_catalog) as catalog:
        latest = catalog.latest()
        return latest.tree if latest and latest == catalog.latest(iteration=UNFILED) else last_tree(state)


def _put_back_repository(layout: Layout, state: State, notice: Say) -> bool:
    """Says whether anything was put back."""
    return deleted_folder.review_repository(layout.site, Look("restore", state.iteration + 1), notice).is_repaired


def _tidy_if_died(layout: Layout, say: Say) -> bool:
    """Record the last turn of a runner that died, or the restore would be taken for that turn's work."""
    current = Layout(layout.project)
    state = log.catch_up(current).state
    if not died(state):
        return False
    messages: list[str] = []  # Logged last, since the log's last line dates the crash.
    if current.made_again.exists() or not current.project.is_dir():
        _put_back_repository(current, state, messages.append)
        folder = work_folder(current, state).resolve()
        if paths := deleted_folder.put_back_missing(current.site, folder, last_tree(state), messages.append):
            messages.append(f"Brought back {count(len(paths), 'missing file')}: {some(paths)}")
        current.create()
    tidy_interrupted(current)
    with _writing(current, say) as (_, notice):
        for message in messages:
            notice(message)
    return True


@contextmanager
def _writing(layout: Layout, say: Say) -> Iterator[tuple[log.Log, Say]]:
    """Gives the log, and a function that both logs a notice and says it."""
    mask = masker(layout)
    with log.Log(layout, mask) as writer:

        def notice(message: str) -> None:
            writer.notice(message)
            say(mask(plain(message)))

        yield writer, notice


def _restore_files(layout: Layout, workspace: Workspace, wanted: Target, part: Part) -> list[str] | None:
    """Returns the paths that were restored, or None if all were as wanted."""
    notice, span, present = workspace.notice, _span_of(layout, wanted), workspace.snapshot()
    require_snapshots(layout, present, wanted.tree)
    _require_known_paths(workspace, wanted, span, part)
    changes = [it for it in workspace.changes(present, wanted.tree) if part.has(it.path) and not part.only_ignored]
    with closing(workspace.open_backup()) as backup:
        backup.take(present, UNFILED)
        if changes:  # Said first, so that it is known even if the restore is cut short.
            backup.catalog.mark_undo_point(backup.moment)
            notice(f"Restoring {wanted.label}. To undo: loop restore {present[:ID_DIGITS]}")
            if workspace.repository and wanted.is_the_runs and part.is_all:
                note_restored(layout.site, wanted.tree)
        applied = workspace.apply(changes, wanted.tree, moment=span)
        others = BroughtBack()
        if span:
            others = workspace.apply_backup(wanted.tree, span, part.has, with_modes=not part.only_ignored)
        backup.take(workspace.snapshot(), UNFILED)
    done = sorted({*applied.done, *others.done})
    if changes or done:
        notice(f"Restored {count(len(done), 'file')}" + (f": {some(done)}" if done else "."))
    dropped = {
        it.path for it in changes if it.new and it.path in applied.spared and not workspace.snapshots.has(it.new)
    }
    if spared := [path for path in applied.spared if path not in dropped and path not in others.done]:
        notice(f"Left alone, being ignored or in no snapshot: {some(spared)}")
    others.lost += dropped
    others.tell_of_losses(notice)
    return done if changes or done or others.lost else None


def _require_known_paths(workspace: Workspace, wanted: Target, span: Span | None, part: Part) -> None:
    snapshots = workspace.snapshots
    for path in set(part.paths) - {".git"}:
        is_stored = snapshots.entry(wanted.tree, path) or snapshots.folder(wanted.tree, path) != EMPTY
        if not (is_stored or os.path.lexists(workspace.folder / path)):
            with stored_catalog(workspace.paths.backup_catalog) as catalog:
                if not (span and any(version.path == path for version in catalog.during(span))):
                    raise UsageError(f"there is no {path}, neither now nor in {wanted.label}. Check its spelling.")


def _span_of(layout: Layout, wanted: Target) -> Span | None:
    """The moments of the backup that go with a snapshot."""
    with stored_catalog(layout.site.backup_catalog) as catalog:
        return (wanted.number is not None and catalog.of_iteration(wanted.number)) or catalog.latest(tree=wanted.tree)


def _restore_refs(workspace: Workspace, wanted: Target, part: Part) -> bool:
    if not workspace.repository or wanted.number is None or part.only_ignored or not part.has(".git"):
        return False
    made = refs.bring_back_lost(workspace.paths, workspace.repository.common_dir, after=wanted.number)
    if made:
        workspace.notice(f"Brought back {some([ref.describe() for ref in made])}.")
    return bool(made)
