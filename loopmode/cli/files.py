"""`loop diff`, `loop restore` and `loop prune`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from loopmode.cli import operator_only
from loopmode.cli.watching import RunName, find_run

DIFF_LIMIT_BYTES = 20_000_000
_COLOURS = (("diff --git ", "yellow"), ("@@", "cyan"), ("+", "green"), ("-", "red"))


def diff(
    span: Annotated[
        str | None,
        typer.Argument(metavar="N|A..B|all", help="A number or `best`, two of them, or the run. Default: the last."),
    ] = None,
    paths: Annotated[list[str] | None, typer.Argument(metavar="PATH", help="Show only these.")] = None,
    stat: Annotated[bool, typer.Option("--stat", help="Only count the changed lines of each file.")] = False,
    run: RunName = None,
) -> None:
    """Show what an iteration, a span or the whole run changed."""
    from loopmode.core.text import plain
    from loopmode.files.snapshots import Snapshots
    from loopmode.runner.diffing import span_of
    from loopmode.secrets.sources import masker
    from loopmode.ship.diffs import file_stats, stat_table

    layout = find_run(run)
    store, found, wanted = layout.site.store, span_of(layout, span), _from_project(layout.project, paths)
    if stat:
        patch = stat_table(file_stats(store, found.before, found.after, wanted))
    else:
        patch = Snapshots(store).diff(found.before, found.after, wanted, DIFF_LIMIT_BYTES)
    if not patch:
        print(f"{found.label} changed no file{' there' if paths else ''}.", file=sys.stderr)
    elif found.remark:
        print(found.remark, file=sys.stderr)
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in masker(layout)(plain(patch)).split("\n")[:-1]:
        colour = coloured and next((colour for start, colour in _COLOURS if line.startswith(start)), None)
        print(typer.style(line, fg=colour) if colour else line)


def restore(
    target: Annotated[
        str | None,
        typer.Argument(metavar="N|best", help="0 is the start. A snapshot's id works too. Default: what is missing."),
    ] = None,
    paths: Annotated[list[str] | None, typer.Argument(metavar="PATH", help="Restore only these.")] = None,
    ignored: Annotated[bool, typer.Option("--ignored", help="Only bring back ignored files that are missing.")] = False,
    run: RunName = None,
) -> None:
    """Bring back the files as an iteration left them, or whatever was deleted.

    The present files are snapshotted first, and the command that undoes the restore is printed.
    """
    from loopmode.core.errors import UsageError
    from loopmode.runner import restore as restoring

    operator_only("`loop restore`")
    layout = find_run(run)
    if target is not None:
        restoring.restore(layout, target, restoring.Part(_from_project(layout.project, paths), ignored), say=print)
    elif ignored:
        raise UsageError("--ignored needs an iteration, as in `loop restore 0 --ignored`.")
    else:
        restoring.restore_missing(layout, say=print)


def prune(
    yes: Annotated[bool, typer.Option("--yes", help="Also delete what may be an only copy.")] = False,
) -> None:
    """Delete this project's archived runs, and list the runs of projects that are gone."""
    from loopmode.core.text import count, plain
    from loopmode.runner import prune as pruning
    from loopmode.store.layout import Layout

    operator_only("`loop prune`")
    layout = Layout.find()
    spared = [] if yes else pruning.only_copies(layout)
    runs, freed = pruning.prune_archive(layout, [it.run for it in spared])
    if runs or not spared:
        print(f"Deleted {count(runs, 'archived run')}, and freed {_size(freed)}." if runs else "No archived runs here.")
    for it in spared:
        print(plain(f"Kept {it.run.archived}, which may hold the only copy of {it.what}. `--yes` deletes it."))
    orphans = pruning.orphans()
    for orphan in orphans:
        what = "Gone:" if orphan.is_deleted else "Moved or out of reach, and kept:"
        if yes and orphan.is_deleted and pruning.delete(orphan):
            what = "Deleted the runs of"
        print(plain(f"{what} {orphan.project} ({_size(orphan.size)} in {orphan.data})"))
    if not all(orphan.is_deleted for orphan in orphans):
        print("Run `loop status` in a project that you moved. If it is gone for good, delete that folder yourself.")
    if any(orphan.is_deleted for orphan in orphans) and not yes:
        print(
            "What is gone may have no other copy: `loop restore`, in a new folder of the same name, brings a project "
            "back. If you moved one to another disk, run `loop status` in it. `loop prune --yes` deletes the rest."
        )


def _from_project(project: Path, paths: list[str] | None) -> list[str]:
    """Paths as they were typed, from the project's folder."""
    base = Path.cwd() if Path.cwd().is_relative_to(project) else project
    return [os.path.relpath(base / path, project) for path in paths or ()]


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
