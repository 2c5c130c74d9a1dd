import csv
import io
import json

import pytest

from loopmode.core import records
from loopmode.store.log import catch_up
from loopmode.views.stats.log_fields import read_fields
from loopmode.views.stats.totals import MAX_BUCKETS, Curve, summarise, to_fields
from tests.support.logs import HOSTILE, counted, encoded, failure, iteration, opening, write_log

STOP = records.Stop(phase="stopped", reason="asked")
NIGHT = [
    *opening(score=2),
    *iteration(1, score=5, new_best=True, model="small", cost_usd=1, input_tokens=10, seconds=2, check_seconds=0.5),
    *failure(2, cost_usd=0.25, wait_seconds=20),
    20,
    *iteration(2, "stuck", score=5, model="small", cost_usd=1),
    records.Checkpoint(stage="end", iteration=2, model="small", cost_usd=0.5),
    *iteration(3, "regression", score=3, reason="rescue", model="large", cost_usd=4, reverted=True),
    STOP,
]


def figures(log):
    data = log if isinstance(log, bytes) else encoded(log)
    return to_fields(summarise(read_fields(data.decode().splitlines())))


def foreign(*events):
    lines = (
        {"ts": f"2026-01-01T{hour:02}:00:00Z", "iteration": number, "event": event, "model": "m", "score": score}
        | {"checkPassed": False, "stuckStreak": 0}
        for hour, (number, event, score) in enumerate(events)
    )
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def test_a_night_is_summed_up():
    night = figures(NIGHT)
    assert night["iterations"] == 3
    assert night["outcomes"] == {"progress": 1, "regression": 1, "stuck": 1, "no_change": 0}
    assert (night["errors"], night["errors_by_class"]) == (1, {"transient": 1})
    assert (night["interventions"], night["interventions_by_kind"]) == (1, {"rescue": 1})
    assert {"first": 2, "best": 5, "last": 3, "best_iteration": 1}.items() <= night["score"].items()
    assert night["time"] == {"agent": 1.5, "check": 0.5, "waiting": 20, "other": 13}
    assert night["productive_per_hour"] == round(3600 / 35, 3)


def test_spend_counts_failed_turns_and_checkpoints_and_each_turn_once():
    night = figures(NIGHT)
    assert (night["cost_usd"], night["input_tokens"], night["output_tokens"]) == (6.75, 10, None)
    assert {model: work["cost_usd"] for model, work in night["models"].items()} == {
        "small": 2.5,
        "pi": 0.25,
        "large": 4,
    }


def test_a_log_of_iterations_alone_still_has_spend_and_time():
    alone = figures([counted(1, cost_usd=1), 3599, counted(2, cost_usd=2)])
    assert (alone["cost_usd"], alone["productive_per_hour"]) == (3, 2)


@pytest.mark.parametrize(("ending", "seconds"), [([STOP], 8), ([], 7)])
def test_downtime_after_a_stop_or_a_crash_is_not_running_time(ending, seconds):
    resumed = records.Start(pid=2, agent="pi")
    assert figures([*opening(), *iteration(1), *ending, 9999, resumed, *iteration(2)])["seconds"] == seconds


def test_a_wait_that_was_cut_short_counts_for_what_it_took():
    assert figures([*opening(), *failure(1, wait_seconds=3600), 9, STOP])["time"]["waiting"] == 10


def test_the_best_follows_the_direction_and_the_runners_tolerance():
    steps = [counted(1, score=7, new_best=True), counted(2, "no_change", score=6.99), counted(3, score=9)]
    assert figures([*opening(score=10, minimize=True), *steps])["score"]["best"] == 7


def test_stats_agree_with_the_runners_state(tmp_path):
    state, summed = catch_up(write_log(tmp_path, NIGHT)).state, figures(NIGHT)
    assert vars(state.spend).items() <= summed.items()
    assert (state.iteration, state.seconds) == (summed["iterations"], summed["seconds"])
    assert (state.best_score, state.best_iteration) == (summed["score"]["best"], summed["score"]["best_iteration"])


def test_a_new_check_starts_a_new_best():
    changed = records.Recheck(tree="", check="fail", score=3, scale="another")
    score = figures([*opening(), counted(1, score=90, new_best=True), changed])["score"]
    assert (score["best"], score["rescaled_at"]) == (3, 1)


