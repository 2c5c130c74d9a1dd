"""The diff of the whole run, for the head of the report."""

from contextlib import suppress
from dataclasses import dataclass

from loopmode.core.state import State
from loopmode.files.snapshots import Snapshots
from loopmode.ship import diffs
from loopmode.ship.history import read_history
from loopmode.store.layout import Layout

PATCH_BYTES = 100_000


@dataclass(frozen=True)
class WholeDiff:
    files: list[diffs.FileStat]
    patch: str

    @property
    def totals(self) -> str:
        return diffs.totals(self.files)


def whole_diff(layout: Layout, state: State) -> WholeDiff | None:
    store = layout.site.store
    with suppress(OSError):  # The rest of the report needs neither git nor a store that can be written.
        if changes := read_history(layout, state).changes():
            before, after = diffs.as_snapshots(store, changes)
            patch = Snapshots(store).diff(before, after, limit=PATCH_BYTES)
            return WholeDiff(diffs.file_stats(store, before, after), patch)
    return None
