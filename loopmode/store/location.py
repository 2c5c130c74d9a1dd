"""Which folder holds a project's data, and which project a data folder belongs to.

The two point at each other: the project's `.loop` is a link into the data folder, and the data folder's `project.json`
names the project. Either is enough to find the other, and together they tell a moved project from a copy of it.
Nothing here changes a file, apart from `record_owner` and `make_home`.
"""

import fcntl
import hashlib
import itertools
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopmode.core.formats import FORMAT_VERSION, require_known_format
from loopmode.core.paths import TEMPORARY_PREFIX
from loopmode.store import lock, mounts
from loopmode.store.documents import write_atomically

LINK = ".loop"
VISIBLE = "visible"  # The part of a data folder that the link leads to.
DATA_IN_PROJECT = ".loop-data"  # For data that has to stay with a project that has no git folder.
SET_ASIDE = TEMPORARY_PREFIX + "format-1"  # The old `.loop/`, for a moment of its migration.
TO_DELETE = TEMPORARY_PREFIX + "migrated"  # The same, once it is no longer needed.
NO_LINK = "no-link"  # In a data folder, marks that the project's `.loop` is a folder with files that git tracks.
_OWNER = "project.json"
_FS_IOC_GETVERSION = 0x80087601


@dataclass(frozen=True)
class Owner:
    """The project that a data folder belongs to, as last seen."""

    folder: Path
    identity: str
    is_copy: bool = False  # The data began as a copy of another project's.


def state_home() -> Path:
    """The folder that holds a data folder for each of this user's projects."""
    configured = os.environ.get("XDG_STATE_HOME", "")
    base = Path(configured) if Path(configured).is_absolute() else Path.home() / ".local/state"
    return base.resolve() / "loopmode/projects"


def stays_with_project(data: Path) -> bool:
    return data.parent.parts[-2:] != ("loopmode", "projects")


def owners(home: Path) -> dict[Path, Owner]:
    """Each data folder in a home, with its project. That costs one small read for each."""
    found = {}
    with suppress(OSError):
        found = {data: _read_owner(data)[0] for data in sorted(home.iterdir()) if not data.name.startswith(".")}
    return {data: owner for data, owner in found.items() if owner}


def owner_of(data: Path) -> Owner | None:
    owner, version = _read_owner(data)
    require_known_format(version)
    return owner


def _read_owner(data: Path) -> tuple[Owner | None, int]:
    try:
        fields = json.loads((data / _OWNER).read_bytes())
        folder = Path(os.path.normpath(data.parent / fields["folder"]))
        return Owner(folder, fields.get("identity", ""), fields.get("is_copy", False)), fields["v"]
    except (OSError, ValueError, KeyError, TypeError):
        return None, FORMAT_VERSION


def record_owner(data: Path, project: Path, *, is_copy: bool = False) -> None:
    """Write down where the project is now. Data that moves with the project names it by a relative path."""
    known = owner_of(data)
    owner = Owner(project, identity(project), is_copy or bool(known and known.is_copy))
    if owner != known:
        folder = os.path.relpath(project, data.parent) if stays_with_project(data) else str(project)
        fields = {"v": FORMAT_VERSION, **vars(owner), "folder": folder}
        write_atomically(data / _OWNER, json.dumps(fields).encode() + b"\n")


def identity(folder: Path) -> str:
    """Names a folder in a way that a rename keeps and a copy does not: "device:inode:birth", or "" if it is gone.

    An inode's number is used again once its folder is deleted. The birth tells the two apart, and is 0 if unknown.
    """
    with suppress(OSError), lock.opened(folder) as descriptor:
        status = os.fstat(descriptor)
        birth = getattr(status, "st_birthtime", 0)
        if sys.platform == "linux":
            with suppress(OSError):
                birth = int.from_bytes(fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)), sys.byteorder)
        return f"{status.st_dev}:{status.st_ino}:{birth}"
    return ""


def is_format_1(project: Path) -> bool:
    """Its `.loop`, or the `data` in that, may be a link to another disk."""
    return (project / LINK / "data").is_dir() and not (linked_data(project) or keeps_real_folder(project))


