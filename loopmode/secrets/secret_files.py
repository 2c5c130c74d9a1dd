"""Finds a project's secret files, and reads each again when it changes."""

import itertools
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.core.paths import CLOCK_TICK_NS, is_cache, is_own, is_secret
from loopmode.secrets.masker import secrets_in_file
from loopmode.store.documents import read_text

SEARCHED_NAMES = 3000  # Secret files lie near the top, and a folder of data may hold millions.
MAX_FILE_BYTES = 100_000
# Such as `api_key.txt`, `.token` or `secrets/db`. Other files have such names too, so these count only as one word.
_MAY_HOLD_A_KEY = re.compile(
    r"(?:^|[/._-])(?:(?:api)?key|token|secret|password)(?:\.txt)?$|(?:^|/)\.?secrets/[^/.]+(?:\.txt)?$", re.IGNORECASE
)


@dataclass
class _Listing:
    """What one folder held when it was last read."""

    changed_at: int | None
    names: int = 0
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)


class SecretFiles:
    """The secret files in a folder and in the rest of its repository, whether or not they are ignored: most are."""

    def __init__(self, folder: Path) -> None:
        above = [folder, *folder.parents]
        top = next((depth for depth, place in enumerate(above) if os.path.lexists(place / ".git")), 0)
        self._roots = [f"{place}/" for place in above[: top + 1]]
        self._listings: dict[str, _Listing] = {}
        self._read_at: dict[str, int | None] = {}  # A file -> when it had last changed, when it was read.

    def add(self, files: Iterable[str]) -> None:
        for file in files:
            self._read_at.setdefault(file, None)

    def search(self) -> None:
        """Look for more files. Only a folder that has changed is read again."""
        self.add(self._below(self._roots[:1]))
        self.add(self._below(self._roots[1:]))

    def new_secrets(self) -> Iterator[str]:
        """The secrets in the files that are new or have changed."""
        for file, read_at in list(self._read_at.items()):
            try:
                status = os.stat(file)  # noqa: PTH116 (this runs for every text that is masked)
            except OSError:
                continue
            if status.st_ctime_ns != read_at:
                self._read_at[file] = _unless_recent(status.st_ctime_ns)
                yield from _secrets_in(Path(file)) if status.st_size <= MAX_FILE_BYTES else ()

    def _below(self, roots: list[str]) -> Iterator[str]:
        """Breadth first, until enough names have been seen."""
        folders, room = list(roots), SEARCHED_NAMES
        for folder in folders:
            if room <= 0 and folder not in roots:
                return
            with suppress(OSError):
                listing = self._listing(folder, None if folder in roots else room)
                room -= listing.names
                folders += [inner for inner in listing.folders if inner not in self._roots]
                yield from listing.files

    def _listing(self, folder: str, limit: int | None) -> _Listing:
        changed_at = os.stat(folder).st_ctime_ns  # noqa: PTH116
        if (known := self._listings.get(folder)) and known.changed_at == changed_at:
            return known
        listing, prefix = _Listing(_unless_recent(changed_at)), folder.removeprefix(self._roots[-1])
        with os.scandir(folder) as entries:
            for entry in itertools.islice(entries, limit):
                listing.names += 1
                if not entry.is_dir(follow_symlinks=False):
                    if is_secret(prefix + entry.name) or _MAY_HOLD_A_KEY.search(prefix + entry.name):
                        listing.files.append(entry.path)
                elif not (entry.name == ".git" or is_own(entry.name) or is_cache(entry.name)):
                    listing.folders.append(f"{entry.path}/")
        self._listings[folder] = listing
        return listing


def _unless_recent(changed_at: int) -> int | None:
    """A time that vouches for the content, or None if another change could still get the same one."""
    return None if abs(time.time_ns() - changed_at) < CLOCK_TICK_NS else changed_at


def _secrets_in(file: Path) -> list[str]:
    with suppress(OSError):
        text = read_text(file) if file.is_file() else ""
        if is_secret(str(file)) or len(text.split()) == 1:
            return secrets_in_file(text)
    return []
