"""`loop prune`: frees a project's archived runs, and the data of projects that are gone."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from loopmode.files.git import require_git
from loopmode.files.packs import Packs
from loopmode.files.snapshots import locked
from loopmode.runner.store_contents import StoreContents, disk_bytes
from loopmode.store import location, lock
from loopmode.store.layout import Layout


@dataclass(frozen=True)
class Orphan:
    """The data of a project that is no longer where it was last seen."""

    project: Path
    data: Path
    size: int


def prune_archive(layout: Layout) -> tuple[int, int]:
    """Delete the archived runs, and all that only they need. Returns their number and the bytes that were freed."""
    runs, store = layout.archived_runs(), layout.site.store
    if not store.is_dir():
        return 0, 0
    require_git()
    size = disk_bytes(layout.data)
    with locked(store) as descriptor:
        for run in runs:
            run.log.unlink()  # From here on it is no run, even if the rest is cut short.
        for folder in layout.archive.glob("*"):
            shutil.rmtree(folder)
        packs = Packs(store, descriptor)
        packs.remove_leftovers()
        # A live runner may know a snapshot that it has not logged yet.
        StoreContents(layout, packs).drop_unused(with_trees=not layout.has_runner())
    return len(runs), max(0, size - disk_bytes(layout.data))


def orphans() -> list[Orphan]:
    owners = location.owners(location.state_home())
    gone = {data: owner for data, owner in owners.items() if location.is_gone(owner) and not lock.is_held(data)}
    return [Orphan(owner.folder, data, disk_bytes(data)) for data, owner in gone.items()]


def delete(orphan: Orphan) -> bool:
    """Delete an orphan's data, unless a runner has taken it meanwhile."""
    with lock.hold(orphan.data) as won:
        if won:
            shutil.rmtree(orphan.data)
        return won
