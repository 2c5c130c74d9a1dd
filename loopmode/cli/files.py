"""`loop diff` and `loop restore`."""

import os
import sys
from typing import Annotated

import typer

from loopmode.cli import operator_only
from loopmode.cli.watching import RunName, find_run

DIFF_LIMIT_BYTES = 20_000_000
_COLOURS = (("diff --git ", "yellow"), ("@@", "cyan"), ("+", "green"), ("-", "red"))


def diff(
    iteration: Annotated[str | None, typer.Argument(metavar="N", help="A number or `best`. Default: the last.")] = None,
    paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Show only these.")] = None,
    run: RunName = None,
) -> None:
    """Show what an iteration changed."""
    from pathlib import Path

    from loopmode.core.text import plain
    from loopmode.files.snapshots import Snapshots
    from loopmode.runner import snapshot_names
    from loopmode.secrets.sources import masker

    layout = find_run(run)
    record = snapshot_names.iteration(layout, iteration)
    base = Path.cwd() if Path.cwd().is_relative_to(layout.project) else layout.project
    wanted = [os.path.relpath(base / path, layout.project) for path in paths or ()]
    patch = Snapshots(layout.site.store).diff(record.before, record.after, wanted, DIFF_LIMIT_BYTES)
    if not patch:
        print(f"Iteration {record.iteration} changed no file{' there' if paths else ''}.", file=sys.stderr)
    elif record.reverted:
        print(f"Iteration {record.iteration} was reverted. `loop restore` can bring it back.", file=sys.stderr)
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in masker(layout)(plain(patch)).split("\n")[:-1]:
        colour = coloured and next((colour for start, colour in _COLOURS if line.startswith(start)), None)
        print(typer.style(line, fg=colour) if colour else line)


def restore(
    target: Annotated[str, typer.Argument(metavar="N|best", help="0 is the start. A snapshot's id works too.")],
    run: RunName = None,
) -> None:
    """Bring back the files as an iteration left them.

    The present files are snapshotted first, and the command that undoes the restore is printed.
    """
    from loopmode.runner.restore import restore as restore_files

    operator_only("`loop restore`")
    restore_files(find_run(run), target, say=print)
