import json
import shutil
import subprocess

import pytest

from loopmode.core import records
from loopmode.store import inbox, lock
from tests.support.logs import MIDNIGHT, append, failure, iteration, opening, write_log
from tests.support.project import wait_for

PAUSED = records.Stop(phase="paused", reason="--max 2 is reached")


def test_with_no_run_the_phase_is_new_and_nothing_is_made(project):
    status = project.status()
    assert (status["phase"], status["goal"], status["iteration"], status["pid"]) == ("new", None, 0, None)
    assert "loop start" in project.loop("status").stdout
    assert not (project.path / ".loop").exists()


def test_a_paused_run_says_why_and_what_to_type(project):
    best = iteration(1, score=5, check="fail", new_best=True, cost_usd=0.25)
    write_log(project.path, [*opening(), *best, *iteration(2, "stuck", score=4, stuck_streak=1, cost_usd=0.5), PAUSED])
    expected = {
        "phase": "paused", "goal": "Make it work", "iteration": 2, "score": 4, "best_score": 5, "best_iteration": 1,
        "stuck_streak": 1, "wait_until": None, "stop_reason": "--max 2 is reached", "pid": None, "cost_usd": 0.75,
    }  # fmt: skip
    assert expected.items() <= project.status().items()
    text = project.loop("status").stdout
    assert "paused · --max 2 is reached" in text
    assert "`loop resume`" in text


def test_cost_includes_the_running_turn_and_only_once(project):
    turn, *rest = iteration(2, cost_usd=2)
    layout = write_log(project.path, [*opening(), *iteration(1, cost_usd=1), turn])
    inbox.activity(layout).write(inbox.Activity(iteration=2, spend=records.Spend(cost_usd=2), tool="bash ls"))
    with lock.hold(project.path):
        assert {"phase": "working", "cost_usd": 3, "pid": 4242, "tool": "bash ls"}.items() <= project.status().items()
        append(layout, rest[:1])
        assert {"phase": "checking", "cost_usd": 3, "tool": None}.items() <= project.status().items()
    assert {"phase": "interrupted", "pid": None}.items() <= project.status().items()


def test_a_limit_is_expected_to_end_at_its_reset_not_at_the_next_probe(project):
    write_log(project.path, [*opening(), *failure(1, "limit", wait_seconds=3600, reset_at=MIDNIGHT + 86400)])
    with lock.hold(project.path):
        assert project.status()["wait_until"] == "2026-01-02T00:00:00.000Z"
        assert "usage limit: 503" in project.loop("status").stdout


def test_log_prints_words_or_records_and_skips_damage(project):
    layout = write_log(project.path, opening())
    with layout.log.open("ab") as file:
        file.write(b"not json\n")
    append(layout, iteration(1, summary="Fixed the lexer"))
    assert "Fixed the lexer" in project.loop("log").stdout
    events = [json.loads(line)["event"] for line in project.loop("log", "--json").stdout.splitlines()]
    assert events == ["goal", "start", "baseline", "turn", "turn_end", "iteration"]


def test_follow_goes_on_in_a_log_that_was_put_back_and_starts_over_in_a_new_one(project):
    layout = write_log(project.path, opening())
    project.spawn("log", "-f")
    printed = (project.base / "runner.out").read_text
    wait_for(lambda: "baseline" in printed())
    shutil.copy(layout.log, project.tmp / "copy")
    (project.tmp / "copy").replace(layout.log)
    append(layout, [records.Notice(message="still here")])
    wait_for(lambda: "still here" in printed())
    layout.log.unlink()
    write_log(project.path, [*opening(goal="Another goal"), *iteration(1), PAUSED], start=MIDNIGHT + 5000)
    wait_for(lambda: "is reached" in printed())
    assert (printed().count("Make it work"), printed().count("Another goal")) == (1, 1)


@pytest.mark.parametrize(("command", "length"), [("log", 2000), ("log -f", 1), ("stats --csv", 2000)])
def test_a_closed_pipe_ends_the_command_quietly(project, command, length):
    write_log(project.path, [*opening(), *iteration(1, summary="x" * 100) * length])
    process = project.spawn(*command.split(), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stdout.readline()
    process.stdout.close()
    assert process.communicate(timeout=60)[1] == b""


def test_watch_without_a_terminal_prints_lines_until_the_runner_leaves(project):
    layout = write_log(project.path, opening())
    with lock.hold(project.path):
        process = project.spawn("watch", stdout=subprocess.PIPE, text=True)
        assert "Make it work" in process.stdout.readline()
        append(layout, [*iteration(1, summary="Fixed the lexer"), PAUSED])
    assert "Fixed the lexer" in process.stdout.read()
    assert process.wait() == 0


def test_an_archived_run_is_named_by_last_or_by_its_beginning(project):
    write_log(project.path, opening(goal="Older"), archived="2026-01-a")
    write_log(project.path, opening(goal="Newer"), archived="2026-02-b")
    assert "--run last" in project.loop("log", code=2).stderr
    assert "Newer" in project.loop("log", "--run", "last").stdout
    assert "Older" in project.loop("log", "--run", "2026-01").stdout
    for unclear in ("2026", "../run"):
        assert "2026-02-b, 2026-01-a" in project.loop("log", "--run", unclear, code=2).stderr


@pytest.mark.parametrize("command", ["log", "watch", "stats", "report"])
def test_without_a_run_the_fix_is_named(project, command):
    assert "loop start" in project.loop(command, code=2).stderr


@pytest.mark.parametrize(("typed", "offered"), [("loop sta", "start status stats"), ("loop stats --j", "--json")])
def test_the_shell_completes_commands_and_their_flags(project, typed, offered):
    request = {"_LOOP_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert project.loop(env=request).stdout.split() == offered.split()
