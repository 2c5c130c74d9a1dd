"""Whatever a log holds, no view fails on it or lets it drive the terminal."""

import json
import math
import os

from hypothesis import example, given, settings
from hypothesis import strategies as st

from loopmode.core import records
from loopmode.core.state import State, fold
from loopmode.steering.queue import Queue
from loopmode.store.inbox import Activity
from loopmode.views import scale, status
from loopmode.views.lines import describe
from loopmode.views.live.feed import Recent
from loopmode.views.live.frame import frame
from loopmode.views.live.keys import Controls
from loopmode.views.stats import chart, tables
from loopmode.views.stats.log_fields import read_fields
from loopmode.views.stats.totals import summarise, to_fields
from tests.support.logs import HOSTILE, MIDNIGHT, encoded, failure, iteration, opening

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "60"))
SEEDS = [
    *opening(about={"check": "pytest"}),
    *iteration(1, score=2, check="fail", new_best=True, cost_usd=1, input_tokens=5, wait_seconds=1),
    *iteration(2, "regression", score=0, reverted=True, files=("a",), alarms=(records.Alarm("cycle", "a b"),)),
    *failure(3, "limit", wait_seconds=60, reset_at=MIDNIGHT + 99, fallback_for=5),
    records.Recheck(tree="", check="pass", score=3, scale="another"),
    records.Checkpoint(stage="end", iteration=1, cost_usd=1),
    records.Steering(iteration=1, row=1, lane="steer", text="go"),
    records.Notice(message="hello"),
    records.Stop(phase="paused", reason="--max-cost 1 is used up"),
]
FIELDS = [json.loads(line) for line in encoded(SEEDS).splitlines()]
FIELDS += [{"ts": FIELDS[0]["ts"], "iteration": 1, "event": event, "score": 1} for event in ("continue", "stuck")]
ODD_TIMES = ["0001-01-01T00:00:00", "9999-12-31T23:59:59-23:59", "2026-01-01"]
ODD = st.sampled_from([None, True, [], {}, "", HOSTILE, "\ud83d", "漢" * 99, -1, 10**400, 1e308, -1e308, *ODD_TIMES])


@st.composite
def mutants(draw):
    fields = dict(draw(st.sampled_from(FIELDS)))
    for name in draw(st.lists(st.sampled_from(sorted(fields)), max_size=2)):
        fields[name] = draw(ODD | st.floats() | st.integers() | st.text(max_size=5))
    line = json.dumps(fields)
    return line[: draw(st.integers(0, len(line)))] if draw(st.integers(0, 19)) == 19 else line


@settings(max_examples=EXAMPLES)
@given(st.lists(mutants(), max_size=12))
def test_stats_are_always_valid_json(lines):
    summed = summarise(read_fields(lines))
    json.dumps(to_fields(summed), allow_nan=False)
    assert summed.records + summed.damaged_lines <= len(lines)
    assert all("\x1b" not in cell for row in tables.model_rows(summed) for cell in row)
    if len(points := summed.curve.points()) > 1:
        assert chart.draw(points).count("\n") == chart.HEIGHT


def changed(event, **fields):
    return [json.dumps(next(seed for seed in FIELDS if seed["event"] == event) | fields)]


@settings(max_examples=EXAMPLES)
@example(changed("error", reset_at=MIDNIGHT * 1000), 80, 24)
@example(changed("error", wait_seconds=1e308), 80, 24)
@example(changed("error", wait_seconds=math.nan), 80, 24)
@example(changed("error", ts=ODD_TIMES[1]), 80, 24)
@example(changed("checkpoint", cost_usd=1e308) * 2, 80, 24)
@example(changed("iteration", score=math.inf), 80, 24)
@example(changed("iteration", input_tokens=10**400), 80, 24)
@given(st.lists(mutants(), max_size=12), st.integers(1, 200), st.integers(1, 60))
def test_lines_status_and_the_live_view_draw_any_log(lines, width, height):
    state, recent, shown = fold(State(), records.Entry(MIDNIGHT, SEEDS[0])), Recent(), []
    for entry in filter(None, (records.decode(line.encode()) for line in lines)):
        state = fold(state, entry)
        recent.add(entry)
        shown.append(describe(entry) or "")
    now = status.Status(state, Activity(iteration=1, words=HOSTILE), Queue(), MIDNIGHT + 30)
    json.dumps(status.to_fields(now), allow_nan=False)
    rows = frame(now, recent, Controls(None, attached=True), width, height)
    assert len(rows) == height
    shown += [text for row in rows for text, _ in row] + [text for _, text in status.rows(now)]
    assert not {"\x1b", "\x9b", "\x07", "\ud83d"} & set("".join(shown))


@settings(max_examples=EXAMPLES)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=3))
def test_an_axis_places_any_scores_and_has_a_few_ticks(scores):
    axis = scale.Axis.over(scores)
    assert 1 <= len(axis.ticks(4)) <= 8
    assert all(-1e-3 <= axis.place(value) <= 1.001 for value in (*scores, *axis.ticks(4)))
