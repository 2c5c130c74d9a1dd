"""Keeps the store packed, within `store_mb`, and off a disk that is running low.

Between turns this only adds up what snapshots and backups say that they have added. The store itself is measured
when that sum could have reached a limit, so the cost of an iteration does not grow with the run.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from loopmode.core.errors import DISK_FULL, Stopped
from loopmode.core.settings import Settings
from loopmode.core.text import count, number, some
from loopmode.files.packs import Packs
from loopmode.files.retention import OldVersion, choose
from loopmode.files.snapshots import locked
from loopmode.runner.store_contents import StoreContents
from loopmode.store.layout import Layout

MB = 1_000_000
LOOK_EVERY_BYTES = 10 * MB
LOW_DISK_BYTES = 1000 * MB  # Or a fifth of a small disk.
TARGET = 0.75  # Of a limit. Dropping goes this far, so that it is not due again at once.


class StoreLimit:
    """`added` gives a running total of the bytes that were put into the store."""

    def __init__(
        self,
        layout: Layout,
        settings: Callable[[], Settings],
        *,
        added: Callable[[], int],
        notice: Callable[[str], None],
        is_stopping: Callable[[], bool],
    ) -> None:
        self._layout, self._settings, self._added = layout, settings, added
        self._notice, self._is_stopping = notice, is_stopping
        self._added_at_look: int | None = None
        self._size_less_added: int | None = None  # The last measurement, less `added` at that time.
        self._added_at_drop: int | None = None  # Set while dropping has not been enough.
        self._has_told_of_size = False

    def keep(self) -> None:
        """Do whatever is due. A project's first snapshot is not packed at once, which would hold up the start."""
        added, limit = self._added(), self._settings().store_mb * MB
        if self._added_at_look is None:
            self._added_at_look = added if added > LOOK_EVERY_BYTES else -LOOK_EVERY_BYTES
        since_drop = limit if self._added_at_drop is None else added - self._added_at_drop
        may_be_over = self._size_less_added is None or self._size_less_added + added > limit
        if (may_be_over and since_drop >= limit / 20) or (since_drop >= MB and self._disk_shortfall()):
            self.make_room()
        if added - self._added_at_look >= LOOK_EVERY_BYTES:
            with self._packs() as packs:
                self._added_at_look = added if packs.pack(only_if_many=True) else added - LOOK_EVERY_BYTES

    def make_room(self) -> bool:
        """Drop old versions if the store is over its limit or the disk is low. Says whether any went."""
        limit = self._settings().store_mb * MB
        dropped: list[OldVersion] = []
        with self._packs() as packs:
            contents = StoreContents(self._layout, packs)
            if (size := contents.size()) > limit and not self._disk_shortfall():
                packs.pack()
                size = contents.size()
            is_low = bool(self._disk_shortfall())
            self._added_at_drop = self._added() if is_low or size > limit else None
            allowance = min(limit, shutil.disk_usage(self._layout.data).total / 2) / 4
            # A pack holds differences, so what a version frees is known only afterwards.
            while excess := max(size - limit * TARGET if size > limit else 0, self._disk_shortfall()):
                if not (chosen := choose(contents.old_versions(), excess, allowance)):
                    break
                contents.drop(chosen)
                dropped += chosen
                size = contents.size()
            self._size_less_added = size - self._added()
            if size <= limit and not self._disk_shortfall():
                self._added_at_drop = None
            self._tell(dropped, size, is_low=is_low)
        return bool(dropped)

    def _tell(self, dropped: list[OldVersion], size: int, *, is_low: bool) -> None:
        limit = self._settings().store_mb
        if dropped:
            why = "The disk is running low" if is_low else f"The store had grown past store_mb ({number(limit)} MB)"
            paths = list(dict.fromkeys(version.path for version in dropped if version.path)) or ["files"]
            self._notice(
                f"{why}, so {count(len(dropped), 'old version')} of {some(paths)} had to go. "
                "The start, the best, the latest and each undo point are whole."
            )
        if size > limit * MB and not self._has_told_of_size:
            self._has_told_of_size = True
            self._notice(
                f"The store takes {size // MB:,} MB, over store_mb ({number(limit)} MB), and what is left in it is "
                "needed. `loop prune` frees archived runs."
            )

    def _disk_shortfall(self) -> float:
        """The bytes to free, if the disk is low."""
        disk = shutil.disk_usage(self._layout.site.store)
        wanted = min(LOW_DISK_BYTES, disk.total / 5)
        return wanted / TARGET - disk.free if disk.free < wanted else 0

    @contextmanager
    def _packs(self) -> Iterator[Packs]:
        """Lock the store. Tidying that fails, or is stopped, must not hold up the run: it loses nothing."""
        store = self._layout.site.store
        with locked(store) as lock:
            packs = Packs(store, lock, self._is_stopping)
            packs.remove_leftovers()
            try:
                yield packs
            except (OSError, Stopped) as error:
                self._added_at_drop = self._added_at_look = self._added()
                packs.remove_leftovers()
                if isinstance(error, OSError) and error.errno not in DISK_FULL:
                    self._notice(f"The store could not be tidied: {error}")
