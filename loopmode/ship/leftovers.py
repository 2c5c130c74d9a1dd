"""Finds the files in a worktree that no snapshot holds, and that would be lost with it."""

import filecmp
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from loopmode.core.paths import has_part, is_cache, is_own
from loopmode.files.checkout import entry_on_disk
from loopmode.files.project_copy.git_worktree import Worktree

_BUILT = ("target", "build", "dist", "obj", "coverage", "htmlcov", ".coverage", "*.pyc", "*.o", "*.tsbuildinfo")


def unsaved_files(worktree: Worktree, stored: Mapping[str, str | None]) -> list[str]:
    """Files written since it was made that the checkout lacks, such as ignored results. Paths are from the top.

    `stored` has the snapshot's entries. That of a file which became ignored or too large is an earlier version.
    """
    unsaved, since = [], worktree.made_at
    for path in _files(worktree.top, ""):
        file, original = worktree.top / path, worktree.checkout.top / path
        with suppress(FileNotFoundError):
            is_new = file.lstat().st_mtime > since and not _is_same(file, original)
            if is_new and (path not in stored or stored[path] != entry_on_disk(worktree.top, path)):
                unsaved.append(path)
    return sorted(unsaved)


def _files(top: Path, folder: str) -> Iterator[str]:
    """All files but dependencies and build output."""
    with suppress(OSError):
        for entry in list(os.scandir(top / folder)):
            if entry.name == ".git" or is_own(entry.name) or is_cache(entry.name) or has_part(entry.name, _BUILT):
                continue
            path = folder + entry.name
            yield from _files(top, path + "/") if entry.is_dir(follow_symlinks=False) else [path]


def _is_same(file: Path, original: Path) -> bool:
    with suppress(OSError):
        return file.readlink() == original.readlink() if file.is_symlink() else filecmp.cmp(file, original, False)
    return False
