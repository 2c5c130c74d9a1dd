"""A work folder's files: take a snapshot, compare two, and bring one back."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from loopmode.core.paths import Change
from loopmode.core.settings import Settings
from loopmode.files import checkout
from loopmode.files.backup.catalog import Span, stored_catalog
from loopmode.files.backup.files import FileBackup
from loopmode.files.backup.restoring import BroughtBack, bring_back, reset_modes
from loopmode.files.backup.scan import status_of
from loopmode.files.capture import Capture
from loopmode.files.git import Repository
from loopmode.files.snapshots import Snapshots
from loopmode.process.spawn import never
from loopmode.store.layout import SitePaths


class Workspace:
    def __init__(
        self,
        paths: SitePaths,
        folder: Path,
        settings: Callable[[], Settings],
        *,
        notice: Callable[[str], None],
        ignored_files: Sequence[str] = (),
        progress: Callable[[int, int], None] | None = None,
        found_secrets: Callable[[list[str]], None] | None = None,
    ) -> None:
        self.paths, self.folder, self.notice = paths, folder.resolve(), notice
        self.snapshots = Snapshots(paths.store)
        self.repository = Repository.find(self.folder)
        self.capture = Capture(
            paths,
            self.folder,
            self.repository,
            ignored_files=ignored_files,
            notice=notice,
            progress=progress,
            found_secrets=found_secrets,
        )
        self._settings = settings

    def snapshot(self) -> str:
        self.paths.create()
        return self.capture.snapshot(self._settings().max_files)

    def open_backup(self, is_stopping: Callable[[], bool] = never) -> FileBackup:
        """The backup of the files that snapshots leave out. The caller closes it."""
        return FileBackup(self.paths, self.folder, self.capture, self.repository, self._settings, is_stopping)

    def changes(self, a: str, b: str) -> list[Change]:
        return self.snapshots.changes(a, b)

    def head(self) -> str | None:
        return self.repository.head() if self.repository else None

    def restore(self, present: str, target: str) -> checkout.Applied:
        """Bring back a snapshot. `present` is one that was just taken, and restoring that one undoes this."""
        return self.apply(self.changes(present, target), target)

    def apply(
        self, changes: Sequence[Change], target: str, spare: Collection[str] = (), moment: Span | None = None
    ) -> checkout.Applied:
        """Make changes that lead to the snapshot `target`, deleting no file that may have existed unseen by it.

        The files get their modes of a moment of the backup: by default, of the last one that had this snapshot.
        """
        deleted = [change.path for change in changes if change.new is None]
        spared = self.capture.unseen_by(target, deleted).union(spare)
        applied = checkout.apply(self.folder, self.snapshots, (it for it in changes if it.path not in spared))
        with stored_catalog(self.paths.backup_catalog) as catalog:
            if moment := moment or catalog.latest(tree=target):
                written = {change.path for change in changes if change.new}.intersection(applied.done)
                reset_modes(catalog, self.folder, moment.first, written)
        return checkout.Applied(applied.done, sorted([*applied.spared, *spared]))

    def apply_backup(
        self, target: str, span: Span, is_wanted: Callable[[str], bool], *, with_modes: bool = True
    ) -> BroughtBack:
        """Undo what no snapshot shows: bring back missing ignored files and empty folders, and reset modes."""
        with stored_catalog(self.paths.backup_catalog) as catalog:
            result = bring_back(self.paths, self.folder, (it for it in catalog.during(span) if is_wanted(it.path)))
            changed = {it.path for it in catalog.changed_after(span.first) if it.is_only_a_mode and is_wanted(it.path)}
            if with_modes:
                folders = {path for path in changed if (self.folder / path).is_dir()}
                files = {path for path in changed - folders if self.snapshots.entry(target, path)}
                result.done += reset_modes(catalog, self.folder, span.first, files, folders)
        return result

    def renamed_from_ignored(self, before: str, paths: Sequence[str]) -> list[str]:
        """The paths that are new names, since the snapshot `before`, of files that were ignored at the run's start."""
        if not paths:
            return []
        with stored_catalog(self.paths.backup_catalog) as catalog:
            start, moment = catalog.of_iteration(0), catalog.latest(tree=before)
            versions = catalog.changed_after(moment.last) if moment else []
        ended = {it.status for it in versions if start and it.since <= start.last and not it.is_only_a_mode}
        return [path for path in paths if ended and status_of(self.folder / path) in ended]
