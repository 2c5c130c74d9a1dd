"""`loop diff` and `loop restore`."""

import os
import sys
from typing import Annotated

import typer

from loopmode.cli import operator_only

DIFF_LIMIT_BYTES = 20_000_000
_COLOURS = (("diff --git ", "yellow"), ("@@", "cyan"), ("+", "green"), ("-", "red"))


def diff(
    iteration: Annotated[str | None, typer.Argument(metavar="N", help="A number or `best`. Default: the last.")] = None,
    paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Show only these.")] = None,
) -> None:
    """Show what an iteration changed."""
    from pathlib import Path

    from loopmode.core.secrets import Masker
    from loopmode.core.text import plain
    from loopmode.system import timeline
    from loopmode.system.layout import Layout
    from loopmode.system.snapshots import Snapshots

    layout = Layout.find_run()
    record = timeline.iteration(layout, iteration)
    base = Path.cwd() if Path.cwd().is_relative_to(layout.project) else layout.project
    wanted = [os.path.relpath(base / path, layout.project) for path in paths or ()]
    patch = Snapshots(layout).diff(record.before, record.after, wanted, DIFF_LIMIT_BYTES)
    if not patch:
        print(f"Iteration {record.iteration} changed no file{' there' if paths else ''}.", file=sys.stderr)
    elif record.reverted:
        print(f"Iteration {record.iteration} was reverted. `loop restore` can bring it back.", file=sys.stderr)
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in Masker(os.environ)(plain(patch)).split("\n")[:-1]:
        colour = coloured and next((colour for start, colour in _COLOURS if line.startswith(start)), None)
        print(typer.style(line, fg=colour) if colour else line)


def restore(
    target: Annotated[str, typer.Argument(metavar="N|best", help="0 is the start. A snapshot's id works too.")],
) -> None:
    """Bring back the files as an iteration left them.

    The present files are snapshotted first, and the command that undoes the restore is printed.
    """
    from loopmode.core.state import RUNNING
    from loopmode.system import journal, timeline
    from loopmode.system.layout import Layout

    operator_only("`loop restore`")
    layout = Layout.find_run()
    with journal.exclusive(layout):
        state = journal.catch_up(layout).state
        wanted = timeline.target(layout, state, target)
        if (
            state.phase in RUNNING
        ):  # The runner died. Its last turn is recorded first, or the restore would be its work.
            from loopmode.run.salvage import stop_interrupted
            from loopmode.views.console import Console

            with Console(layout, live=False) as console:
                stop_interrupted(layout, console)
        timeline.restore(layout, wanted, say=print)
