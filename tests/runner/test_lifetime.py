"""A suspension, a change of the clock and an uninstall do a run no harm."""

import shutil
import signal
import time
from pathlib import Path

import pytest

import loopmode
from loopmode.core import records
from loopmode.process import clock
from loopmode.store.log import catch_up
from loopmode.views.stats.tables import read_stats
from tests.support import logs
from tests.support.project import wait_for

HOURS = 3600


@pytest.mark.parametrize(("jump", "wait_left"), [(8 * HOURS, 59 - 8 * HOURS), (-2 * HOURS, 59)])
def test_a_jump_is_no_running_time_and_never_makes_a_wait_longer(tmp_path, jump, wait_left):
    waiting = [*logs.opening(), *logs.iteration(1, wait_seconds=60)]
    layout = logs.write_log(tmp_path, [*waiting, jump, records.ClockJump(jump_seconds=jump)])
    state = catch_up(layout).state
    assert state.seconds == read_stats(layout.log).seconds == 5
    assert state.wake_at - state.time == wait_left


def test_each_jump_of_the_time_of_day_is_taken_once(monkeypatch):
    jumps, real = clock.Jumps(), time.time
    assert jumps.take() == 0
    monkeypatch.setattr(time, "time", lambda: real() - HOURS)
    assert jumps.take() == pytest.approx(-HOURS, abs=1)
    assert jumps.take() == 0


@pytest.mark.parametrize("during", ["turn", "check"])
def test_a_suspension_uses_up_no_timeout_and_no_running_time(project, during):
    waits = "touch ../began; until test -e ../go; do sleep 0.05; done; touch ../ended"
    agent = project.agent({"sh": f"touch n; {waits if during == 'turn' else ''}"})
    check = f"test -e n || exit 1; {waits}" if during == "check" else "true"
    limits = ("--check-timeout", 3, "--set", "tool_timeout=3", "--set", "idle_timeout=3")
    runner = project.spawn("start", "Go", *agent, "--check", check, *limits, "--max", 1, "--sandbox", "off")
    wait_for((project.base / "began").exists)
    time.sleep(0.3)  # For the runner to hear of the call.
    runner.send_signal(signal.SIGSTOP)
    time.sleep(4)
    runner.send_signal(signal.SIGCONT)
    time.sleep(0.3)
    (project.base / "go").touch()
    assert runner.wait(60) == 0
    assert sum(project.column("jump_seconds", "clock")) > 3
    assert (project.column("check"), project.column("cut", "turn_end")) == (["pass"], [None])
    assert (project.base / "ended").exists()


def test_a_run_goes_on_after_the_package_is_removed(project):
    library = project.base / "library"
    shutil.copytree(Path(loopmode.__file__).parent, library / "loopmode")
    agent = project.agent({"sh": f"sleep 1; rm -r {library}"}, {"say": "The same words as before."})
    project.loop("start", "Go", *agent, "--max", 4, "--sandbox", "off", env={"PYTHONPATH": str(library)})
    assert not library.exists() and project.column("outcome")[-1] == "stuck"
