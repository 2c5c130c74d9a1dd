"""Merges the changes between two snapshots into a folder's files: all of them, or none."""

import os
import posixpath
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.paths import Change, is_cache, parents
from loopmode.core.text import some
from loopmode.files import checkout
from loopmode.files.checkout import UNSTORABLE, entry_on_disk
from loopmode.files.git import GitError, private_environment, run_git
from loopmode.files.snapshots import SYMLINK, Snapshots, blob_id


class Conflict(Exception):
    """The paths that were changed on both sides, in ways that do not merge."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths


def work_in(changes: Sequence[Change], protected: Mapping[str, str]) -> list[Change]:
    """The changes without a tampered check, and without dependency folders that an agent's `git add` tracked."""
    tampered = {change.path for change in changes if protected.get(change.path, change.new) != change.new}
    added = {place for change in changes if not change.old for place in (change.path, *parents(change.path))}
    left = tampered | {place for place in added if is_cache(place) and not is_cache(posixpath.dirname(place))}
    return [change for change in changes if left.isdisjoint((change.path, *parents(change.path)))]


def plan_merge(folder: Path, store: Path, changes: Sequence[Change]) -> list[Change]:
    """What to change in the folder so that it holds these changes as well as its own. Raises Conflict."""
    planned, conflicts = [], []
    deleted = {change.path for change in changes if change.new is None}
    for change in changes:
        present = entry_on_disk(folder, change.path)
        if present == change.new:
            continue
        try:
            if present == UNSTORABLE or (change.new and _is_in_the_way(folder, change.path, deleted)):
                raise Conflict([change.path])
            if present and present != change.old:
                Snapshots(store).store(_content(folder / change.path))
            merged = change.new if present == change.old else _merged(store, change, present)
            planned += [Change(change.path, present, merged)] if merged != present else []
        except Conflict:
            conflicts.append(change.path)
    if conflicts:
        raise Conflict(conflicts)
    return planned


def carry_out(folder: Path, snapshots: Snapshots, planned: Sequence[Change]) -> None:
    """Make the planned changes. If one cannot be made, those that were are undone."""
    spared = [change.path for change in planned]
    try:
        spared = checkout.apply(folder, snapshots, planned).spared
    finally:
        if spared:
            checkout.apply(folder, snapshots, [Change(it.path, it.new, it.old) for it in planned])
    if spared:
        raise UsageError(f"nothing was changed, since {some(spared)} cannot be written. Look at the permissions.")


def _content(file: Path) -> bytes:
    return os.fsencode(file.readlink()) if file.is_symlink() else file.read_bytes()


def _is_in_the_way(folder: Path, path: str, deleted: Collection[str]) -> bool:
    """Whether a file stays where a folder is needed for this path, or a folder with files where the file is."""
    if any(entry_on_disk(folder, parent) and parent not in deleted for parent in parents(path)):
        return True
    inside = () if (folder / path).is_symlink() else (folder / path).rglob("*")
    return any(not file.is_dir() and str(file.relative_to(folder)) not in deleted for file in inside)


def _merged(store: Path, change: Change, present: str | None) -> str:
    """The entry of a three-way merge, which is stored."""
    snapshots, sides = Snapshots(store), [side for side in (present, change.old, change.new) if side]
    if len(sides) < 3 or any(side.startswith(SYMLINK) for side in sides):
        raise Conflict([change.path])
    modes, contents = [side.split()[0] for side in sides], [snapshots.read(side) for side in sides]
    with tempfile.TemporaryDirectory() as scratch:
        names = ("ours", "base", "theirs")
        for name, content in zip(names, contents, strict=True):
            Path(scratch, name).write_bytes(content)
        try:
            run_git(["merge-file", "-q", *names], cwd=Path(scratch), env=private_environment(store))
        except GitError as error:  # Also for binary files.
            raise Conflict([change.path]) from error
        merged = Path(scratch, "ours").read_bytes()
    snapshots.store(merged)
    return f"{modes[0] if modes[1] == modes[2] else modes[2]} {blob_id(merged)}"
