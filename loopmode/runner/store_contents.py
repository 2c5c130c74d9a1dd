"""What a project's store holds for all of its runs, how much of it they still need, and dropping the rest."""

import bisect
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from loopmode.core.state import State
from loopmode.files.backup.catalog import Version, stored_catalog
from loopmode.files.backup.copies import Copies
from loopmode.files.packs import Packs
from loopmode.files.retention import OldVersion
from loopmode.files.snapshots import ID_DIGITS
from loopmode.store import log
from loopmode.store.layout import Layout

# Ids are found by their looks, so that one in a record's new field is not overlooked. Those of commits match nothing.
_ID = re.compile(rb"\b[0-9a-f]{40}\b")
_UNDO_POINT = re.compile(rb"loop restore ([0-9a-f]{%d})\b" % ID_DIGITS)


def disk_bytes(folder: Path) -> int:
    """The space that deleting a folder would free. A file that has another name, as in the project, takes none."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = os.lstat(f"{parent}/{name}")
                total += status.st_blocks * 512 if status.st_nlink == 1 else 0
    return total


class StoreContents:
    """The caller holds the store's lock."""

    def __init__(self, layout: Layout, packs: Packs) -> None:
        self._layout, self._packs, self._copies = layout, packs, Copies(layout.site.backup_copies)
        self._runs = [layout, *reversed(layout.archived_runs())]  # Newest first.

    def size(self) -> int:
        """The bytes of the snapshots and the backups."""
        site = self._layout.site
        kept_aside = (folder for run in self._runs for folder in (run.site.lost_commits, run.site.set_aside))
        return sum(map(disk_bytes, (site.store, site.mirror, *kept_aside))) + sum(self._copy_sizes().values())

    def old_versions(self) -> list[OldVersion]:
        return [*self._old_in_snapshots(), *self._old_in_backups()]

    def drop(self, versions: Collection[OldVersion]) -> None:
        copies = {version.name for version in versions if version.is_backup}
        for run in self._runs if copies else ():
            with stored_catalog(run.site.backup_catalog) as catalog:
                self._copies.remove(copies)  # First, since a full disk has no room for the catalog's change.
                catalog.forget_copies([version for version in catalog.with_copies() if version.copy in copies])
        if objects := {version.name for version in versions if not version.is_backup}:
            self._packs.remove(objects)

    def drop_unused(self, *, with_trees: bool) -> None:
        """Drop all that no run names."""
        names = [name for run in self._runs for name in (*_logged_ids(run), *self._needed_ids(run))]
        used = self._packs.reachable(names)
        stored = self._packs.describe()
        self._packs.remove({it.id for it in stored if it.id not in used and (with_trees or not it.is_tree)})
        listed = {version.copy for run in self._runs for version in _copied_versions(run)}
        self._copies.remove(self._copies.sizes(()).keys() - listed)

    def _old_in_snapshots(self) -> Iterator[OldVersion]:
        needed = self._packs.reachable(name for run in self._runs for name in self._needed_ids(run))
        paths = self._packs.reachable(name for run in self._runs for name in reversed(_logged_ids(run)))
        recency = {id: 1 - position / len(paths) for position, id in enumerate(paths)}
        for it in self._packs.describe():
            if not it.is_tree and it.id not in needed:  # Without its trees, a snapshot could not say what it lacks.
                yield OldVersion(it.id, paths.get(it.id, ""), it.size, it.disk_bytes, recency.get(it.id, 0))

    def _old_in_backups(self) -> Iterator[OldVersion]:
        needed: set[str] = set()
        last_use: dict[str, Version] = {}  # Oldest first.
        for run in reversed(self._runs):
            state = log.catch_up(run).state
            with stored_catalog(run.site.backup_catalog) as catalog:
                moments = catalog.moments(_needed_iterations(state))
                for version in sorted(catalog.with_copies(), key=lambda version: version.until or 0):
                    last_use[version.copy] = version
                    if _lasts_through_any(version, moments):
                        needed.add(version.copy)
        recency = {name: position / len(last_use) for position, name in enumerate(last_use)}
        for name, size in self._copy_sizes().items():
            if size and name not in needed:
                path = last_use[name].path if name in last_use else ""
                yield OldVersion(name, path, size, size, recency.get(name, 0), is_backup=True)

    def _copy_sizes(self) -> dict[str, int]:
        with stored_catalog(self._layout.site.backup_catalog) as catalog:
            return self._copies.sizes(catalog.current_copies())

    def _needed_ids(self, run: Layout) -> list[str]:
        """The start, the best, the latest, each undo point, and what else the run names, such as protected files."""
        state, site = log.catch_up(run).state, run.site
        records = [log.find_iteration(run.log, number) for number in _needed_iterations(state) if number]
        texts = [repr(held).encode() for held in (state, *records)]
        texts += [file.read_bytes() for file in (*run.run.glob("*.json"), run.origin) if file.exists()]
        found = [id for text in texts for id in _ID.findall(text)]
        found += [id for line in log.lines(run.log) for id in _UNDO_POINT.findall(line)]
        return [*(id.decode() for id in found), *self._packs.indexed(site.index)]


def _needed_iterations(state: State) -> set[int]:
    return {0, state.best_iteration or 0, state.iteration}


def _logged_ids(run: Layout) -> list[str]:
    return [id.decode() for line in log.lines(run.log) for id in _ID.findall(line)]


def _copied_versions(run: Layout) -> list[Version]:
    with stored_catalog(run.site.backup_catalog) as catalog:
        return catalog.with_copies()


def _lasts_through_any(version: Version, moments: list[int]) -> bool:
    first = bisect.bisect_left(moments, version.since)
    return version.until is None or (first < len(moments) and moments[first] < version.until)
