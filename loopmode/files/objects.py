"""Reads the objects of the snapshot store.

A new object is one compressed file, which is read directly: comparing the last few snapshots starts no process.
Older objects are in packs, and are read through a `git cat-file` that is started on first use and then stays.
"""

import subprocess
import threading
import weakref
import zlib
from contextlib import suppress
from pathlib import Path

from loopmode.files.git import private_environment


class Lost(Exception):
    """The store does not hold an object, because it was dropped to save space, or the store was damaged."""


class Objects:
    """Get one with `objects_of`, so that a process has one reader for each store, and `close` reaches it."""

    def __init__(self, store: Path) -> None:
        self._store, self._folder = store, store / "objects"
        self._readers: dict[str, subprocess.Popen[bytes]] = {}  # By their option.
        self._packs_changed_at = 0
        self._mutex = threading.RLock()
        weakref.finalize(self, _end_readers, self._readers)

    def has(self, id: str) -> bool:
        return self.loose_file(id).is_file() or self._ask("--batch-check", id) is not None

    def read(self, id: str) -> bytes:
        file = self.loose_file(id)
        try:
            return zlib.decompress(file.read_bytes()).partition(b"\0")[2]
        except zlib.error:
            file.unlink(missing_ok=True)  # A power cut leaves empty objects, and git never rewrites one that exists.
        except (FileNotFoundError, IsADirectoryError):
            pass
        content = self._ask("--batch", id)
        if content is None:
            raise Lost(id)
        return content

    def loose_file(self, id: str) -> Path:
        return self._folder / id[:2] / id[2:]

    def close(self) -> None:
        """End the readers. They hold packs open, and the space of a deleted pack is not free until they let go."""
        with self._mutex:
            _end_readers(self._readers)

    def _ask(self, option: str, id: str) -> bytes | None:
        """A packed object's content, which is empty for `--batch-check`. None if no pack holds it."""
        with self._mutex:
            reader = self._reader(option)
            if reader is None:
                return None
            assert reader.stdin and reader.stdout
            with suppress(BrokenPipeError):
                reader.stdin.write(f"{id}\n".encode())
                reader.stdin.flush()
                header = reader.stdout.readline().split()
                if len(header) == 2:  # The id, and "missing".
                    return None
                if header and option == "--batch-check":
                    return b""
                if header and len(content := reader.stdout.read(int(header[2]))) == int(header[2]):
                    reader.stdout.readline()
                    return content
            self.close()  # git died on a damaged pack.
            return None

    def _reader(self, option: str) -> subprocess.Popen[bytes] | None:
        try:
            changed_at = (self._folder / "pack").stat().st_mtime_ns
        except FileNotFoundError:
            return None
        if changed_at != self._packs_changed_at or any(it.poll() is not None for it in self._readers.values()):
            self.close()
            self._packs_changed_at = changed_at
        if option not in self._readers:
            self._readers[option] = subprocess.Popen(
                ["git", "cat-file", option],
                cwd=self._store,
                env=private_environment(self._store),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        return self._readers[option]


def _end_readers(readers: dict[str, subprocess.Popen[bytes]]) -> None:
    while readers:
        reader = readers.popitem()[1]
        with suppress(BrokenPipeError), reader:
            reader.kill()


_open: "weakref.WeakValueDictionary[Path, Objects]" = weakref.WeakValueDictionary()


def objects_of(store: Path) -> Objects:
    return _open.setdefault(store, Objects(store))
