"""A second git folder, kept the same as the user's. git never edits an object, so those are links and take no space."""

import filecmp
import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from loopmode.core.paths import is_own
from loopmode.files.backup.copying import Copier
from loopmode.files.backup.scan import Look, Scanner, Status
from loopmode.files.git import Repository
from loopmode.store.documents import Document
from loopmode.store.layout import SitePaths

COPIED_BYTES = 1_000_000  # A larger file, such as a big index, is linked where possible.
_OBJECT = re.compile(r"(?:^|/)objects/(?:[0-9a-f]{2}/|pack/pack-)")
_OBJECT_FOLDER = re.compile(r"objects/[0-9a-f]{2}/$")
_PASSING = re.compile(r"\.(?:lock|pid)$|(?:^|/)objects/.*tmp[_-]")  # Of a git that is still at work.


@dataclass(frozen=True)
class _Original:
    git_dir: str = ""  # Relative to the project if it is in or above it, since a project may be moved or copied.
    seen_at: str = ""  # Its full path.


def is_object(path: str) -> bool:
    return bool(_OBJECT.search(path))


def original_of(paths: SitePaths) -> Path | None:
    """The git folder of which there is a mirror."""
    recorded, project = Document(paths.mirrored, _Original).read(), _project(paths)
    if not (recorded.git_dir and (paths.mirror / "HEAD").exists()):
        return None
    if Path(recorded.git_dir).is_absolute() and project.is_dir() and (repository := Repository.find(project)):
        return repository.common_dir  # A `.git` file names it, and knows best where it is now.
    git_dir = Path(os.path.normpath(project / recorded.git_dir))
    has_moved_out = recorded.git_dir.startswith("../") and str(git_dir) != recorded.seen_at
    return None if has_moved_out else git_dir


def _project(paths: SitePaths) -> Path:
    return paths.loop_dir.parent.resolve()


