"""Commands that sum a run up."""

from pathlib import Path
from typing import Annotated

import typer

from loopmode.cli.watching import RunName, find_run
from loopmode.core.errors import UsageError


def stats(
    file: Annotated[Path | None, typer.Argument(help="A log of `loop`, or a .pi-loop-log.jsonl.")] = None,
    all_runs: Annotated[bool, typer.Option("--all", help="Every run of this project, archived ones too.")] = False,
    run: RunName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each iteration.")] = False,
) -> None:
    """Sum up outcomes, score, spend and time."""
    from loopmode.views.stats import tables

    if as_json and as_csv:
        raise UsageError("--json and --csv do not go together. Choose one.")
    if (file is not None) + all_runs + (run is not None) > 1:
        raise UsageError("FILE, --all and --run each choose what to read. Give one of them.")
    logs = _all_logs() if all_runs else [file or _default_log(run)]
    if as_csv:
        tables.print_csv(logs)
    elif all_runs:
        tables.print_all(logs, as_json=as_json)
    else:
        tables.print_stats(logs[0], as_json=as_json)


def _default_log(run: str | None) -> Path:
    from loopmode.store.layout import Layout

    foreign = Path(".pi-loop-log.jsonl")
    return foreign if run is None and foreign.exists() and not Layout.find().log.exists() else find_run(run).log


def _all_logs() -> list[Path]:
    from loopmode.store.layout import Layout

    layout = Layout.find()
    return [run.log for run in (*layout.archived_runs(), layout) if run.log.exists()] or [Layout.find_run().log]


def report(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: loop-report.html in the project."),
    ] = None,
    run: RunName = None,
) -> None:
    """Write the run up as one offline HTML page."""
    from loopmode.views.report.page import write_report

    layout = find_run(run)
    output = output or layout.project / "loop-report.html"
    write_report(layout, output)
    print(f"Wrote {output}")
