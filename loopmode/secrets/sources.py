"""Where a masker's secrets come from: the environment, the project's secret files, and what a runner has seen."""

import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from loopmode.secrets.masker import Digests, Masker
from loopmode.secrets.secret_files import SecretFiles
from loopmode.store.documents import Document
from loopmode.store.layout import Layout

SEARCH_SHARE = 0.02  # Of the runner's time, at most, goes to looking for new secret files unasked.


def masker(layout: Layout, also: Iterable[str] = ()) -> Masker:
    """The masker of every command."""
    files = SecretFiles(layout.project)
    files.search()
    return Masker(os.environ, [*also, *files.new_secrets()], _digests(layout).read())


def learn(mask: Masker, layout: Layout, folder: Path, files: Iterable[str] | None = None) -> None:
    """Have a runner's masker follow these secret files, or all in the folder, from now on."""
    if not isinstance(follower := mask.before_masking, _Follower):
        follower = mask.before_masking = _Follower(mask, layout, folder)
    follower.look(files or ())
    follower.share()


def look_again(mask: Masker) -> None:
    """Look for new secret files now, since what a turn or a check wrote is about to be logged."""
    if isinstance(mask.before_masking, _Follower):
        mask.before_masking.look()


class _Follower:
    """Adds to a masker, before each text, the secrets of the files that have changed."""

    def __init__(self, mask: Masker, layout: Layout, folder: Path) -> None:
        self._mask, self._layout, self._folder = mask, layout, folder
        self._files = SecretFiles(folder)
        self._known: set[str] = set()
        self._next_search = 0.0
        self._mutex = threading.RLock()

    def __call__(self) -> None:
        with self._mutex:
            if (began := time.monotonic()) >= self._next_search:
                self._files.search()
                self._next_search = began + min(1, (time.monotonic() - began) / SEARCH_SHARE)
            if new := set(self._files.new_secrets()) - self._known:
                self._known |= new
                self._mask.add(new)
                with suppress(OSError):  # Masking must go on when the disk is full.
                    self.share()

    def look(self, files: Iterable[str] = ()) -> None:
        with self._mutex:
            self._files.add(str(self._folder / file) for file in files)
            self._next_search = 0
            self()

    def share(self) -> None:
        """Leave what other terminals need to mask as the runner does."""
        if (digests := self._mask.digests()).known:
            _digests(self._layout).write(digests)


def _digests(layout: Layout) -> Document[Digests]:
    return Document(layout.secret_digests, Digests)
