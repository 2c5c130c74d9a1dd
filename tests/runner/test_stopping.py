"""`loop stop` ends with the runner gone, or with an honest error."""

import signal

import pytest

from loopmode.core.errors import UsageError
from loopmode.runner import stopping
from loopmode.store import lock
from loopmode.store.layout import Layout
from tests.support.project import wait_for

WORKS, HANGS = {"sh": "echo $TURN > n"}, {"hang": True}


@pytest.fixture
def runner(project):
    started = project.spawn("start", "Go", *project.agent(WORKS, HANGS, WORKS))
    wait_for(lambda: len(project.turns()) == 2)
    return started


def assert_stopped_and_resumes(project, runner):
    runner.wait(10)
    assert project.status()["phase"] == "stopped"
    wait_for(lambda: not project.processes())
    project.loop("resume", "--max", 2)
    assert project.column("iteration") == [1, 2]


def test_a_suspended_runner_is_woken(project, runner):
    runner.send_signal(signal.SIGSTOP)
    assert "killed" not in project.loop("stop").stdout
    assert_stopped_and_resumes(project, runner)


def test_it_works_in_a_folder_that_was_renamed_under_the_runner(project, runner):
    old, project.path = project.path, project.path.rename(project.base / "renamed")
    project.loop("stop")
    assert not old.exists()
    assert_stopped_and_resumes(project, runner)


def test_it_needs_no_file_to_be_written(project, runner):
    (project.data / "run/requests.json").unlink(missing_ok=True)
    (project.data / "run/requests.json").mkdir()
    assert "killed" not in project.loop("stop").stdout
    assert_stopped_and_resumes(project, runner)


def test_a_runner_that_does_not_answer_is_killed(project, runner, monkeypatch):
    said = []
    monkeypatch.setattr(stopping, "KILL_SECONDS", 0.1)
    monkeypatch.setattr(stopping.inbox, "post", lambda *_: None)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    assert stopping.stop(Layout(project.path), said.append)
    assert "was killed" in said[0]
    assert_stopped_and_resumes(project, runner)


def test_what_holds_the_folder_and_is_no_runner_is_not_killed(project, monkeypatch):
    project.loop("goal", "Go")
    monkeypatch.setattr(stopping, "KILL_SECONDS", 0.1)
    with lock.hold(project.path), pytest.raises(UsageError, match="not stopped"):
        stopping.stop(Layout(project.path), print)


def test_a_dead_runners_run_is_stopped_even_if_it_cannot_be_tidied(project, runner):
    runner.kill()
    runner.wait()
    config = project.read(".loop/config.toml")
    project.write(".loop/config.toml", "not [toml")
    assert "left for `loop resume`" in project.loop("stop").stdout
    project.write(".loop/config.toml", config)
    assert_stopped_and_resumes(project, runner)
