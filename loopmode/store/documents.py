"""Small files that several processes share: replaced whole, and edited under a lock."""

import fcntl
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from loopmode.core.errors import UsageError
from loopmode.core.formats import FORMAT_VERSION, require_known_format
from loopmode.core.records import codec

T = TypeVar("T")


def read_text(path: Path) -> str:
    """A file as people save it: with or without a byte-order mark, and with any line ends."""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace a file. Readers see the old content or the new. A `durable` write also survives a power cut."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        temporary.replace(path)
    except OSError:
        temporary.unlink(missing_ok=True)
        raise


@dataclass(frozen=True)
class Document(Generic[T]):
    """A dataclass kept as JSON. A missing file reads as the dataclass's defaults."""

    path: Path
    kind: type[T]

    def read(self) -> T:
        try:
            fields = json.loads(self.path.read_bytes())
            require_known_format(fields.get("v") if isinstance(fields, dict) else None)
            return codec(self.kind).validate_python(fields)
        except FileNotFoundError:
            return self.kind()
        except ValueError as error:
            raise UsageError(f"{self.path} is damaged. Repair it, or delete it to start it afresh.") from error

    def write(self, value: T, *, durable: bool = True) -> None:
        write_atomically(self.path, _encode(value), durable=durable)

    @contextmanager
    def edit(self) -> Iterator[T]:
        """Change the value in place. Nothing is written if it stays the same, or if the block raises."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            value = self.read()
            before = _encode(value)
            yield value
            if _encode(value) != before:
                self.write(value)


def _encode(value: object) -> bytes:
    return json.dumps({"v": FORMAT_VERSION, **vars(value)}, default=vars).encode() + b"\n"
