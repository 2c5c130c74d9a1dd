"""The operator's two lanes: steering and follow-ups."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopmode.cli import operator_only

if TYPE_CHECKING:
    from loopmode.core.records import Lane
    from loopmode.steering.queue import Queue

Text = Annotated[str, typer.Argument(help="A message, /compact [FOCUS], /reload, /model M, or /TEMPLATE ARGS.")]
Attachments = Annotated[
    list[Path] | None, typer.Option("--attach", metavar="FILE", help="An image or a file. Repeatable.")
]
RowId = Annotated[int, typer.Argument(metavar="ID", help="As `loop queue list` shows it.")]

queue = typer.Typer(help="Queue follow-ups, and edit what is queued.", no_args_is_help=True)


def steer(
    text: Text,
    now: Annotated[bool, typer.Option("--now", help="Interrupt the running turn.")] = False,
    attach: Attachments = None,
) -> None:
    """Tell the agent something, in this turn and all later ones.

    It stands until `loop queue remove` takes it back.

    Example: loop steer "skip OAuth for now"
    """
    _add("steer", text, attach, now=now)


@queue.command()
def add(text: Text, attach: Attachments = None) -> None:
    """Add a follow-up, which gets an iteration of its own."""
    _add("follow_up", text, attach)


@queue.command("list")
def list_(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show the queued rows and the standing steering."""
    import json

    from loopmode.core.text import one_line
    from loopmode.steering.queue_file import stored_queue
    from loopmode.store.layout import Layout

    stored = stored_queue(Layout.find_run()).read()
    rows = [*(row for row in stored.rows if row.status != "pending"), *stored.pending()]
    if as_json:
        print(json.dumps([{**vars(row), "paused": stored.paused and row.status == "pending"} for row in rows]))
        return
    for row in rows:
        attached = f" (+{len(row.attachments)} attached)" if row.attachments else ""
        print(f"{row.id:>3}  {row.lane.replace('_', '-'):9}  {row.status:8}  {one_line(row.text)}{attached}")
    if stored.paused:
        print("The queue is paused. `loop queue resume` delivers its rows.")
    if not rows:
        print("The queue is empty.")


@queue.command()
def edit(row: RowId, text: Text) -> None:
    """Reword a row that has not been delivered."""
    with _editing(f"Row {row} is changed.") as rows:
        rows.edit(row, _masked(text))


@queue.command()
def remove(row: RowId) -> None:
    """Remove a row, or take back standing steering."""
    with _editing(f"Row {row} is removed.") as rows:
        rows.remove(row)


@queue.command()
def move(row: RowId, position: Annotated[int, typer.Argument(min=1, help="1 is the front of its lane.")]) -> None:
    """Move a row within its lane."""
    with _editing(f"Row {row} is moved.") as rows:
        rows.move(row, position)


@queue.command()
def pause() -> None:
    """Hold the rows back. The run goes on."""
    with _editing("The queue is paused.") as rows:
        rows.paused = True


@queue.command()
def resume() -> None:
    """Deliver rows again."""
    with _editing("The queue is running.") as rows:
        rows.paused = False


@contextmanager
def _editing(confirmation: str = "") -> Iterator["Queue"]:
    from loopmode.steering.queue_file import editing_queue
    from loopmode.store.layout import Layout

    operator_only("Changing the queue")
    with editing_queue(Layout.find_run()) as rows:
        yield rows
    if confirmation:
        print(confirmation)


def _masked(text: str) -> str:
    from loopmode.secrets.sources import masker
    from loopmode.store.layout import Layout

    return masker(Layout.find())(text.encode(errors="replace").decode())


def _add(lane: "Lane", text: str, attach: list[Path] | None, *, now: bool = False) -> None:
    from loopmode.steering.arrival import arrival
    from loopmode.steering.attachments import keep_attachment
    from loopmode.store import log
    from loopmode.store.layout import Layout

    layout = Layout.find_run()
    if text.lstrip().startswith("/"):
        from loopmode.steering.messages import require_no_override

        require_no_override(layout, text)
    state = log.read_state(layout)
    with _editing() as rows:
        row = rows.add(lane, _masked(text), now=now)
        row.attachments = tuple(keep_attachment(layout, path) for path in attach or [])
    print(f"Queued as row {row.id}. {arrival(row, rows, state)}")
