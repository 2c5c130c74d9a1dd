"""Brings back a work folder that was deleted or emptied. It needs nothing that was in the folder."""

import os
from collections.abc import Callable
from pathlib import Path

from loopmode.files import checkout
from loopmode.files.backup import restoring
from loopmode.files.backup.catalog import stored_catalog
from loopmode.files.backup.mirror import original_of
from loopmode.files.backup.repository import RepositoryBackup
from loopmode.files.snapshots import EMPTY, Snapshots
from loopmode.store.layout import SitePaths


def put_back_repository(paths: SitePaths, notice: Callable[[str], None]) -> bool:
    """Put back a repository that is gone or unreadable, and say so. A readable one may be the user's, and stays."""
    if not (git_dir := original_of(paths)):
        return False
    backup = RepositoryBackup(paths, git_dir, notice)
    is_due = backup.is_destroyed() and backup.is_unreadable()
    if is_due:
        backup.put_back()
    return is_due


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