def keeps_real_folder(project: Path) -> bool:
    data = find(project) if is_real_folder(project / LINK) else None
    return data is not None and (data / NO_LINK).exists()


def is_half_migrated(project: Path) -> bool:
    return any(os.path.lexists(project / name) for name in (SET_ASIDE, TO_DELETE))


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def linked_data(project: Path) -> Path | None:
    """The data folder that the project's link leads into. In a copy of a project, that is the original's."""
    with suppress(OSError):
        target = Path(os.path.normpath(project / (project / LINK).readlink()))
        if target.name == VISIBLE and target.parent.is_dir():
            return target.parent
    return None


def find(project: Path, in_state_home: dict[Path, Owner] | None = None) -> Path | None:
    """The project's own data folder, if it has one: by its link, or else by the folders' records."""
    if linked := linked_data(project):
        return linked if _belongs_to(linked, project) else None
    known = {**owners(_home_with(project)), **(owners(state_home()) if in_state_home is None else in_state_home)}
    itself = identity(project)
    moved = [data for data, owner in known.items() if itself and owner.identity == itself and not itself.endswith(":0")]
    by_path = [data for data, owner in known.items() if owner.folder == project]
    by_path.sort(key=lambda data: (data / _OWNER).stat().st_mtime, reverse=True)
    return next((data for data in (*moved, *by_path) if _belongs_to(data, project)), None)


def _belongs_to(data: Path, project: Path) -> bool:
    """Whether the data is this project's. It is, unless the project that it was recorded for is somewhere else."""
    owner = owner_of(data)
    if owner is None or owner.identity == identity(project):
        return True
    if owner.folder == project:  # The folder was made again, or replaced.
        return stays_with_project(data) or lock.is_held(data) or not _was_renamed(owner)
    return not (owner.folder.exists() or lock.is_held(data) or _was_renamed(owner))


def is_gone(owner: Owner) -> bool:
    """Whether the recorded project is neither in its place nor beside it."""
    return not (os.path.lexists(owner.folder) or _was_renamed(owner))


def _was_renamed(owner: Owner) -> bool:
    """Whether the recorded project lies beside its old place, under another name, with its link."""
    return new_name(owner) is not None


def new_name(owner: Owner) -> Path | None:
    with suppress(OSError):
        beside = (folder for folder in owner.folder.parent.iterdir() if os.path.islink(folder / LINK))  # noqa: PTH114
        return next((folder for folder in beside if identity(folder) == owner.identity), None)
    return None


def is_another_folder(data: Path, project: Path) -> bool:
    """Whether the project's folder is not the recorded one. A device may get another number at a reboot."""
    owner = owner_of(data)
    return owner is not None and owner.identity.partition(":")[2] != identity(project).partition(":")[2]


def new_place(project: Path) -> Path:
    """Where a data folder for the project would be made: in the state folder, if that will outlive the project."""
    home = state_home()
    nearest = next(folder for folder in (home, *home.parents) if os.path.exists(folder))  # noqa: PTH110
    if not (os.access(nearest, os.W_OK) and mounts.outlives(home, project)):
        home = _home_with(project)
    name = name_for(project)
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(home / free for free in names if not os.path.lexists(home / free))


def name_for(project: Path) -> str:
    readable = re.sub(r"[^\w-]+", "-", project.name, flags=re.ASCII).strip("-")[:40] or "project"
    return f"{readable}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:8]}"


def make_home(home: Path) -> None:
    """Make a folder for data folders. It is private, and a repository that happens to contain it ignores it."""
    if not (home / ".gitignore").exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / ".gitignore").write_text("*\n")


def _home_with(project: Path) -> Path:
    """The place for data that has to stay with the project: its git folder, if that is on the same mount."""
    if not (project / DATA_IN_PROJECT).exists():
        for folder in _up_to_mount_point(project):
            if os.path.isdir(folder / ".git/objects"):  # noqa: PTH112
                return folder / ".git/loopmode"
    return project / DATA_IN_PROJECT


def _up_to_mount_point(folder: Path) -> Iterator[Path]:
    for above in (folder, *folder.parents):
        yield above
        if os.path.ismount(above):
            return
