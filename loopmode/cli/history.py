"""`loop history` and `loop note`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from loopmode.cli.watching import RunName, find_run
from loopmode.core.errors import UsageError
from loopmode.core.text import one_line, plain

if TYPE_CHECKING:
    from loopmode.memory.history import Found, History

history = typer.Typer(help="Search and read everything that happened.", no_args_is_help=True)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_ANY_TEXT = {"ignore_unknown_options": True}  # Text may start with a dash.
_SINGULAR = {"decision": "decisions", "failure": "failed", "file": "files", "instruction": "instructions"}


def _history(run: str | None) -> "History":
    from loopmode.memory.history import History

    return History(find_run(run))


def _heading(found: "Found") -> str:
    status = f"superseded by {found.superseded_by}" if found.superseded_by else found.status
    return f"{found.id or f'#{found.iteration}'} {found.kind}" + (f" [{status}]" if status else "")


def _show(found: "list[Found]", *, as_json: bool, brief: bool = False) -> None:
    if as_json:
        print(json.dumps(found, default=vars))
    elif not found:
        print("Nothing found.")
    else:
        for item in found:
            print(plain(f"{_heading(item)}: {one_line(item.text, 100 if brief else len(item.text))}"))


@history.command(context_settings=_ANY_TEXT)
def search(
    text: Annotated[list[str], typer.Argument(help="Taken literally: no wildcards or operators.")],
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N", help="Show this many at most.")] = 30,
    brief: Annotated[bool, typer.Option("--brief", help="Shorter lines.")] = False,
    as_json: AsJson = False,
    run: RunName = None,
) -> None:
    """Find text in notes, facts and records, newest first."""
    found = _history(run).search(" ".join(text), limit + 1)
    _show(found[:limit], as_json=as_json, brief=brief)
    if len(found) > limit:
        print(f"There are more than {limit}. Narrow the search, or raise --limit.", file=sys.stderr)


@history.command()
def read(
    record: Annotated[str, typer.Argument(metavar="ID", help="A record such as 12.3, or a note such as N4.")],
    brief: Annotated[bool, typer.Option("--brief", help="Only its start, on one line.")] = False,
    as_json: AsJson = False,
    run: RunName = None,
) -> None:
    """Print one record in full."""
    found = _history(run).read(record, brief=brief)
    print(json.dumps(vars(found)) if as_json else plain(f"{_heading(found)}\n{found.text}"))


@history.command("list")
def list_(
    kind: Literal["instructions", "decisions", "failed", "files", "plan", "errors", "state", "open"],
    brief: Annotated[bool, typer.Option("--brief", help="Shorter lines.")] = False,
    as_json: AsJson = False,
    run: RunName = None,
) -> None:
    """List all of one kind, oldest first."""
    _show(_history(run).of_kind(kind), as_json=as_json, brief=brief)


def note(
    kind: Annotated[str, typer.Argument(help="decision, failed, plan, state, files or open.")],
    text: Annotated[list[str], typer.Argument(help="One line that makes sense without the conversation.")],
    supersedes: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A note or record that no longer holds. Repeatable.")
    ] = None,
    source: Annotated[list[str] | None, typer.Option(metavar="ID", help="A record that shows it. Repeatable.")] = None,
) -> None:
    """Record a decision or a failed approach for later turns.

    Prints the note's ID. Later prompts carry the note until another supersedes it.
    """
    from loopmode.memory import notes
    from loopmode.memory.facts import KINDS
    from loopmode.store.layout import Layout

    known = next((name for name in KINDS if name == _SINGULAR.get(kind, kind)), None)
    if known is None:
        raise UsageError(f'"{kind}" is no kind of note. Use decision, failed, plan, state, files or open.')
    print(notes.add(Layout.find_run(), known, " ".join(text), sources=source or (), supersedes=supersedes or ()).note)
