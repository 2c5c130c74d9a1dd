"""The contents of backed-up files. All runs of a project share them, so a new run copies nothing again."""

import hashlib
import os
import stat
from collections.abc import Collection
from contextlib import nullcontext, suppress
from pathlib import Path

from loopmode.files.backup.catalog import Version
from loopmode.files.backup.copying import Copier
from loopmode.files.backup.scan import Status, status_of

CLONE, COPY, LINK = ".clone", ".copy", ".link"  # How a name ends.
SHARED = (CLONE, LINK)  # These take no space of their own while the file is in place.


class Copies:
    def __init__(self, folder: Path) -> None:
        self.folder, self._copier = folder, Copier()

    def keep(self, file: Path, status: Status, *, may_copy: bool) -> str:
        """Keep a file's content in the best way that is open, and return its name here, or "" if there is none."""
        name = hashlib.sha256(os.fsencode(f"{file.name} {status}")).hexdigest()[:32]
        for ending in (CLONE, COPY):
            if os.path.lexists(f"{self.folder}/{name}{ending}"):
                return name + ending
        if stat.S_ISLNK(status.mode):
            return name + COPY if self._copier.copy(file, self.folder / (name + COPY)) else ""
        if self._copier.clone(file, self.folder / (name + CLONE)):
            return name + CLONE
        if may_copy and self._copier.copy(file, self.folder / (name + COPY)):
            return name + COPY
        # A file that is written in place gets one link, however often it changes.
        for link in (self.folder / f"{status.inode}{LINK}", self.folder / (name + LINK)):
            if link.exists() and link.stat().st_ino == status.inode:
                return link.name
            if not link.exists():
                return link.name if self._copier.link(file, link) else ""
        return ""

    def can_share(self, file: Path) -> bool:
        return self._copier.can_share(file, self.folder)

    def is_overwritten(self, version: Version) -> bool:
        """Whether a version was only linked, and the file has been written into since."""
        link = self.folder / version.copy
        if not (version.copy.endswith(LINK) and link.exists()):
            return False
        found = link.stat()
        return (found.st_size, found.st_mtime_ns) != (version.status.size, version.status.modified_ns)

    def bring_back(self, version: Version, file: Path) -> bool:
        """Make a file again. One that was linked is linked back, which takes neither time nor space."""
        source = self.folder / version.copy
        if source.is_symlink():
            return self._copier.copy(source, file)
        is_free_link = version.copy.endswith(LINK) and source.exists() and source.stat().st_nlink == 1
        ways = [self._copier.link] if is_free_link else []
        if not any(make(source, file) for make in (*ways, self._copier.clone, self._copier.copy)):
            return False
        file.chmod(stat.S_IMODE(version.status.mode))
        return True

    def release(self, version: Version, file: Path) -> None:
        """Drop the link to a file that is still in place."""
        if version.copy.endswith(LINK):
            with suppress(OSError):
                if (self.folder / version.copy).samefile(file):
                    (self.folder / version.copy).unlink()

    def link_again(self, version: Version, file: Path) -> bool:
        """Make a link that was released, if the file is still the same. Says whether the link is there."""
        link = self.folder / version.copy
        return os.path.lexists(link) or (status_of(file) == version.status and self._copier.link(file, link))

    def sizes(self, current: Collection[str]) -> dict[str, int]:
        """The disk space that deleting each would free. `current` are the names of files that are still in place."""
        with os.scandir(self.folder) if self.folder.is_dir() else nullcontext(()) as entries:
            found = {entry.name: entry.stat(follow_symlinks=False) for entry in entries}
        return {
            name: 0 if status.st_nlink > 1 or (name.endswith(CLONE) and name in current) else _on_disk(status)
            for name, status in found.items()
        }

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)


def _on_disk(status: os.stat_result) -> int:
    """An empty file takes an inode, and a row of the catalog."""
    return max(1, status.st_blocks) * 512
