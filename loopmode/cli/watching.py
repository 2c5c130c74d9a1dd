"""Commands that show a run as it goes."""

import json
import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from loopmode.core.errors import UsageError

if TYPE_CHECKING:
    from loopmode.store.layout import Layout

RunName = Annotated[
    str | None,
    typer.Option("--run", metavar="NAME", help="An archived run: `last`, or a name from `loop stats --all`."),
]


def find_run(name: str | None) -> "Layout":
    """The current run, or the archived one whose name is or begins with `name`."""
    from loopmode.core.text import some
    from loopmode.store.layout import Layout

    layout = Layout.find()
    archived = {run.archived or "": run for run in layout.archived_runs()}
    if name is None:
        if archived and not layout.log.exists():
            raise UsageError("there is no current run. Add `--run last` for the one that was archived last.")
        return Layout.find_run()
    if not archived:
        raise UsageError("there is no archived run here. Leave out --run for the current one.")
    matches = [name] if name in archived else [known for known in archived if known.startswith(name)]
    if name == "last":
        matches = list(archived)[-1:]
    if len(matches) != 1:
        newest_first = (matches or list(archived))[::-1]
        raise UsageError(f'--run "{name}" does not name one archived run. Choose from: {some(newest_first)}.')
    return archived[matches[0]]


def status(as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False) -> None:
    """Show where the run stands, and what to do next."""
    from loopmode.store.layout import Layout
    from loopmode.views.status import Status, print_status, to_fields

    now = Status.read(Layout.find())
    if as_json:
        print(json.dumps(to_fields(now)))
    else:
        print_status(now)


def ls(as_json: Annotated[bool, typer.Option("--json", help="Print one JSON list.")] = False) -> None:
    """List your runs in all folders, those that need you first."""
    from loopmode.views import runs

    listed = runs.all_runs()
    if as_json:
        print(json.dumps([runs.to_fields(run) for run in listed]))
    else:
        runs.print_runs(listed)


def watch() -> None:
    """Attach the live view to the run.

    Leaving it, with q or Ctrl-C, leaves the run alone. Without a terminal it prints plain lines until the run ends.
    """
    from loopmode.views.live import terminal
    from loopmode.views.log import print_until_stopped

    layout = find_run(None)
    if not terminal.available():
        print_until_stopped(layout)
        return
    from loopmode.views.live.app import show

    for number in (signal.SIGTERM, signal.SIGHUP):  # Unwind, so that the terminal is restored.
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    show(layout)


def log(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing events as they happen.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the records, one JSON object a line.")] = False,
    run: RunName = None,
) -> None:
    """Print the run's events."""
    from loopmode.views.log import print_log

    print_log(find_run(run).log, follow=follow, as_json=as_json)
