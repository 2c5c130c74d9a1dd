"""Reads the snapshot store. A snapshot is a git tree, and a file in it is an entry: "mode blob-id".

The store is never packed, so an object is one compressed file. Reading those directly makes comparing two snapshots
cost what differs between them, and no process.
"""

import hashlib
import os
import re
import subprocess
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from loopmode.core.paths import Change
from loopmode.files.git import private_environment, run_git

EMPTY = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # The tree without files.
FILE, EXECUTABLE, SYMLINK = "100644", "100755", "120000"
ID_DIGITS = 12  # As shown to the user. No iteration's number is that long.
DIFF_LIMIT_BYTES = 1_000_000
_FOLDER = b"40000"
_ROW = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)


class Lost(Exception):
    """The store does not hold an object, because `.loop/` was deleted or damaged."""


def blob_id(content: bytes) -> str:
    digest = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


class Snapshots:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._objects = store / "objects"

    def has(self, name: str) -> bool:
        """Whether the store holds a snapshot or an entry."""
        name = name.rpartition(" ")[2]
        return name == EMPTY or (self._objects / name[:2] / name[2:]).is_file()

    def can_show(self, a: str, b: str) -> bool:
        """Whether both snapshots are there, with both versions of every file that differs."""
        sides = (side for change in self.changes(a, b) for side in (change.old, change.new) if side)
        return self.has(a) and self.has(b) and all(map(self.has, sides))

    def find(self, start: str) -> str | None:
        """The snapshot whose id begins with these hexadecimal digits."""
        if EMPTY.startswith(start):
            return EMPTY
        found = [start[:2] + path.name for path in self._objects.glob(f"{start[:2]}/{start[2:]}*")]
        return found[0] if len(found) == 1 and self._object(found[0]).startswith(b"tree ") else None

    def read(self, entry: str) -> bytes:
        return self._object(entry.rpartition(" ")[2]).partition(b"\0")[2]

    def store(self, content: bytes) -> None:
        run_git(["hash-object", "-w", "--stdin"], cwd=self._store, env=private_environment(self._store), input=content)

    def folder(self, tree: str, path: str) -> str:
        """The part of a snapshot that lies in a folder."""
        for part in filter(None, os.fsencode(path).split(b"/")):
            tree = next((id.hex() for mode, name, id in self._rows(tree) if (mode, name) == (_FOLDER, part)), EMPTY)
        return tree

    def entry(self, tree: str, path: str) -> str | None:
        folder, _, wanted = path.rpartition("/")
        for mode, name, id in self._rows(self.folder(tree, folder)):
            if name == os.fsencode(wanted) and mode != _FOLDER:
                return f"{mode.decode()} {id.hex()}"
        return None

    def changes(self, a: str, b: str) -> list[Change]:
        """What differs between two snapshots, by path. Nothing is known to have changed if a snapshot is lost."""
        try:
            return sorted(self.compare(a, b), key=lambda change: change.path)
        except Lost:
            return []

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
            old, new = self._rows(a), self._rows(b)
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
        if a == b or not self.can_show(a, b):
            return ""
        command = ["git", "--literal-pathspecs", "-c", "core.quotePath=false", "diff-tree", "-p", "-M", a, b, "--"]
        with subprocess.Popen(
            [*command, *paths],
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
        return patch.decode(errors="replace")

    def _rows(self, tree: str) -> set[tuple[bytes, bytes, bytes]]:
        return set() if tree == EMPTY else set(_ROW.findall(self.read(tree)))

    def _object(self, id: str) -> bytes:
        file = self._objects / id[:2] / id[2:]
        try:
            return zlib.decompress(file.read_bytes())
        except zlib.error as error:
            file.unlink(missing_ok=True)  # A power cut leaves empty objects, and git never rewrites one that exists.
            raise Lost(id) from error
        except (FileNotFoundError, IsADirectoryError) as error:
            raise Lost(id) from error
