"""Backs up what a work folder holds beyond its snapshots: ignored files, secrets, large files, and permissions.

Dependency folders and caches are left out, since a command makes them again. An unchanged folder costs one look at
each file's status, and no process.
"""

import itertools
import os
import posixpath
import shutil
import stat
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from loopmode.core.errors import Stopped
from loopmode.core.paths import is_cache, is_own, is_secret, matches
from loopmode.core.settings import Settings
from loopmode.files.backup.catalog import Catalog, Version
from loopmode.files.backup.copies import COPY, LINK, SHARED, Copies
from loopmode.files.backup.scan import Look, Scanner, Status
from loopmode.files.capture import Capture
from loopmode.files.git import Repository
from loopmode.files.retention import LARGE_BYTES
from loopmode.files.snapshots import Snapshots, locked
from loopmode.store.layout import SitePaths

SMALL_FILE_BYTES = 10_000_000  # A larger file is not copied again when it changes.
COPIES_SHARE = 8  # The copies of the files that are in place take at most an eighth of `store_mb`.
BLOCK_BYTES = 4096
USUAL_MODES = (stat.S_IFREG | 0o644, stat.S_IFREG | 0o755)
_KINDS = (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR)  # Pipes and sockets hold nothing.
DEPENDENCY_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")  # Environments of any name, and Cargo's `target`.


@dataclass
class Changed:
    """What one look found, for the operator to hear of."""

    vanished: list[Version] = field(default_factory=list)  # Not those that were moved.
    replaced: list[Version] = field(default_factory=list)  # Secrets that changed, and files that were emptied.
    overwritten: list[str] = field(default_factory=list)  # In place, so that the earlier content is lost.
    not_kept: list[str] = field(default_factory=list)
    too_many: list[str] = field(default_factory=list)  # Folders that were given up on.


