"""A work folder's files: take a snapshot, compare two, and bring one back."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from loopmode.core.paths import Change
from loopmode.core.settings import Settings
from loopmode.files import checkout
from loopmode.files.capture import Capture
from loopmode.files.git import Repository
from loopmode.files.snapshots import Snapshots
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
        if self.repository:
            self.repository.hide_loop_folder()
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

    def changes(self, a: str, b: str) -> list[Change]:
        return self.snapshots.changes(a, b)

    def head(self) -> str | None:
        return self.repository.head() if self.repository else None

    def restore(self, present: str, target: str) -> checkout.Applied:
        """Bring back a snapshot. `present` is one that was just taken, and restoring that one undoes this."""
        return self.apply(self.changes(present, target), target)

    def apply(self, changes: Sequence[Change], target: str, spare: Collection[str] = ()) -> checkout.Applied:
        """Make changes that lead to the snapshot `target`, deleting no file that may have existed unseen by it."""
        deleted = [change.path for change in changes if change.new is None]
        spared = self.capture.unseen_by(target, deleted).union(spare)
        applied = checkout.apply(self.folder, self.snapshots, (it for it in changes if it.path not in spared))
        return checkout.Applied(applied.done, sorted([*applied.spared, *spared]))
