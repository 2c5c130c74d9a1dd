"""Logs made from records, for runs that would take a night to play."""

import dataclasses

from loopmode.core import records
from loopmode.core.records import Entry, encode
from loopmode.store.layout import Layout

MIDNIGHT = 1_767_225_600  # 2026-01-01T00:00:00Z
HOSTILE = (
    "[bold red]x[/] [/oops] \x1b]0;title\x07\x1b[2J\x9b31m <script>alert(1)</script> <img src=//a.invalid/b> {{7*7}}"
)


def opening(score=1.0, goal="Make it work", run="first-run", **start):
    return [
        records.Goal(goal=goal, run=run),
        records.Start(pid=4242, agent="pi", **start),
        records.Baseline(tree="", check="fail", score=score),
    ]


def counted(number, outcome="progress", **fields):
    return records.Iteration(**{"iteration": number, "reason": "continue", "outcome": outcome, "agent": "pi", **fields})


def iteration(number, outcome="progress", **fields):
    """Its three records."""
    it = counted(number, outcome, **fields)
    shared = {name: getattr(it, name) for name in ("iteration", "model", "input_tokens", "output_tokens", "cost_usd")}
    start = records.TurnStart(iteration=number, agent=it.agent, model=it.model, reasons=(it.reason,))
    return [start, records.TurnEnd(**shared, seconds=it.seconds - it.check_seconds, reply=it.summary), it]


def failure(number, kind="transient", *, cost_usd=None, **fields):
    failed = records.Failed(**{"iteration": number, "kind": kind, "message": "503", "wait_seconds": 0, **fields})
    end = records.TurnEnd(iteration=number, cost_usd=cost_usd, failure=records.Failure(kind, failed.message))
    return [records.TurnStart(iteration=number, agent="pi"), end, failed]


def encoded(items, start=MIDNIGHT):
    """Records follow each other a second apart, and a number among them is that many seconds more."""
    now, lines = start, []
    for item in items:
        if dataclasses.is_dataclass(item):
            lines.append(encode(Entry(now, item)))
        now += 1 if dataclasses.is_dataclass(item) else item
    return b"".join(lines)


def write_log(folder, items, *, archived=None, start=MIDNIGHT):
    layout = Layout(folder, archived)
    Layout(folder).create()
    layout.run.mkdir(parents=True, exist_ok=True)
    layout.log.write_bytes(encoded(items, start))
    return layout


def append(layout, items, start=MIDNIGHT + 1000):
    with layout.log.open("ab") as file:
        file.write(encoded(items, start))
