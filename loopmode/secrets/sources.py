"""Where a masker's secrets come from: the environment, the project's secret files, and what a runner has seen."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from loopmode.core.paths import is_cache, is_own, is_secret
from loopmode.secrets.masker import Digests, Masker, secrets_in_file
from loopmode.store.documents import Document, read_text
from loopmode.store.layout import Layout

SEARCHED_NAMES = 3000  # Secret files lie near the top, and a folder of data may hold millions.
MAX_FILE_BYTES = 100_000


def masker(layout: Layout, also: Iterable[str] = ()) -> Masker:
    """The masker of every command."""
    values = _values(_secret_files(layout.project))
    return Masker(os.environ, [*also, *values], _digests(layout).read())


def learn(mask: Masker, layout: Layout, folder: Path, files: Iterable[str] | None = None) -> None:
    """The runner reads these secret files, or all, and leaves what other terminals need to mask as it does."""
    mask.add(_values(_secret_files(folder) if files is None else (folder / file for file in files)))
    if (digests := mask.digests()).known:
        _digests(layout).write(digests)


def _digests(layout: Layout) -> Document[Digests]:
    return Document(layout.secret_digests, Digests)


def _values(files: Iterable[Path]) -> Iterator[str]:
    for file in files:
        with suppress(OSError):
            if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES:
                yield from secrets_in_file(read_text(file))


def _secret_files(top: Path) -> Iterator[Path]:
    """Breadth first, and whether or not they are ignored: most are."""
    folders, room = [""], SEARCHED_NAMES
    for folder in folders:
        with suppress(OSError), os.scandir(top / folder) as entries:
            for entry in itertools.islice(entries, room if folder else None):
                room -= 1
                if not entry.is_dir(follow_symlinks=False):
                    yield from [Path(entry)] if is_secret(folder + entry.name) else []
                elif not (entry.name == ".git" or is_own(entry.name) or is_cache(entry.name)):
                    folders.append(f"{folder}{entry.name}/")
        if room <= 0:
            return