def test_pi_loop_modes_log_is_read():
    log = foreign(
        (1, "continue", 1),
        (1, "error", None),
        (2, "continue", 8),
        (3, "stuck", 8),
        (3, "rescue", None),
        (4, "regression", 4),
        (1, "continue", 6),
        (1, "continue", 7),
    )
    read = figures(log)
    assert read["outcomes"] == {"progress": 4, "regression": 1, "stuck": 1, "no_change": 0}
    assert (read["iterations"], read["errors"], read["interventions"], read["damaged_lines"]) == (6, 1, 1, 0)
    assert {"first": 1, "best": 8, "last": 7}.items() <= read["score"].items()
    assert read["productive_per_hour"] == round(4 / 7, 3)
    assert list(read["models"]) == ["m"]


def test_damaged_lines_are_counted_and_unknown_events_are_not():
    stamp = b'{"v":1,"ts":"2026-01-01T01:00:00Z",'
    damage = [b"[]", b"\0\0\0", stamp + b'"event":"iteration"}', stamp + b'"event":"baseline","score":NaN}', stamp]
    read = figures(encoded(NIGHT) + b"\n".join([stamp + b'"event":"newer"}', b"", *damage]))
    assert (read["iterations"], read["damaged_lines"]) == (3, 5)


def test_a_reply_cut_inside_an_emoji_is_not_damage():
    read = figures(iteration(1, summary="half \ud83d", cost_usd=1))
    assert (read["iterations"], read["cost_usd"], read["damaged_lines"]) == (1, 1, 0)


def test_the_curve_is_bounded_and_keeps_its_ends_and_spikes():
    curve, spikes = Curve(), {777: 99.0, 12_345: -99.0}
    for number in range(20_000):
        curve.add((number, spikes.get(number, number % 7)))
    assert len(curve.points()) <= 2 * MAX_BUCKETS + 2
    assert {(0, 0), (19_999, 0), *spikes.items()} <= set(curve.points())


def test_a_log_as_windows_saves_it_reads_the_same(project):
    (project.path / "saved").write_bytes(b"\xef\xbb\xbf" + encoded(NIGHT).replace(b"\n", b"\r\n\r\n").rstrip())
    assert json.loads(project.loop("stats", "saved", "--json").stdout) == figures(NIGHT)


def test_the_tables_and_the_chart_show_agent_text_as_text(project):
    write_log(project.path, [*opening(goal=HOSTILE), *NIGHT[3:], counted(4, model="[/]\x1b[2J")])
    text = project.loop("stats").stdout
    assert "\x1b" not in text
    for part in ("[bold red]x[/] [/oops]", "first 1 · best 5 at #1 · last 3", "large", "$6.75", "score by iteration"):
        assert part in text


def test_csv_has_a_row_for_each_iteration_and_no_formula(project):
    texts = ["=cmd|' /C calc'!A0", "\t+1", "@SUM(A1)", "-2+3", "a;=1"]
    write_log(project.path, [*opening(), *(counted(n, summary=text, score=-1) for n, text in enumerate(texts, 1))])
    rows = list(csv.DictReader(io.StringIO(project.loop("stats", "--csv").stdout)))
    assert [row["summary"] for row in rows] == ["'=cmd|' /C calc'!A0", "'+1", "'@SUM(A1)", "'-2+3", "a;'=1"]
    assert (rows[4]["run"], rows[4]["iteration"], rows[4]["score"]) == ("first-run", "5", "-1.0")


def test_all_adds_up_archived_runs(project):
    write_log(project.path, NIGHT, archived="first-run")
    write_log(project.path, [*opening(run="second-run"), *iteration(1, model="small", cost_usd=1)])
    total = json.loads(project.loop("stats", "--all", "--json").stdout)
    assert (total["iterations"], total["cost_usd"], total["models"]["small"]["iterations"]) == (4, 7.75, 3)
    assert [(run["run"], run["iterations"]) for run in total["runs"]] == [("first-run", 3), ("second-run", 1)]
    assert "second-run" in project.loop("stats", "--all").stdout


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("missing", "cannot read missing"),
        ("README.md --csv", "holds no log records"),
        ("/dev/zero", "is not a log"),
        ("--json --csv", "Choose one"),
        ("README.md --all", "Give one of them"),
    ],
)
def test_the_wrong_input_is_named(project, args, cause):
    done = project.loop("stats", *args.split(), code=2)
    assert cause in done.stderr
    assert done.stdout == ""


def test_improvement_turns_and_context_failures_of_pi_loop_mode_are_counted(project):
    events = [(0, "context_compact"), (1, "continue"), (2, "done"), (2, "context_compact"), (3, "done")]
    rows = [{"ts": "2026-08-01T00:00:00Z", "iteration": number, "event": event} for number, event in events]
    project.write("old.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    stats = json.loads(project.loop("stats", "old.jsonl", "--json").stdout)
    assert (stats["iterations"], stats["outcomes"]["progress"], stats["errors_by_class"]) == (3, 3, {"overflow": 2})
