"""`loop doctor` and `loop prompt`."""

from typing import Annotated

import typer

from loopmode.cli.flags import Flags, with_flags
from loopmode.core.settings import SANDBOX_FLAGS

MARKS = {"ok": "✓", "skipped": "-", "failed": "✗"}


@with_flags(only=("agent", "model", "protocol", "agent_arg", "check", "check_timeout", *SANDBOX_FLAGS))
def doctor(flags: Flags, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Check the setup, without calling a model.

    Exits with 2 if anything failed.
    """
    import json

    from loopmode.core.text import plain
    from loopmode.runner.doctor import examine
    from loopmode.store.layout import Layout

    findings = []
    for finding in examine(Layout.find(), flags):
        findings.append(finding)
        if not as_json:
            print(f"{MARKS[finding.status]} {finding.name:10} {plain(finding.detail)}", flush=True)
    ok = all(finding.status != "failed" for finding in findings)
    if as_json:
        print(json.dumps({"ok": ok, "checks": [vars(finding) for finding in findings]}))
    raise typer.Exit(0 if ok else 2)


def prompt() -> None:
    """Print the prompt that the next turn would get."""
    from loopmode.core.text import plain
    from loopmode.prompt.build import preview
    from loopmode.store.layout import Layout

    print(plain(preview(Layout.find_run())), end="")