class Mirror:
    def __init__(self, paths: SitePaths, original: Path) -> None:
        self.original, self.copy = original, paths.mirror
        self._paths, self._copier = paths, Copier()
        # The run's own data may lie in the git folder.
        self._own = paths.shared.relative_to(original).parts[0] if original in paths.shared.parents else ""
        self._scanner = self._scanner_of(original)
        self._mirrored: Look | None = None
        self._seen = Look()
        self._has_recorded = False
        self.added_bytes = 0

    @property
    def exists(self) -> bool:
        return (self.copy / "HEAD").exists()

    def differences(self) -> dict[str, Status | None]:
        """What is different in the original, by path. None stands for a file that only the mirror has."""
        if self._mirrored is None or not self.exists:
            self._mirrored = self._scanner_of(self.copy).look(Look()) if self.copy.is_dir() else Look()
            self._mirrored.changed_at.clear()
        mirrored = self._mirrored
        self._seen = self._scanner.look(mirrored) if self.original.is_dir() else Look()
        changes = self._scanner.changes(mirrored, self._seen)
        return {path: new for path, new in changes.items() if not _is_same(mirrored.status(path), new)}

    def had(self, path: str) -> bool:
        return self._mirrored is not None and self._mirrored.status(path) is not None

    def places(self) -> list[str]:
        """The git folders in the mirror, outer ones first: "", and those of submodules and worktrees."""
        listings = self._mirrored.listings if self._mirrored else {}
        inner = (folder for folder in listings if folder.startswith(("modules/", "worktrees/")))
        with_head = (folder for folder in inner if "HEAD" in listings[folder])
        return ["", *sorted(folder for folder in with_head if listings[folder].keys() & {"objects", "commondir"})]

    def differs(self, path: str) -> bool:
        """Whether a file differs in its content or its kind, and not only in its time."""
        old, new = self.copy / path, self.original / path
        if not (os.path.lexists(old) and os.path.lexists(new)):
            return not (old.is_dir() or (new.is_dir() and not new.is_symlink()))
        if old.is_symlink() and new.is_symlink():
            return old.readlink() != new.readlink()
        kinds = {file.lstat().st_mode & (stat.S_IXUSR | ~0o7777) for file in (old, new)}
        return len(kinds) > 1 or (old.is_file() and not (old.samefile(new) or filecmp.cmp(old, new, shallow=False)))

    def size(self) -> int:
        """Of the original, at the last call of `differences`."""
        return sum(status[1] for listing in self._seen.listings.values() for status in listing.values())

    def can_share(self) -> bool:
        self.copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self._copier.can_share(self.original / "HEAD", self.copy.parent)

    def update(self, differences: Mapping[str, Status | None]) -> None:
        """Take over what the last call of `differences` gave. Objects come first, so no ref is ever without its own."""
        if "HEAD" in differences or not self._has_recorded:
            self._record_original()
        self._transfer(self.original, self.copy, (path for path, status in differences.items() if status))
        for path in (path for path, status in differences.items() if status is None):
            _remove(self.copy / path)
        self._mirrored = self._seen

    def put_back(self, paths: Iterable[str]) -> None:
        self._transfer(self.copy, self.original, paths)

    def put_back_all(self, place: str) -> Path | None:
        """Make a git folder again. Returns the folder to which whatever was in its place has been moved."""
        folder = self.original / place
        names = [file.name for file in folder.glob("*") if place + file.name != self._own]
        if folder.is_file() or folder.is_symlink():
            names = [""]
        aside = self.set_aside(folder, names) if names else None
        scanner = self._scanner_of(self.copy)
        self.put_back(path for path in scanner.changes(Look(), scanner.look(Look())) if path.startswith(place))
        return aside

    def set_backup_aside(self, place: str) -> Path:
        """Move a git folder out of the mirror, and return where it is now."""
        self._mirrored = None
        return self.set_aside(self.copy / place, [""])

    def set_aside(self, source: Path, paths: Iterable[str]) -> Path:
        """Move files into a new folder of the run's, and return that."""
        aside = self._paths.set_aside / str(time.time_ns())
        for path in paths:
            (aside / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source / path, aside / path)
        return aside

    def _record_original(self) -> None:
        self.copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        project = _project(self._paths)
        is_above = self.original.parent in (project, *project.parents)
        place = os.path.relpath(self.original, project) if is_above else str(self.original)
        Document(self._paths.mirrored, _Original).write(_Original(place, str(self.original)))
        self._has_recorded = True

    def _scanner_of(self, root: Path) -> Scanner:
        def is_left_out(path: str) -> bool:
            return path == self._own or is_own(path.rpartition("/")[2]) or bool(_PASSING.search(path))

        return Scanner(root, is_left_out, is_never_edited=_is_object_folder, reads_folder_modes=False)

    def _transfer(self, source: Path, target: Path, paths: Iterable[str]) -> None:
        """HEAD goes last: without it, git takes a folder that a crash left half made for no repository."""
        for path in sorted(paths, key=lambda path: (path == "HEAD", not is_object(path), path)):
            try:
                self._transfer_one(source / path, target / path, is_object=is_object(path))
            except FileNotFoundError:  # git has removed it since the look.
                continue

    def _transfer_one(self, source: Path, target: Path, *, is_object: bool) -> None:
        status, copier = source.lstat(), self._copier
        if target.is_symlink() or (target.exists() and target.is_dir() != stat.S_ISDIR(status.st_mode)):
            _remove(target)
        if stat.S_ISDIR(status.st_mode):
            target.mkdir(parents=True, exist_ok=True)
            target.chmod(stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        may_share = stat.S_ISREG(status.st_mode) and (is_object or status.st_size > COPIED_BYTES)
        if not (may_share and (copier.link(source, target) or copier.clone(source, target))):
            copier.copy(source, target)
            self.added_bytes += status.st_size if is_object else 0


@cache
def _is_object_folder(folder: str) -> bool:
    return bool(_OBJECT_FOLDER.search(folder))


def _is_same(old: Status | None, new: Status | None) -> bool:
    """A copy has another inode."""
    return old is not None and new is not None and old[:3] == new[:3]


def _remove(place: Path) -> None:
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    elif os.path.lexists(place):
        place.unlink()
