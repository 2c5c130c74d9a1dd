"""`loop stats`: tables and a chart, JSON, or CSV."""

import csv
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from loopmode.core.durations import show_duration
from loopmode.core.errors import UsageError
from loopmode.core.records import timestamp
from loopmode.core.state import tokens
from loopmode.core.text import count, number, one_line
from loopmode.views import words
from loopmode.views.stats import chart
from loopmode.views.stats.log_fields import LogFields, read_fields
from loopmode.views.stats.totals import Scores, Stats, combine, summarise, to_fields
from loopmode.views.words import joined

if TYPE_CHECKING:
    from rich.table import Table

MAX_LINE = 16_000_000  # Characters. The longest record, a goal of 1 MB with every character escaped, is well under it.
CSV_COLUMNS = (
    "run", "iteration", "ts", "reason", "outcome", "agent", "model", "check", "score", "stuck_streak", "reverted",
    "files_changed", "tool_calls", "seconds", "input_tokens", "output_tokens", "cost_usd", "summary",
)  # fmt: skip


def _lines(log: Path) -> Iterator[str]:
    try:
        with log.open(encoding="utf-8-sig", errors="replace") as file:
            while line := file.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    raise UsageError(f"{log} has a line of over {MAX_LINE:,} characters, so it is not a log.")
                yield line
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot read {log}: {error.strerror}. Give a log file, such as .loop/log.jsonl.") from error


def _read(log: Path) -> Iterator[LogFields | None]:
    """Parse a log's lines. Refuses a file with no readable line, since zeros would hide that it is the wrong file."""
    parsed, damaged = read_fields(_lines(log)), 0
    for fields in parsed:
        if fields:
            yield from (None for _ in range(damaged))
            yield fields
            yield from parsed
            return
        damaged += 1
    if damaged:
        raise UsageError(
            f"{log} holds no log records. A log is UTF-8 text with one JSON object a line, each with `ts` and `event`."
        )


def read_stats(log: Path) -> Stats:
    return summarise(_read(log))


def print_stats(log: Path, *, as_json: bool = False) -> None:
    stats = read_stats(log)
    if as_json:
        print(json.dumps(to_fields(stats)))
        return
    _print_tables(_summary(stats), _by_model(stats))
    if len(points := stats.curve.points()) > 1:
        print("\n" + chart.draw(points))


def print_all(logs: Sequence[Path], *, as_json: bool) -> None:
    runs = [read_stats(log) for log in logs]
    total = combine(runs)
    if as_json:
        print(json.dumps({**to_fields(total), "runs": [to_fields(run) for run in runs]}))
    else:
        _print_tables(_by_run(runs), _summary(total), _by_model(total))


def print_csv(logs: Sequence[Path]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    headed = False
    for log in logs:
        run, damaged = "", 0
        for fields in _read(log):
            if not headed:  # Not sooner, so that the wrong file prints nothing.
                writer.writerow(CSV_COLUMNS)
                headed = True
            if fields is None:
                damaged += 1
            elif fields["event"] == "goal":
                run = fields.get("run", "")
            elif fields["event"] == "iteration":
                cells = {**fields, "run": run, "ts": timestamp(fields["ts"].timestamp())}
                writer.writerow(_cell(cells.get(column)) for column in CSV_COLUMNS)
        if damaged:
            print(f"loop: skipped {count(damaged, 'damaged line')} in {one_line(str(log))}", file=sys.stderr)


def _cell(value: object) -> object:
    """Quote text that a spreadsheet would run as a formula, also after a separator of another locale."""
    if not isinstance(value, str):
        return value
    parts = one_line(value, 1000).split(";")
    return ";".join("'" + part if part.lstrip(' "').startswith(("=", "+", "-", "@")) else part for part in parts)


def breakdown(counts: Counter[str]) -> str:
    return ", ".join(f"{amount:,} {one_line(name, 30).replace('_', ' ')}" for name, amount in counts.items() if amount)


def time_spent(stats: Stats) -> str:
    whole = sum(stats.time.values())
    parts = {name: seconds for name, seconds in stats.time.items() if seconds > whole * 0.005}
    shares = (f"{name} {show_duration(seconds)} ({seconds / whole:.0%})" for name, seconds in parts.items())
    return ", ".join(shares) if parts.keys() - {"other"} else ""


def _scores(score: Scores) -> str:
    if score.first is None or score.last is None:
        return ""
    return joined(
        f"first {number(score.first)}",
        None if score.best is None else f"best {number(score.best)} at #{score.best_iteration}",
        f"last {number(score.last)}",
        "lower is better" if score.minimize else None,
        None if score.rescaled_at is None else f"the check changed after #{score.rescaled_at}",
    )


def _summary(stats: Stats) -> "Table":
    rate = stats.productive_per_hour
    reverted = f"{stats.reverted:,} reverted" if stats.reverted else None
    labelled = {
        "goal": stats.goal or "",
        "tasks": words.tasks_done(stats.tasks),
        "iterations": joined(f"{stats.total.iterations:,}", breakdown(stats.outcomes), reverted),
        "productive": "" if rate is None else f"{rate:,.1f} an hour",
        "score": _scores(stats.score),
        "errors": joined(f"{stats.errors.total():,}", breakdown(stats.errors)),
        "interventions": joined(f"{stats.interventions.total():,}", breakdown(stats.interventions)),
        "spend": words.spent(stats.total.spend) or "not reported",
        "time": joined(show_duration(stats.seconds), time_spent(stats)),
        "skipped": count(stats.damaged_lines, "damaged line") if stats.damaged_lines else "",
    }
    table = _table((), (row for row in labelled.items() if row[1]))
    table.columns[0].style = "bold"
    return table


MODEL_COLUMNS = ("model", "iterations", "progress", "errors", "time", "tokens", "cost")


def model_rows(stats: Stats) -> list[tuple[str, ...]]:
    return [
        (
            one_line(model, 40),
            f"{work.iterations:,}",
            f"{work.progress / work.iterations:.0%}" if work.iterations else "-",
            f"{work.errors:,}",
            show_duration(work.seconds) if work.seconds else "-",
            "-" if (used := tokens(work.spend)) is None else words.compact(used),
            "-" if work.cost_usd is None else words.dollars(work.cost_usd),
        )
        for model, work in sorted(stats.models.items(), key=lambda item: -item[1].iterations)
    ]


def _by_model(stats: Stats) -> "Table":
    return _table(MODEL_COLUMNS, model_rows(stats))


def _by_run(runs: Iterable[Stats]) -> "Table":
    rows = (
        (
            run.run or "-",
            one_line(run.goal or "", 40),
            f"{run.total.iterations:,}",
            "-" if run.score.best is None else number(run.score.best),
            show_duration(run.seconds),
            "-" if run.total.cost_usd is None else words.dollars(run.total.cost_usd),
        )
        for run in runs
    )
    table = _table(("run", "goal", "iterations", "best", "time", "cost"), rows)
    table.columns[0].no_wrap, table.columns[1].justify = True, "left"  # The name is for pasting after --run.
    return table


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=bool(headers))
    for place, header in enumerate(headers):
        table.add_column(header, justify="right" if place else "left")
    for row in rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    return table


def _print_tables(*tables: "Table") -> None:
    from rich.console import Console

    console = Console()
    for place, table in enumerate(table for table in tables if table.row_count):
        if place:
            console.print()
        console.print(table)
