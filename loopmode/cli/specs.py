"""`loop spec` and `loop feedback`."""

import json
import os
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from loopmode.cli import operator_only
from loopmode.core.text import count, plain

if TYPE_CHECKING:
    from loopmode.specs.specs import Author, Spec
    from loopmode.store.layout import Layout

spec = typer.Typer(help="Hard requirements, closed by evidence.", no_args_is_help=True)
feedback = typer.Typer(help="Standing criticism of how the agent works.", no_args_is_help=True)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Global = Annotated[bool, typer.Option("--global", help="For all of your projects.")]


def _layout(*, create: bool = False) -> "Layout":
    """The project's layout, which needs no run: specs and feedback may come before any goal."""
    from loopmode.store.layout import Layout

    layout = Layout.find()
    if create:
        layout.create()
    return layout


def _author() -> "Author":
    phase = os.environ.get("LOOP_PHASE")
    return "operator" if not phase else "prepare" if phase == "prepare" else "agent"


@spec.command("add")
def add_spec(
    text: Annotated[str, typer.Argument(help="One requirement that can be shown to be met.")],
    priority: Annotated[Literal["must", "should", "nice"], typer.Option(help="Only a must holds the run.")] = "must",
    area: Annotated[str | None, typer.Option(help="A label, such as api.")] = None,
    parent: Annotated[str | None, typer.Option(metavar="ID", help="The spec that this is a part of.")] = None,
    supersedes: Annotated[str | None, typer.Option(metavar="ID", help="The spec that this replaces.")] = None,
    verify: Annotated[str | None, typer.Option(metavar="CMD", help="loop runs this; exit 0 means met.")] = None,
) -> None:
    """Add a spec and print its ID."""
    from loopmode.specs import specs

    added = specs.add(
        _layout(create=True),
        text,
        author=_author(),
        priority=priority,
        area=area,
        parent=parent,
        supersedes=supersedes,
        verify=verify,
    )
    print(added.id)


@spec.command("list")
def list_specs(as_json: AsJson = False) -> None:
    """Show the tree of specs."""
    from loopmode.specs import specs

    tree = list(specs.document(_layout()).read().tree())
    if as_json:
        print(json.dumps([vars(item) for _, item in tree]))
    else:
        lines = ["  " * depth + line for depth, item in tree for line in _spec_lines(item)]
        print(plain("\n".join(lines)) or 'No specs. Add one with `loop spec add "..."`.')


def _spec_lines(item: "Spec") -> list[str]:
    labels = ", ".join(filter(None, (item.priority, item.area)))
    details = {
        "supersedes": item.supersedes,
        "verify": item.verify,
        "evidence": item.evidence,
        "code": ", ".join(item.code),
        "tests": ", ".join(item.tests),
    }
    heading = f"{item.id} [{item.status}] ({labels}) {item.text}"
    return [heading, *(f"    {name}: {value}" for name, value in details.items() if value)]


@spec.command("set")
def set_spec(
    spec_id: Annotated[str, typer.Argument(metavar="ID")],
    status: Literal["met", "partial", "not-met"],
    evidence: Annotated[str, typer.Option(help="What you ran or read, and what it showed.")],
    code: Annotated[list[str] | None, typer.Option(metavar="PATH", help="Where it is done. Repeatable.")] = None,
    test: Annotated[list[str] | None, typer.Option(metavar="PATH", help="Where it is tested. Repeatable.")] = None,
) -> None:
    """Say how far a spec is met, with evidence."""
    from loopmode.specs import specs

    changed = specs.set_status(
        _layout(create=True), spec_id, status, evidence, code or (), test or (), by_agent=_author() == "agent"
    )
    print(f"{changed.id} is {changed.status}.")


@spec.command("clear")
def clear_specs() -> None:
    """Remove every spec of this run."""
    from loopmode.specs import specs

    operator_only("`loop spec clear`")
    print(f"Removed {count(specs.clear(_layout(create=True)), 'spec')}.")


@feedback.command("add")
def add_feedback(
    text: Annotated[str, typer.Argument(help="What the agent should do differently.")],
    category: Annotated[str | None, typer.Option(help="A label, such as testing.")] = None,
    everywhere: Global = False,
) -> None:
    """Add feedback and print its ID."""
    from loopmode.specs import feedback

    if everywhere:
        operator_only("--global")
    print(feedback.add(_layout(create=not everywhere), "global" if everywhere else "project", text, category).id)


@feedback.command("list")
def list_feedback(
    everything: Annotated[bool, typer.Option("--all", help="With what is resolved.")] = False, as_json: AsJson = False
) -> None:
    """Show this project's feedback, then the global."""
    from loopmode.specs import feedback

    items = [item for item in feedback.everything(_layout()) if everything or not item.resolved]
    if as_json:
        print(json.dumps(items, default=vars))
    else:
        lines = [item.line + (" [resolved]" if item.resolved else "") for item in items]
        print(plain("\n".join(lines)) or 'No open feedback. Add some with `loop feedback add "..."`.')


@feedback.command("resolve")
def resolve_feedback(item_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Take an item out of the prompts."""
    from loopmode.specs import feedback

    if feedback.scope_of(item_id) == "global":
        operator_only("Resolving global feedback")
    print(f"{feedback.resolve(_layout(), item_id).id} is resolved.")


@feedback.command("clear")
def clear_feedback(everywhere: Global = False) -> None:
    """Remove this project's feedback, or the global."""
    from loopmode.specs import feedback

    operator_only("`loop feedback clear`")
    print(f"Removed {count(feedback.clear(_layout(), 'global' if everywhere else 'project'), 'item')}.")
