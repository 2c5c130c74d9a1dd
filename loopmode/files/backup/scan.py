"""Tells what has changed in a folder since the last look, from the files' sizes and times alone."""

import os
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from loopmode.core.paths import CLOCK_TICK_NS, parents


class Status(NamedTuple):
    """What is compared of a file. Of a folder, only the mode is."""

    mode: int
    size: int = 0
    modified_ns: int = 0
    inode: int = 0


def status_of(file: Path) -> Status | None:
    try:
        found = file.lstat()
    except OSError:
        return None
    return Status(found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino)


_Listing = dict[str, tuple[int, int, int, int]]  # Name -> its Status, as a plain tuple: there may be 100,000 of them.


@dataclass
class Look:
    """One look at a folder. The keys of `listings` are "" and "some/folder/"."""

    listings: dict[str, _Listing] = field(default_factory=dict)
    inner: dict[str, list[str]] = field(default_factory=dict)  # A folder -> the folders in it that are looked at.
    changed_at: dict[str, int] = field(default_factory=dict)  # Only of folders whose files are never edited.
    unread: set[str] = field(default_factory=set)  # Folders that exist, and of which nothing is known.
    too_many: list[str] = field(default_factory=list)  # Those of them that this look gave up on.

    def status(self, path: str) -> Status | None:
        folder, slash, name = path.rpartition("/")
        found = self.listings.get(folder + slash, {}).get(name)
        return Status(*found) if found else None

    def is_unknown(self, path: str) -> bool:
        return bool(self.unread) and any(f"{folder}/" in self.unread for folder in parents(path))


@dataclass
class Scanner:
    root: Path
    is_left_out: Callable[[str], bool]
    is_never_edited: Callable[[str], bool] = lambda folder: False  # Its files only come and go, as git's objects do.
    markers: tuple[str, ...] = ()  # A folder that holds one of these names is not looked at.
    limit: int | None = None  # On the number of names.
    reads_folder_modes: bool = True  # Without them, a folder's status need not be read.
    _given_up: set[str] = field(default_factory=set)

    def look(self, last: Look) -> Look:
        """List every folder, breadth first. Raises OSError if the root cannot be read."""
        look, folders, names, root = Look(), [""], 0, f"{self.root}/"
        for folder in folders:
            room = None if self.limit is None or not folder else self.limit - names
            try:
                listing = None if folder in self._given_up else self._list(root, folder, last, look, room)
            except OSError as error:
                if not folder:
                    raise
                if isinstance(error, FileNotFoundError | NotADirectoryError):
                    continue
                listing = None
            if listing is None or (folder and not listing.keys().isdisjoint(self.markers)):
                look.unread.add(folder)
                continue
            names += len(listing)
            if listing is (known := last.listings.get(folder)) or listing == known:
                look.listings[folder], look.inner[folder] = last.listings[folder], last.inner[folder]
            else:
                inner = (folder + name for name, status in listing.items() if stat.S_ISDIR(status[0]))
                look.listings[folder] = listing
                look.inner[folder] = [f"{path}/" for path in inner if not self.is_left_out(path)]
            folders += look.inner[folder]
        return look

    def changes(self, last: Look, look: Look) -> dict[str, Status | None]:
        """The paths that differ between two looks, each with its new status, or None if it is gone."""
        changed: dict[str, Status | None] = {}
        for folder in last.listings.keys() | look.listings.keys():
            old, new = last.listings.get(folder, {}), look.listings.get(folder, {})
            if old is not new and not look.is_unknown(f"{folder}."):
                changed |= {folder + name: Status(*status) for name, status in new.items() - old.items()}
                changed |= {folder + name: None for name in old.keys() - new.keys()}
        return {path: status for path, status in changed.items() if not self.is_left_out(path)}

    def _list(self, root: str, folder: str, last: Look, look: Look, room: int | None) -> _Listing | None:
        if self.is_never_edited(folder):
            changed_at = os.stat(root + folder).st_ctime_ns  # noqa: PTH116 (a Path would double the cost)
            if time.time_ns() - changed_at > CLOCK_TICK_NS:
                look.changed_at[folder] = changed_at
            if changed_at == last.changed_at.get(folder) and folder in last.listings:
                return last.listings[folder]
        listing = _read(root + folder, room, folder_modes=self.reads_folder_modes)
        if listing is None:
            self._given_up.add(folder)
            look.too_many.append(folder)
        return listing


def _read(folder: str, room: int | None, *, folder_modes: bool) -> _Listing | None:
    """A folder's listing, or None if it has more than `room` names."""
    listing: _Listing = {}
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # Then the system need not follow each whole path.
    try:
        with os.scandir(descriptor) as entries:
            for entry in entries:
                if room is not None and len(listing) >= room:
                    return None
                if not folder_modes and entry.is_dir(follow_symlinks=False):
                    listing[entry.name] = (stat.S_IFDIR, 0, 0, 0)
                    continue
                try:
                    found = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                if stat.S_ISDIR(mode := found.st_mode):
                    listing[entry.name] = (mode, 0, 0, 0)
                else:
                    listing[entry.name] = (mode, found.st_size, found.st_mtime_ns, found.st_ino)
    finally:
        os.close(descriptor)
    return listing
