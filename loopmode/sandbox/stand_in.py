"""The stand-in for HOME under bubblewrap: a lasting folder that is mounted in HOME's place.

Each entry of the real HOME is shown in it, read-only. So a new name, such as a lock or a new tool's dot folder, works
and reaches the next child, but never the real HOME.

An entry is shown by a mount. Bubblewrap reads the whole mount table after each one, so their cost is quadratic, and
past `MOST_MOUNTS` the rest are links into one more read-only mount of the real HOME.
"""

import os
import shutil
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from loopmode.files.git import join, split
from loopmode.sandbox.policy import Policy
from loopmode.store.documents import write_atomically

MOST_MOUNTS = 64
REAL_HOME = ".loop-real-home"  # In the stand-in: where the links lead.

Entries = dict[str, os.DirEntry[str]]


class StandIn:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._list = folder.with_suffix(".shown")  # The names that only show a real entry.
        self._mutex = threading.Lock()

    def prepare(self, policy: Policy) -> list[str]:
        """Bring the stand-in up to date with HOME, and return the names to mount. `REAL_HOME` may be one."""
        home = policy.places.home
        with self._mutex:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            real, present, shown = _entries(home), _entries(self.folder), self._shown()
            for name in [name for name in real if policy.is_agents_name(name)]:
                self._copy_if_newer(Path(real.pop(name)))
            wanted = [*(rule.path for rule in policy.rules), *map(Path, os.get_exec_path())]
            mounts = _choose_mounts(real, present, needed=_names_in(home, wanted))
            links = {name: _link_target(entry) for name, entry in real.items() if name not in mounts}
            if shown != real.keys():
                self._save_shown({*shown, *real})  # First, or a crash would leave them to be taken for new names.
            for name in shown.intersection(present).difference(real):
                _remove_placeholder(present[name])
            for name, entry in real.items():
                if name in present and not _shows(present[name], entry, links.get(name)):
                    self._clear(present.pop(name))
                if name in links and name not in present:
                    (self.folder / name).symlink_to(links[name])
            if not shown.issubset(real):
                self._save_shown(real)
        overflows = any(not real[name].is_symlink() for name in links)
        return [*sorted(mounts), *([REAL_HOME] if overflows else [])]

    def new_names(self, policy: Policy) -> list[str]:
        """What children have made here, other than the agent's own files and download caches."""
        expected = {rule.path.name for rule in policy.rules if rule.path.parent == policy.places.home}
        with self._mutex, suppress(OSError):
            made = _entries(self.folder).keys() - self._shown() - expected - {REAL_HOME}
            return sorted(name for name in made if not policy.is_agents_name(name))
        return []

    def _shown(self) -> set[str]:
        with suppress(FileNotFoundError):
            return set(split(self._list.read_bytes()))
        return set()

    def _save_shown(self, names: Collection[str]) -> None:
        write_atomically(self._list, join(sorted(names)), durable=False)

    def _copy_if_newer(self, original: Path) -> None:
        """Copy a file that the agent replaces by a rename, which a mount would refuse."""
        copy = self.folder / original.name
        with suppress(FileNotFoundError):  # It was another session's temporary file.
            if original.is_file() and (not _has_content(copy) or original.stat().st_mtime > copy.stat().st_mtime):
                partial = self._list.with_suffix(".copy")
                shutil.copy2(original, partial)
                partial.replace(copy)

    def _clear(self, entry: os.DirEntry[str]) -> None:
        """Free a name for a real entry. What a child has made there is kept, under another name."""
        if not _remove_placeholder(entry):
            Path(entry).rename(f"{entry.path}.{os.urandom(3).hex()}")


def _entries(folder: Path) -> Entries:
    with os.scandir(folder) as found:
        return {entry.name: entry for entry in found}


def _has_content(file: Path) -> bool:
    return file.is_file() and not file.is_symlink() and file.stat().st_size > 0


def _names_in(home: Path, paths: list[Path]) -> set[str]:
    """The entries of HOME that hold these paths."""
    depth = len(home.parts)
    return {path.parts[depth] for path in paths if path.parts[:depth] == home.parts and len(path.parts) > depth}


def _choose_mounts(real: Entries, present: Entries, needed: set[str]) -> set[str]:
    """Choose the needed entries, then folders before files.

    A mount point stays one, since removing it would take the mount away from a child that is still running.
    """
    candidates = [name for name, entry in real.items() if not entry.is_symlink()]
    fixed = {name for name in candidates if name in needed or (name in present and not present[name].is_symlink())}
    others = sorted(set(candidates) - fixed, key=lambda name: (not real[name].is_dir(), name.startswith("."), name))
    return fixed.union(others[: max(0, MOST_MOUNTS - len(fixed))])


def _link_target(entry: os.DirEntry[str]) -> str:
    return str(Path(entry).readlink()) if entry.is_symlink() else f"{REAL_HOME}/{entry.name}"


def _shows(present: os.DirEntry[str], real: os.DirEntry[str], link_target: str | None) -> bool:
    """Whether what is in the stand-in is the right link, or can take the mount."""
    if present.is_symlink():
        return str(Path(present).readlink()) == link_target
    return link_target is None and present.is_dir() == real.is_dir()


def _remove_placeholder(entry: os.DirEntry[str]) -> bool:
    """Remove a link, an empty file or an empty folder. Says whether it was one."""
    with suppress(OSError):
        if entry.is_dir(follow_symlinks=False):
            Path(entry).rmdir()
            return True
        if not _has_content(Path(entry)):
            Path(entry).unlink()
            return True
    return False
