"""Brings back a work folder that was deleted or emptied. It needs nothing that was in the folder."""

import os
from collections.abc import Callable
from pathlib import Path

from loopmode.files import checkout
from loopmode.files.backup import restoring
from loopmode.files.backup.catalog import stored_catalog
from loopmode.files.backup.mirror import original_of
from loopmode.files.backup.repository import Look, RepositoryBackup, Reviewed
from loopmode.files.snapshots import EMPTY, Snapshots
from loopmode.store.layout import SitePaths

MASS_FILES = 3  # Fewer are no mass deletion, even if they were all.
MANY_FILES = 100  # So many are one, however many are left.


def repository_of(paths: SitePaths) -> Path | None:
    """The git folder that is backed up, if this run has worked in a repository."""
    return original_of(paths) if paths.beginning.exists() else None


def review_repository(paths: SitePaths, look: Look, notice: Callable[[str], None]) -> Reviewed:
    """Compare a run's repository with its backup while no runner does."""
    git_dir = repository_of(paths)
    return RepositoryBackup(paths, git_dir, notice).review(look) if git_dir else Reviewed()


def is_mass_deletion(snapshots: Snapshots, before: str, after: str) -> bool:
    """Whether most files of a snapshot, or very many, are gone from another. Those that were moved are not."""
    changes = snapshots.changes(before, after)
    arrived = {change.new for change in changes}
    gone = sum(change.new is None and change.old not in arrived for change in changes)
    return gone >= MANY_FILES or (gone >= MASS_FILES and 2 * gone > len(snapshots.changes(EMPTY, before)))


def is_mostly_gone(paths: SitePaths, folder: Path, tree: str) -> bool:
    """Whether the folder lacks most files of a snapshot."""
    files = Snapshots(paths.store).changed_paths(EMPTY, tree)
    return 2 * sum(os.path.lexists(folder / path) for path in files) < len(files) or not folder.is_dir()


def put_back_missing(paths: SitePaths, folder: Path, tree: str, notice: Callable[[str], None]) -> list[str]:
    """Make each file of a snapshot and of the latest backup that the folder lacks, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    snapshots = Snapshots(paths.store)
    missing = [change for change in snapshots.changes(EMPTY, tree) if not os.path.lexists(folder / change.path)]
    with stored_catalog(paths.backup_catalog) as catalog:
        latest = catalog.latest()
        applied = checkout.apply(folder, snapshots, missing)
        others = restoring.bring_back(paths, folder, catalog.during(latest) if latest else ())
        if latest:
            restoring.reset_modes(catalog, folder, latest.first, applied.done)
    others.lost += applied.spared
    others.tell_of_losses(notice)
    return sorted([*applied.done, *others.done])
