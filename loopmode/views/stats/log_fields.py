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
_PRODUCTIVE = ("continue", "done")  # Events of pi-loop-mode.


class LogFields(TypedDict, total=False):
    """The fields of one log line that statistics use."""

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
    jump_seconds: Annotated[float, Field(gt=-1e10, lt=1e10)]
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
    done: OnErrorOmit[Count | bool]
    total: OnErrorOmit[Count]
    checkPassed: OnErrorOmit[bool]
    stuckStreak: OnErrorOmit[int]


def read_fields(lines: Iterable[str]) -> Iterator[LogFields | None]:
    """Parse log lines, giving None for a damaged one. pi-loop-mode's come out as `loop` would have written them."""
    validator = TypeAdapter(LogFields).validator
    held: LogFields | None = None  # A pi-loop-mode iteration, about which the next line may say more.
    for line in lines:
        try:
            fields: LogFields = validator.validate_json(line)
        except ValueError:
            try:  # Only `json` accepts half of a surrogate pair, as a reply that was cut inside an emoji has.
                fields = validator.validate_python(json.loads(line))
            except (ValueError, RecursionError):
                if line.strip():
                    yield None
                continue
        foreign = "v" not in fields and fields["event"] not in EVENTS
        if foreign:
            fields = _translated(fields)
        if foreign and fields["event"] == "iteration":
            if held and not _same_iteration(held, fields):
                yield held
                held = None
            held = _merged(held, fields) if held else fields
            continue
        if held:
            yield held
            held = None
        incomplete = fields["event"] == "iteration" and not ("outcome" in fields and "iteration" in fields)
        yield None if incomplete else fields
    if held:
        yield held


def _translated(fields: LogFields) -> LogFields:
    """Translate a line of pi-loop-mode. It has an event for all that can happen, and few are relied on.

    A `done` line is a turn that said the goal was met. An endless run goes on, and each one is an improvement.
    """
    event = fields["event"]
    if event.startswith("context_"):
        return {"ts": fields["ts"], "event": "error", "kind": "overflow"}
    if "error" in event:
        return {"ts": fields["ts"], "event": "error"}
    passed = fields.get("checkPassed")
    fields["check"] = None if passed is None else "pass" if passed else "fail"
    fields["stuck_streak"] = fields.get("stuckStreak", 0)
    if event not in _PRODUCTIVE and not fields.get("iteration"):
        return {**fields, "event": "baseline"}
    outcome = "progress" if event in _PRODUCTIVE else event if event in ("regression", "stuck") else "no_change"
    step = next((name for name in INTERVENTIONS if event.startswith(name)), "")
    return {"iteration": 0, **fields, "event": "iteration", "outcome": outcome, "reason": step, "summary": event}


def _same_iteration(a: LogFields, b: LogFields) -> bool:
    return a["iteration"] == b["iteration"] and not a["outcome"] == b["outcome"] == "progress"


def _merged(a: LogFields, b: LogFields) -> LogFields:
    merged: LogFields = {**a, **b, "reason": b["reason"] or a["reason"]}
    merged["outcome"] = min(a["outcome"], b["outcome"], key=("progress", "regression", "stuck", "no_change").index)
    merged["score"] = a.get("score") if b.get("score") is None else b["score"]
    return merged
