"""Packs the snapshot store, and removes objects from it.

In a pack, a version of a file is stored as its difference from another. New objects are packed together with the
smallest packs, so that each pack is at least twice the size of all smaller ones: there are few, and an object is seldom
written again. A new pack is complete before anything is deleted, so a crash or a stop loses nothing.
"""

import itertools
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopmode.files.git import line, private_environment, run_git
from loopmode.files.objects import Lost, objects_of
from loopmode.files.snapshots import Snapshots
from loopmode.process.spawn import never

MANY_OBJECTS, MANY_BYTES = 1000, 150_000_000
STEP_BYTES = 400_000_000  # Of loose objects at a time, so that a large project's are spread over several turns.
# A narrow search for similar objects, in bounded memory: it runs between turns, on files of up to 50 MB.
_PACK_OBJECTS = ("pack-objects", "-q", "--delta-base-offset", "--window=4", "--window-memory=400m", "--compression=1")
_DESCRIPTION = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(objectsize:disk)"


@dataclass(frozen=True)
class StoredObject:
    id: str
    is_tree: bool
    size: int
    disk_bytes: int


def packs_to_merge(sizes: Sequence[int], new_bytes: int) -> int:
    """How many of the smallest packs to merge with new objects. `sizes` is in ascending order."""
    merged, total = 0, new_bytes
    for position, size in enumerate(sizes, 1):
        if size < 2 * total:
            merged = position
        total += size
    return merged


class Packs:
    """The caller holds the store's lock, and passes its descriptor so that git inherits it."""

    def __init__(self, store: Path, lock: int, is_stopping: Callable[[], bool] = never) -> None:
        self._store, self._lock, self._is_stopping = store, lock, is_stopping
        self._folder, self._objects = store / "objects/pack", objects_of(store)

    def loose(self) -> dict[str, int]:
        """The objects that are in no pack, with the bytes that each takes on disk."""
        files = self._store.glob("objects/??/[0-9a-f]*")
        return {file.parent.name + file.name: file.stat().st_blocks * 512 for file in files}

    def remove_leftovers(self) -> None:
        """Delete what a git that was killed, or met a full disk, had half written."""
        unindexed = [pack for pack in self._packs() if not pack.with_suffix(".idx").exists()]
        for file in (*self._store.glob("objects/*/tmp_*"), *unindexed):
            file.unlink()

    def pack(self, *, only_if_many: bool = False) -> bool:
        """Pack loose objects, as far as the disk has room for a second copy. Says whether that is all for now."""
        everything, packs = self.loose(), self._packs()
        if only_if_many and len(everything) < MANY_OBJECTS and sum(everything.values()) < MANY_BYTES:
            return True
        room = shutil.disk_usage(self._store).free // 2
        totals = zip(everything, itertools.accumulate(everything.values()), strict=True)
        loose = [id for id, total in totals if total <= min(room, STEP_BYTES)]
        if not loose:
            return True
        new_bytes = sum(everything[id] for id in loose)
        merged = packs[: packs_to_merge([pack.stat().st_size for pack in packs], new_bytes)]
        if new_bytes + sum(pack.stat().st_size for pack in merged) > room:
            merged = []
        readable = self.describe(loose)
        names = self._names(stored.id for stored in readable if stored.is_tree)
        rows = [f"{stored.id} {names.get(stored.id, '')}" for stored in readable]
        self._replace(merged, [*rows, *(id for pack in merged for id in self._ids_in(pack))])
        self._remove_loose(stored.id for stored in readable)
        return len(loose) == len(everything)

    def remove(self, ids: Collection[str]) -> None:
        """Delete objects. Loose ones go first, which needs no room and makes some for rewriting the packs."""
        self._remove_loose(ids)
        for pack in self._packs():
            held = self._ids_in(pack)
            if len(kept := [id for id in held if id not in ids]) < len(held):
                self._replace([pack], kept)

    def describe(self, names: Iterable[str] | None = None) -> list[StoredObject]:
        """Describe the objects with these ids, or starts of ids, that the store holds. None stands for all."""
        everything = ["--batch-all-objects"] if names is None else []
        output = self._git("cat-file", "--buffer", _DESCRIPTION, *everything, lines=names or ())
        rows = (row for row in map(str.split, output.decode().splitlines()) if len(row) == 4)
        return [StoredObject(id, kind == "tree", int(size), int(disk)) for id, kind, size, disk in rows]

    def reachable(self, names: Iterable[str]) -> dict[str, str]:
        """The objects that these name or contain, each with a path, in the order of the first name to reach each."""
        held = [stored.id for stored in self.describe(dict.fromkeys(names))]
        output = self._git("rev-list", "--objects", "--missing=allow-any", "--stdin", lines=held) if held else b""
        return {row[:40]: row[41:] for row in os.fsdecode(output).split("\n") if row}

    def indexed(self, index: Path) -> list[str]:
        """The objects that a work folder's index names."""
        rows = self._git("ls-files", "--stage", GIT_INDEX_FILE=str(index)).splitlines()
        return [row.split()[1].decode() for row in rows]

    def _names(self, trees: Iterable[str]) -> dict[str, str]:
        """A file name for each object in these trees. git looks for similar objects among those of one name."""
        snapshots = Snapshots(self._store)
        names: dict[str, str] = {}
        for tree in trees:
            with suppress(Lost):
                names |= {id.hex(): name.hex() for _, name, id in snapshots.rows(tree)}
        return names

    def _replace(self, packs: Sequence[Path], rows: Sequence[str]) -> None:
        self._folder.mkdir(exist_ok=True)
        new = line(self._git(*_PACK_OBJECTS, str(self._folder / "pack"), lines=rows)) if rows else ""
        for pack in packs:
            if pack.stem != f"pack-{new}":
                for suffix in (".idx", ".rev", ".pack"):
                    pack.with_suffix(suffix).unlink(missing_ok=True)
        self._objects.close()

    def _remove_loose(self, ids: Iterable[str]) -> None:
        for id in ids:
            self._objects.loose_file(id).unlink(missing_ok=True)

    def _packs(self) -> list[Path]:
        return sorted(self._folder.glob("pack-*.pack"), key=lambda pack: pack.stat().st_size)

    def _ids_in(self, pack: Path) -> list[str]:
        index = pack.with_suffix(".idx").read_bytes()
        listed = run_git(["show-index"], cwd=self._store, env=private_environment(self._store), input=index)
        return [row.split()[1] for row in listed.decode().splitlines()]

    def _git(self, *args: str, lines: Iterable[str] = (), **variables: str) -> bytes:
        return run_git(
            args,
            cwd=self._store,
            env=private_environment(self._store) | variables,
            input="".join(f"{row}\n" for row in lines).encode(),
            inherit=(self._lock,),
            is_stopping=self._is_stopping,
        )