class FileBackup:
    def __init__(
        self,
        paths: SitePaths,
        folder: Path,
        capture: Capture,
        repository: Repository | None,
        settings: Callable[[], Settings],
        is_stopping: Callable[[], bool],
    ) -> None:
        self._paths, self._folder, self._capture = paths, folder, capture
        self._settings, self._is_stopping = settings, is_stopping
        self._file, self._copies = paths.backup_catalog, Copies(paths.backup_copies)
        self._snapshots = Snapshots(paths.store)
        self._repository = repository.common_dir if repository else None
        self._scanner = Scanner(
            self._folder, self._is_left_out, markers=DEPENDENCY_MARKERS, limit=2 * settings().max_files
        )
        self._catalog: Catalog | None = None
        self._look = Look()
        self._current: dict[str, Version] = {}
        self.moment = 0  # The latest.
        self.added_bytes = 0  # Roughly what this has added to the store.

    @property
    def catalog(self) -> Catalog:
        if self._catalog is None or not self._file.exists():
            self.close()
            self._paths.create()
            self._copies.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._catalog, self._look = Catalog(self._file), Look()
            self._current = {version.path: version for version in self._catalog.current()}
        return self._catalog

    def close(self) -> None:
        if self._catalog:
            self._catalog.close()
        self._catalog = None

    def take(self, tree: str, iteration: int) -> Changed:
        """Bring the backup up to date, and record the moment. `tree` is a snapshot of the files as they are."""
        catalog = self.catalog
        with locked(self._paths.store):  # Or `loop prune` could delete a copy that is not listed yet.
            return self._take(catalog, tree, iteration)

    def _take(self, catalog: Catalog, tree: str, iteration: int) -> Changed:
        if not self._look.listings:
            self._link_again(catalog)
        look = self._scanner.look(self._look)
        changes = self._scanner.changes(self._look, look)
        if not self._look.listings:  # What an earlier runner saw may have gone since.
            changes |= {path: None for path in self._current.keys() - changes.keys() if not look.is_unknown(path)}
        wanted = self._wanted(tree, changes)
        ended = [self._current[path] for path in wanted if path in self._current]
        begun = self._keep([Version(path, status) for path, status in wanted.items() if status])
        self.moment = catalog.record(iteration, tree, ended, begun)
        self._look = look
        for version in ended:
            del self._current[version.path]
        self._current |= {version.path: replace(version, since=self.moment) for version in begun}
        self.added_bytes += sum(version.status.size for version in ended if not version.copy.endswith(COPY))
        return self._describe(ended, begun, changes, look)

    def _link_again(self, catalog: Catalog) -> None:
        """Make the links that the last runner released. A file that has changed since has lost its old content."""
        linked = (version for version in self._current.values() if version.copy.endswith(LINK))
        if lost := {it.copy for it in linked if not self._copies.link_again(it, self._folder / it.path)}:
            catalog.forget_copies(version for version in catalog.with_copies() if version.copy in lost)
            self._current = {version.path: version for version in catalog.current()}

    def can_keep_large_files(self) -> bool:
        """Whether the files that `take` last saw can be cloned or linked into the backup."""
        files = (
            self._folder / folder / name
            for folder, listing in self._look.listings.items()
            for name, status in listing.items()
            if stat.S_ISREG(status[0])
        )
        tried = list(itertools.islice(files, 3))  # One may be another user's, which cannot be linked.
        return not tried or any(map(self._copies.can_share, tried))

    def large_and_in_place(self) -> list[Version]:
        """The large files that share their disk space with the backup."""
        large = (it for it in self._current.values() if it.status.size >= LARGE_BYTES and it.copy.endswith(SHARED))
        return [version for version in large if os.path.lexists(self._folder / version.path)]

    def release_deleted(self, versions: list[Version]) -> list[str]:
        """Drop the backups of those that have been deleted, take them off the list, and return their paths."""
        deleted = [version for version in versions if not os.path.lexists(self._folder / version.path)]
        self._copies.remove([version.copy for version in deleted])
        for version in deleted:
            versions.remove(version)
        return [version.path for version in deleted]

    def held_for_deleted_files(self) -> dict[str, Path]:
        """Large files that are gone from the work folder, each with its backup."""
        large = (version for version in self.catalog.with_copies() if version.status.size >= LARGE_BYTES)
        held = {it.path: self._copies.folder / it.copy for it in large if not os.path.lexists(self._folder / it.path)}
        return {path: copy for path, copy in held.items() if copy.exists() and copy.stat().st_nlink == 1}

    def _is_left_out(self, path: str) -> bool:
        name = posixpath.basename(path)
        if name == ".git" and self._folder / path == self._repository:  # It has a backup of its own.
            return True
        return is_own(name) or is_cache(name) or matches(path, self._capture.litter)

    def _wanted(self, tree: str, changes: dict[str, Status | None]) -> dict[str, Status | None]:
        """What the catalog should now say of each changed path, where that is not what it says."""
        if not changes:
            return {}
        names_in = cache(partial(self._snapshots.file_names, tree))
        outputs, outdated = self._capture.outputs(), self._capture.outdated()
        wanted: dict[str, Status | None] = {}
        for path, status in changes.items():
            folder, name = posixpath.split(path)
            if status is None or path in outputs or stat.S_IFMT(status.mode) not in _KINDS:
                status = None
            elif not stat.S_ISDIR(status.mode) and name in names_in(folder) and path not in outdated:
                status = None if status.mode in USUAL_MODES or stat.S_ISLNK(status.mode) else Status(status.mode)
            if status != (self._current[path].status if path in self._current else None):
                wanted[path] = status
        return wanted

    def _keep(self, versions: list[Version]) -> list[Version]:
        """Keep the contents of new versions. Secrets and the smallest files have the first claim to real copies."""
        kept = [version for version in versions if version.is_only_a_mode]
        files = [version for version in versions if not version.is_only_a_mode]
        room = self._room_for_copies({version.path for version in files}) if files else 0
        for version in sorted(files, key=lambda version: (not is_secret(version.path), version.status.size)):
            if len(kept) % 1000 == 999 and self._is_stopping():
                raise Stopped
            size = _on_disk(version)
            may_copy = size <= room and (version.status.size <= SMALL_FILE_BYTES or version.path not in self._current)
            name = self._copies.keep(self._folder / version.path, version.status, may_copy=may_copy)
            if name.endswith(COPY):
                room -= size
                self.added_bytes += size
            kept.append(replace(version, copy=name))
        return kept

    def _room_for_copies(self, replaced: set[str]) -> float:
        copies = (it for it in self._current.values() if it.copy.endswith(COPY) and it.path not in replaced)
        allowed = self._settings().store_mb * 1e6 / COPIES_SHARE - sum(map(_on_disk, copies))
        return min(allowed, shutil.disk_usage(self._copies.folder).free / 4)

    def _describe(
        self, ended: list[Version], begun: list[Version], changes: dict[str, Status | None], look: Look
    ) -> Changed:
        files = [version for version in ended if not version.is_only_a_mode]
        arrived = set(changes.values()) if files else set()
        return Changed(
            vanished=[it for it in files if look.status(it.path) is None and it.status not in arrived],
            replaced=[it for it in files if it.copy and _is_replaced(it, look.status(it.path))],
            overwritten=[version.path for version in files if self._copies.is_overwritten(version)],
            not_kept=[version.path for version in begun if not (version.copy or version.is_only_a_mode)],
            too_many=look.too_many,
        )


def _is_replaced(old: Version, new: Status | None) -> bool:
    """Whether a change looks like an accident. Other ignored files change all the time."""
    if new is None or (new.size, new.modified_ns) == (old.status.size, old.status.modified_ns):
        return False
    return is_secret(old.path) or new.size == 0 < old.status.size


def _on_disk(version: Version) -> int:
    return -(-version.status.size // BLOCK_BYTES) * BLOCK_BYTES
