"""Brings back backed-up files and old permissions. No file that exists is ever overwritten."""

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.core.errors import DISK_FULL
from loopmode.core.paths import parents
from loopmode.core.text import some
from loopmode.files.backup.catalog import Catalog, Version, stored_catalog
from loopmode.files.backup.copies import LINK, Copies
from loopmode.files.checkout import is_beyond_link
from loopmode.store.layout import SitePaths

_DATABASE_JOURNALS = ("-wal", "-shm", "-journal")


@dataclass
class BroughtBack:
    done: list[str] = field(default_factory=list)
    overwritten: list[str] = field(default_factory=list)  # Those of them that have a later content than was asked for.
    lost: list[str] = field(default_factory=list)

    def tell_of_losses(self, notice: Callable[[str], None]) -> None:
        if self.lost:
            notice(f"Not brought back, since no copy is stored: {some(sorted(self.lost))}")
        if self.overwritten:
            notice(f"Back only with their last content, having been overwritten in place: {some(self.overwritten)}")


def bring_back(paths: SitePaths, folder: Path, versions: Iterable[Version]) -> BroughtBack:
    """Make the files and folders that are missing."""
    copies, result = Copies(paths.backup_copies), BroughtBack()
    wanted = (version for version in versions if version.is_folder or not version.is_only_a_mode)
    missing = sorted((it for it in wanted if is_missing(folder, it.path)), key=lambda version: version.path)
    for version in missing:
        is_made = _make(copies, folder, version)
        if not version.is_folder:
            (result.done if is_made else result.lost).append(version.path)
            if is_made and copies.is_overwritten(version):
                result.overwritten.append(version.path)
    for version in reversed(missing):  # Last, since a folder may be read-only.
        if version.is_folder:
            _set_mode(folder, version.path, version.status.mode)
    return result


def release_links(paths: SitePaths, folder: Path) -> None:
    """Drop the backup's links to files that are in place, since gzip and the like refuse a file with two names."""
    copies = Copies(paths.backup_copies)
    with suppress(OSError), stored_catalog(paths.backup_catalog) as catalog:
        for version in catalog.current_with(LINK):
            copies.release(version, folder / version.path)


def is_missing(folder: Path, path: str) -> bool:
    """Whether a path is gone, and is no part of something that lives on and that an old piece would corrupt.

    Those are a nested repository, and a database with its journals.
    """
    wholes = [parent for parent in parents(path) if parent.rpartition("/")[2] == ".git"]
    wholes += [path.removesuffix(ending) for ending in _DATABASE_JOURNALS if path.endswith(ending)]
    return not any(os.path.lexists(f"{folder}/{place}") for place in (path, *wholes))


def reset_modes(
    catalog: Catalog, folder: Path, moment: int, files: Iterable[str], folders: Iterable[str] = ()
) -> list[str]:
    """Give a snapshot's files, their folders and other `folders` their modes at a moment. Returns what changed."""
    files = set(files)
    changed = []
    for path in sorted(files.union(folders, *map(parents, files)), reverse=True):
        version = catalog.at(moment, path)
        if (version or path in files) and _set_mode(folder, path, version.status.mode if version else None):
            changed.append(path)
    return changed


def _make(copies: Copies, folder: Path, version: Version) -> bool:
    place = folder / version.path
    if is_beyond_link(folder, version.path) or not (version.is_folder or version.copy):
        return False
    try:
        (place if version.is_folder else place.parent).mkdir(parents=True, exist_ok=True)
        return version.is_folder or copies.bring_back(version, place)
    except OSError as error:
        if error.errno in DISK_FULL:
            raise
        return False


def _set_mode(folder: Path, path: str, mode: int | None) -> bool:
    """None is a file's usual mode."""
    with suppress(OSError):
        present = (folder / path).lstat().st_mode
        wanted = mode or stat.S_IFREG | (0o755 if present & stat.S_IXUSR else 0o644)
        is_same_kind = stat.S_IFMT(present) == stat.S_IFMT(wanted) and not stat.S_ISLNK(present)
        if present != wanted and is_same_kind and not is_beyond_link(folder, path):
            (folder / path).chmod(stat.S_IMODE(wanted))
            return True
    return False
