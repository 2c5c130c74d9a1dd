"""Finds the processes that have a file open."""

import os
from contextlib import suppress
from pathlib import Path


def holders(path: Path) -> set[int]:
    """The other processes that have this file or folder open, as far as /proc shows them."""
    found = set()
    with suppress(OSError):
        wanted = str(path.resolve())
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if any(_target(descriptor) == wanted for descriptor in (process / "fd").iterdir()):
                    found.add(int(process.name))
    return found - {os.getpid()}


def _target(descriptor: Path) -> str:
    """Read as a name, since looking at the file itself would hang on a dead network mount."""
    with suppress(OSError):
        return str(descriptor.readlink())
    return ""
