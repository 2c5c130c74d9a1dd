"""Writes stored files into the work folder. This is the only code that replaces or deletes a user's file.

It has one rule: a file is touched only if it is what the caller expects and the store holds it, byte for byte.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.core.errors import DISK_FULL
from loopmode.core.paths import TEMPORARY_PREFIX, Change, parents
from loopmode.files.snapshots import EXECUTABLE, FILE, SYMLINK, Lost, Snapshots, blob_id

MAX_FILE_BYTES = 50_000_000
UNSTORABLE = "unstorable"  # In place of an entry. It equals none.


@dataclass
class Applied:
    done: list[str] = field(default_factory=list)  # Also those that were already as wanted.
    spared: list[str] = field(default_factory=list)


def is_beyond_link(folder: Path, path: str) -> bool:
    return any(os.path.islink(f"{folder}/{parent}") for parent in parents(path))  # noqa: PTH114 (it never raises)


def entry_on_disk(folder: Path, path: str) -> str | None:
    """The entry that a snapshot would have for this path."""
    file = folder / path
    try:
        status = file.lstat()
        if stat.S_ISDIR(status.st_mode) or is_beyond_link(folder, path):
            return None
        if stat.S_ISLNK(status.st_mode):
            return f"{SYMLINK} {blob_id(os.readlink(os.fsencode(file)))}"  # noqa: PTH115 (Path tidies the target)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            return UNSTORABLE
        return f"{EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE} {blob_id(file.read_bytes())}"
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return None if is_beyond_link(folder, path) else UNSTORABLE


def apply(folder: Path, snapshots: Snapshots, changes: Iterable[Change]) -> Applied:
    """Take each file from `old` to `new`. Safe to repeat after a crash or a full disk."""
    applied = Applied()
    # Deletions go first, since a file may be taking the place of a folder, or the reverse.
    for change in sorted(changes, key=lambda change: change.new is not None):
        try:
            is_done = _apply(folder, snapshots, change)
        except Lost:
            is_done = False
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            is_done = False
        (applied.done if is_done else applied.spared).append(change.path)
    return Applied(sorted(applied.done), sorted(applied.spared))


def _apply(folder: Path, snapshots: Snapshots, change: Change) -> bool:
    present = entry_on_disk(folder, change.path)
    if present == change.new:
        return True
    if present != change.old or is_beyond_link(folder, change.path):
        return False
    if present:
        snapshots.read(present)  # Raises if it could not be brought back.
    if change.new:
        _write(folder / change.path, change.new.split()[0], snapshots.read(change.new))
        return True
    (folder / change.path).unlink()
    with suppress(OSError):
        for parent in parents(change.path):
            (folder / parent).rmdir()
    return True


def _write(file: Path, mode: str, content: bytes) -> None:
    """Write a file by renaming, so that it is all or nothing, and never reaches another file through a link."""
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.is_dir() and not file.is_symlink():
        for empty, _, _ in os.walk(file, topdown=False):
            Path(empty).rmdir()  # Fails if any file is left in it.
    temporary = file.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}")
    temporary.unlink(missing_ok=True)
    try:
        if mode == SYMLINK:
            temporary.symlink_to(os.fsdecode(content))
        else:
            temporary.touch(0o777 if mode == EXECUTABLE else 0o666, exist_ok=False)
            with temporary.open("wb") as opened:
                if file.is_file() and not file.is_symlink():
                    temporary.chmod(_permissions(file.stat().st_mode, executable=mode == EXECUTABLE))
                opened.write(content)
            _tell_apart(temporary, file)
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


def _tell_apart(new: Path, old: Path) -> None:
    """Date a file a second later if it has the size and the second of the one that it replaces.

    Python's bytecode cache, among others, would take it for the same file, and a check would then measure the old one.
    """
    with suppress(FileNotFoundError):
        ours, theirs = new.stat(), old.stat()
        if (ours.st_size, int(ours.st_mtime)) == (theirs.st_size, int(theirs.st_mtime)):
            os.utime(new, (ours.st_atime, int(ours.st_mtime) + 1))


def _permissions(present: int, *, executable: bool) -> int:
    """The present permissions, made executable or not. A snapshot knows no more, and a private file stays private."""
    if executable == bool(present & stat.S_IXUSR):
        return present & 0o777
    return (present & 0o666) | ((present & 0o444) >> 2 | stat.S_IXUSR if executable else 0)
