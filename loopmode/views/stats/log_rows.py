"""Reads a log quickly, for statistics: only the fields that they need, from `loop`'s log or pi-loop-mode's.

`records.decode` is several times slower, and knows only this version's records.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Required

from pydantic import Field, OnErrorOmit, TypeAdapter
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from loopmode.core.records import EVENTS

Amount = Annotated[float, Field(ge=0, lt=1e15)]
Count = Annotated[int, Field(ge=0, lt=10**15)]
Moment = Annotated[datetime, Field(gt=datetime(1970, 1, 2, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))]
INTERVENTIONS = ("stuck", "reset", "rescue", "audit")


class Row(TypedDict, total=False):
    v: int
    ts: Required[Moment]
    event: Required[str]
    iteration: Count
    outcome: str
    score: Annotated[float, Field(allow_inf_nan=False)] | None
    new_best: bool
    scale: str
    minimize: bool
    seconds: Amount
    check_seconds: Amount
    wait_seconds: Amount
    input_tokens: Count | None
    output_tokens: Count | None
    cost_usd: Amount | None
    # The rest only describe, so one of another shape is dropped and the line still counts.
    reason: OnErrorOmit[str]
    agent: OnErrorOmit[str | None]
    model: OnErrorOmit[str | None]
    check: OnErrorOmit[str | None]
    stuck_streak: OnErrorOmit[int]
    reverted: OnErrorOmit[bool]
    files_changed: OnErrorOmit[int]
    tool_calls: OnErrorOmit[int | None]
    alarms: OnErrorOmit[list[object]]
    kind: Annotated[OnErrorOmit[str], Field(alias="class")]
    summary: OnErrorOmit[str]
    goal: OnErrorOmit[str]
    run: OnErrorOmit[str]
    checkPassed: OnErrorOmit[bool]
    stuckStreak: OnErrorOmit[int]


def read_rows(lines: Iterable[str]) -> Iterator[Row | None]:
    """None stands for a damaged line. pi-loop-mode's lines come out as the rows that `loop` would have written."""
    validator = TypeAdapter(Row).validator
    held: Row | None = None  # A pi-loop-mode iteration, about which the next line may say more.
    for line in lines:
        try:
            row: Row = validator.validate_json(line)
        except ValueError:
            try:  # Only `json` accepts half of a surrogate pair, as a reply that was cut inside an emoji has.
                row = validator.validate_python(json.loads(line))
            except (ValueError, RecursionError):
                if line.strip():
                    yield None
                continue
        if "v" not in row and row["event"] not in EVENTS and (row := _translated(row))["event"] == "iteration":
            if held and not _same_iteration(held, row):
                yield held
                held = None
            held = _merged(held, row) if held else row
            continue
        if held:
            yield held
            held = None
        yield row if row["event"] != "iteration" or ("outcome" in row and "iteration" in row) else None
    if held:
        yield held


def _translated(row: Row) -> Row:
    """pi-loop-mode has an event for each thing that can happen, and of their names only `continue` is relied on."""
    event = row["event"]
    if "error" in event:
        return {"ts": row["ts"], "event": "error"}
    passed = row.get("checkPassed")
    row["check"] = None if passed is None else "pass" if passed else "fail"
    row["stuck_streak"] = row.get("stuckStreak", 0)
    if event != "continue" and not row.get("iteration"):
        return {**row, "event": "baseline"}
    outcome = "progress" if event == "continue" else event if event in ("regression", "stuck") else "no_change"
    step = next((name for name in INTERVENTIONS if event.startswith(name)), "")
    return {"iteration": 0, **row, "event": "iteration", "outcome": outcome, "reason": step, "summary": event}


def _same_iteration(a: Row, b: Row) -> bool:
    return a["iteration"] == b["iteration"] and not a["outcome"] == b["outcome"] == "progress"


def _merged(a: Row, b: Row) -> Row:
    merged: Row = {**a, **b, "reason": b["reason"] or a["reason"]}
    merged["outcome"] = min(a["outcome"], b["outcome"], key=("progress", "regression", "stuck", "no_change").index)
    merged["score"] = a.get("score") if b.get("score") is None else b["score"]
    return merged
