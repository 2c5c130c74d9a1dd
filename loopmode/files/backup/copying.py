"""The three ways to keep a file: a clone, a copy and a hard link.

A clone shares the file's blocks until one of the two changes, but few file systems make them. A hard link is as cheap,
and outlasts the file's deletion or replacement, but is the file itself: writing into one changes both.
"""

import errno
import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from loopmode.core.errors import DISK_FULL
from loopmode.core.paths import TEMPORARY_PREFIX

_FICLONE = 0x40049409
_NO_CLONES = (errno.EOPNOTSUPP, errno.ENOTTY, errno.EXDEV, errno.EINVAL, errno.ENOSYS)


class Copier:
    """Each method replaces the target all at once, keeps the mode and the time, and says whether it worked."""

    def __init__(self) -> None:
        self._may_clone = sys.platform == "linux"

    def clone(self, source: Path, target: Path) -> bool:
        return self._may_clone and _make(self._clone, source, target)

    def copy(self, source: Path, target: Path) -> bool:
        return _make(_copy, source, target)

    def link(self, source: Path, target: Path) -> bool:
        return _make(os.link, source, target)

    def can_share(self, source: Path, folder: Path) -> bool:
        """Whether this file can be cloned or linked into a folder."""
        trial = folder / "trial"
        try:
            return self.clone(source, trial) or self.link(source, trial)
        finally:
            trial.unlink(missing_ok=True)

    def _clone(self, source: Path, target: Path) -> None:
        with source.open("rb") as original, target.open("wb") as clone:
            try:
                fcntl.ioctl(clone, _FICLONE, original.fileno())
            except OSError as error:
                self._may_clone = error.errno not in _NO_CLONES
                raise
        shutil.copystat(source, target)


def _copy(source: Path, target: Path) -> None:
    shutil.copy2(source, target, follow_symlinks=False)


def _make(write: Callable[[Path, Path], None], source: Path, target: Path) -> bool:
    temporary = target.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}")
    try:
        temporary.unlink(missing_ok=True)
        write(source, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.errno in DISK_FULL:
            raise
        return False
    finally:
        with suppress(OSError):  # Also after a rename onto another name of the same file, which does nothing.
            temporary.unlink()
    return True
