"""`loop prune`: frees a project's archived runs, and the data of projects that are gone."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from loopmode.core.state import last_tree
from loopmode.files.backup.deleted_folder import is_mostly_gone
from loopmode.files.git import require_git
from loopmode.files.packs import Packs
from loopmode.files.snapshots import locked
from loopmode.files.worktree import worktree_folder
from loopmode.runner.store_contents import StoreContents, disk_bytes
from loopmode.store import link, location, lock, log
from loopmode.store.layout import Layout


@dataclass(frozen=True)
class Orphan:
    """The data of a project that is no longer where it was last seen."""

    project: Path
    data: Path
    size: int
    is_deleted: bool  # Or else it may only have been moved, or be on a disk that is not mounted.


@dataclass(frozen=True)
class OnlyCopy:
    """An archived run that may hold something of the user's that is nowhere else."""

    run: Layout
    what: str


def only_copies(layout: Layout) -> list[OnlyCopy]:
    return [OnlyCopy(run, what) for run in layout.archived_runs() if (what := _only_copy_in(run))]


def _only_copy_in(run: Layout) -> str | None:
    require_git()
    if any(run.site.set_aside.glob("*")):
        return f"what loop set aside in {run.site.set_aside}"
    if any(run.site.lost_commits.glob("*")):
        return "commits that the repository lost"
    state = log.catch_up(run).state
    tree, folder = last_tree(state), worktree_folder(run, state)
    if run.outlived_folder.exists() or (tree and not folder and is_mostly_gone(run.site, run.project, tree)):
        return "files that the project no longer has"
    return None


def prune_archive(layout: Layout, spared: Collection[Layout]) -> tuple[int, int]:
    """Delete archived runs, and all that only they need. Returns their number and the bytes that were freed."""
    runs, store = [run for run in layout.archived_runs() if run not in spared], layout.site.store
    if not store.is_dir():
        return 0, 0
    require_git()
    size = disk_bytes(layout.data)
    with locked(store) as descriptor:
        for run in runs:
            run.log.unlink()  # From here on it is no run, even if the rest is cut short.
        for folder in set(layout.archive.glob("*")).difference(run.run for run in spared):
            shutil.rmtree(folder)
        packs = Packs(store, descriptor)
        packs.remove_leftovers()
        # A live runner may know a snapshot that it has not logged yet.
        StoreContents(layout, packs).drop_unused(with_trees=not layout.has_runner())
    return len(runs), max(0, size - disk_bytes(layout.data))


def orphans() -> list[Orphan]:
    owners = location.owners(location.state_home())
    gone = {data: owner for data, owner in owners.items() if location.is_gone(owner) and not lock.is_held(data)}
    return [Orphan(owner.folder, data, disk_bytes(data), link.is_deleted(data)) for data, owner in gone.items()]


def delete(orphan: Orphan) -> bool:
    """Delete an orphan's data, unless a runner has taken it meanwhile."""
    with lock.hold(orphan.data) as won:
        if won:
            shutil.rmtree(orphan.data)
        return won
