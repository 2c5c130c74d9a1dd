"""Reads the snapshot store. A snapshot is a git tree, and a file in it is an entry: "mode blob-id".

Comparing two snapshots costs what differs between them.
"""

import fcntl
import hashlib
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from loopmode.core.paths import Change
from loopmode.core.text import some
from loopmode.files.git import line, private_environment, run_git
from loopmode.files.objects import Lost as Lost
from loopmode.files.objects import objects_of

EMPTY = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # The tree without files.
FILE, EXECUTABLE, SYMLINK = "100644", "100755", "120000"
ID_DIGITS = 12  # As shown to the user. No iteration's number is that long.
DIFF_LIMIT_BYTES = 1_000_000
PAIRS_KEPT = 4
_FOLDER = b"40000"
_ROW = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)


@contextmanager
def locked(store: Path) -> Iterator[int]:
    """Lock the store for the block. A git that inherits the descriptor holds the lock even if the runner is killed."""
    descriptor = os.open(store, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def blob_id(content: bytes) -> str:
    digest = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


class Snapshots:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._objects = objects_of(store)
        self._compared: dict[tuple[str, str], list[Change]] = {}  # An iteration asks about the same few pairs often.

    def has(self, name: str) -> bool:
        """Whether the store holds a snapshot or an entry."""
        name = name.rpartition(" ")[2]
        return name == EMPTY or self._objects.has(name)

    def can_show(self, a: str, b: str) -> bool:
        """Whether both snapshots are there, with both versions of every file that differs."""
        return self.has(a) and self.has(b) and not self.incomplete(a, b)

    def incomplete(self, a: str, b: str) -> list[str]:
        """The files that differ between two snapshots, and of which the store no longer holds both versions."""
        return [it.path for it in self.changes(a, b) if not all(self.has(side) for side in (it.old, it.new) if side)]

    def find(self, start: str) -> str | None:
        """The snapshot whose id begins with these hexadecimal digits."""
        if EMPTY.startswith(start):
            return EMPTY
        lookup = ["rev-parse", "-q", "--verify", f"{start}^{{tree}}"]
        return line(run_git(lookup, cwd=self._store, env=private_environment(self._store), ok=(0, 1, 128))) or None

    def read(self, entry: str) -> bytes:
        return self._objects.read(entry.rpartition(" ")[2])

    def store(self, content: bytes) -> None:
        run_git(["hash-object", "-w", "--stdin"], cwd=self._store, env=private_environment(self._store), input=content)

    def folder(self, tree: str, path: str) -> str:
        """The part of a snapshot that lies in a folder."""
        for part in filter(None, os.fsencode(path).split(b"/")):
            tree = next((id.hex() for mode, name, id in self.rows(tree) if (mode, name) == (_FOLDER, part)), EMPTY)
        return tree

    def entry(self, tree: str, path: str) -> str | None:
        folder, _, wanted = path.rpartition("/")
        for mode, name, id in self.rows(self.folder(tree, folder)):
            if name == os.fsencode(wanted) and mode != _FOLDER:
                return f"{mode.decode()} {id.hex()}"
        return None

    def file_names(self, tree: str, folder: str) -> set[str]:
        return {os.fsdecode(name) for mode, name, _ in self.rows(self.folder(tree, folder)) if mode != _FOLDER}

    def changes(self, a: str, b: str) -> list[Change]:
        """What differs between two snapshots, by path. Nothing is known to have changed if a snapshot is lost."""
        if (found := self._compared.get((a, b))) is None:
            try:
                found = sorted(self.compare(a, b), key=lambda change: change.path)
            except Lost:
                return []
            earlier = self._compared if len(self._compared) < PAIRS_KEPT else {}
            self._compared = {**earlier, (a, b): found}
        return list(found)

    def changed_paths(self, a: str, b: str) -> set[str]:
        return {change.path for change in self.changes(a, b)}

    def read_text(self, entry: str | None) -> str:
        """A stored file's text. One that is missing or lost is empty."""
        with suppress(Lost):
            return self.read(entry).decode("utf-8-sig", errors="replace") if entry else ""
        return ""

    def compare(self, a: str, b: str) -> Iterator[Change]:
        """The same changes one by one, in any order. Raises Lost."""
        folders = [("", a, b)] if a != b else []
        while folders:
            prefix, a, b = folders.pop()
            old, new = self.rows(a), self.rows(b)
            sides = [
                {(name, mode == _FOLDER): (mode, id) for mode, name, id in rows} for rows in (old - new, new - old)
            ]
            for key in sides[0].keys() | sides[1].keys():
                path, rows = prefix + os.fsdecode(key[0]), [side.get(key) for side in sides]
                if key[1]:
                    a, b = (row[1].hex() if row else EMPTY for row in rows)
                    folders.append((path + "/", a, b))
                else:
                    yield Change(path, *(f"{row[0].decode()} {row[1].hex()}" if row else None for row in rows))

    def diff(self, a: str, b: str, paths: Sequence[str] = (), limit: int = DIFF_LIMIT_BYTES) -> str:
        """A patch, unmasked. One over `limit` bytes is cut after a whole line, and says so."""
        if a == b or not (self.has(a) and self.has(b)):
            return ""
        dropped = self.incomplete(a, b)
        command = ["git", "-c", "core.quotePath=false", "diff-tree", "-p", "-M", a, b, "--"]
        wanted = [f":(literal){path}" for path in paths]
        with subprocess.Popen(
            [*command, *wanted, *(f":(exclude,literal){path}" for path in dropped)],
            cwd=self._store,
            env=private_environment(self._store),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as git:
            assert git.stdout
            patch = git.stdout.read(limit + 1)
            git.kill()
        if len(patch) > limit:
            patch = patch[: patch.rfind(b"\n", 0, limit) + 1] + b"[the rest of this diff is left out]\n"
        note = f"[no longer stored: this version of {some(dropped)}]\n" if dropped else ""
        return patch.decode(errors="replace") + note

    def rows(self, tree: str) -> set[tuple[bytes, bytes, bytes]]:
        """The mode, name and binary id of each thing in one folder of a snapshot."""
        return set() if tree == EMPTY else set(_ROW.findall(self.read(tree)))
