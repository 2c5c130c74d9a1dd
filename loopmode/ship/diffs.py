"""The diff of a whole run, or of any two snapshots, as a patch or as a count of lines."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from loopmode.core.paths import Change
from loopmode.core.text import count
from loopmode.files.git import join, line, private_environment, run_git, split
from loopmode.files.snapshots import Snapshots

NAME_COLUMNS, BAR_COLUMNS = 70, 30


@dataclass(frozen=True)
class FileStat:
    path: str
    added: int = 0
    removed: int = 0
    is_text: bool = True


def as_snapshots(store: Path, changes: Sequence[Change]) -> tuple[str, str]:
    """Two snapshots that differ by just these changes."""
    before = _write_tree(store, ((change.path, change.old) for change in changes))
    return before, _write_tree(store, ((change.path, change.new) for change in changes))


def _write_tree(store: Path, files: Iterable[tuple[str, str | None]]) -> str:
    rows = join(f"{entry}\t{path}" for path, entry in files if entry)
    with tempfile.TemporaryDirectory() as scratch:
        env = private_environment(store) | {"GIT_INDEX_FILE": f"{scratch}/index"}
        run_git(["update-index", "--add", "--replace", "-z", "--index-info"], cwd=store, env=env, input=rows)
        return line(run_git(["write-tree", "--missing-ok"], cwd=store, env=env))


def file_stats(store: Path, a: str, b: str, paths: Sequence[str] = ()) -> list[FileStat]:
    """The lines added and removed in each file. One whose contents are no longer stored counts as binary."""
    snapshots = Snapshots(store)
    changes = [it for it in snapshots.changes(a, b) if not paths or any(_lies_in(it.path, path) for path in paths)]
    stored = [it for it in changes if all(snapshots.has(side) for side in (it.old, it.new) if side)]
    command = ["diff-tree", "-r", "-z", "--numstat", "--no-renames", *as_snapshots(store, stored)]
    rows = (row.split("\t", 2) for row in split(run_git(command, cwd=store, env=private_environment(store))))
    counted = {path: FileStat(path, int(added), int(removed)) for added, removed, path in rows if added != "-"}
    return [counted.get(it.path) or FileStat(it.path, is_text=False) for it in changes]


def _lies_in(path: str, place: str) -> bool:
    return Path(path).is_relative_to(os.path.normpath(place))


def totals(stats: Sequence[FileStat]) -> str:
    added, removed = sum(stat.added for stat in stats), sum(stat.removed for stat in stats)
    return f"{count(len(stats), 'file')} changed, +{added:,} -{removed:,}"


def stat_table(stats: Sequence[FileStat]) -> str:
    """A line for each file and one for the totals, in the manner of `git diff --stat`."""
    if not stats:
        return ""
    width = min(NAME_COLUMNS, max(len(stat.path) for stat in stats))
    most = max(BAR_COLUMNS, *(stat.added + stat.removed for stat in stats))

    def bar(sign: str, lines: int) -> str:
        return sign * max(lines * BAR_COLUMNS // most, min(lines, 1))

    def amount(stat: FileStat) -> str:
        bars = bar("+", stat.added) + bar("-", stat.removed)
        return f"{stat.added + stat.removed:>{len(str(most))}} {bars}".rstrip() if stat.is_text else "binary"

    rows = [f" {stat.path:<{width}} | {amount(stat)}" for stat in stats]
    return "\n".join([*rows, f" {totals(stats)}", ""])
