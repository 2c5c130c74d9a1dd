"""A confined child starts, ends and is timed out as any other is."""

import signal

import pytest

from loopmode.core.settings import Settings
from loopmode.process.spawn import Spawner
from loopmode.sandbox import bubblewrap
from loopmode.sandbox.policy import Places, Policy, Rule
from loopmode.sandbox.sandbox import Sandbox
from loopmode.sandbox.stand_in import StandIn
from loopmode.store.layout import SitePaths
from tests.support.children import Brood, read
from tests.support.confined import MECHANISMS, confined_project, notices
from tests.support.project import wait_for


@pytest.fixture(params=MECHANISMS)
def spawn(request, tmp_path, monkeypatch):
    with confined_project(tmp_path, request.param) as project, Spawner(str(tmp_path)) as spawner:
        monkeypatch.setattr("os.environ", project.env)
        paths = SitePaths(own=project.home / "data/run", shared=project.home / "data", loop_dir=project.path / ".loop")
        paths.create()
        settings = Settings()
        sandbox = Sandbox(paths, project.path, lambda: settings, print)
        assert sandbox.choice.mechanism == request.param

        def start(*argv, pty=False):
            return spawner.confined_by(sandbox.confine).spawn(argv, cwd=project.path, env=project.env, pty=pty)

        start.project = project
        yield start


@pytest.mark.parametrize(("script", "code"), [("exit 3", 3), ("exit 140", 140), ("kill -9 $$", -signal.SIGKILL)])
def test_the_exit_code_is_the_commands_own(spawn, script, code):
    with spawn("sh", "-c", script) as child:
        assert read(child) == (b"", code)


def test_a_program_that_cannot_run_is_an_error_and_no_exit_code(spawn):
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        spawn("no-such-program")
    with pytest.raises(PermissionError):
        spawn("./README.md")


def test_a_term_handler_gets_its_time_and_no_process_is_left(spawn, tmp_path):
    brood = Brood(tmp_path, stays=False)
    script = f"trap 'sleep 0.2; touch tidied; exit' TERM; {brood.command}; echo ready; sleep 600 & wait"
    with spawn("sh", "-c", script) as child:
        read(child, until=lambda output: b"ready" in output)
        assert brood.alive()

    assert (spawn.project.path / "tidied").exists()
    assert not brood.alive()


def test_a_terminal_works_and_is_confined(spawn):
    script = "test -t 0 && stty size < /dev/tty; echo x >> ~/.gitconfig || echo refused"
    with spawn("sh", "-c", script, pty=True) as child:
        output, _ = read(child)

    assert b"50 200" in output and b"refused" in output


def test_a_tool_that_times_out_is_killed_beside_a_daemon_and_the_agent_goes_on(confined):
    steps = ["setsid sleep 601 > /dev/null 2>&1 &", "sleep 600", "touch went-on"]

    confined.loop("start", "Work", *confined.agent({"sh": steps, "say": "Done."}), "--max", 1, "--set=tool_timeout=1")

    assert "was killed" in notices(confined)
    assert confined.column("files") == [["went-on"]]
    assert not confined.processes()


def test_nothing_outlives_a_killed_runner(confined):
    brood = Brood(confined.base, stays=True)
    runner = confined.spawn("start", "Work", *confined.agent({"sh": brood.command}))
    assert brood.alive()

    runner.kill()

    wait_for(lambda: not brood.alive() and not confined.processes())


def test_bubblewraps_own_failure_is_not_taken_for_the_commands():
    with pytest.raises(bubblewrap.SandboxError, match="no fault of the command: Can't mount"):
        bubblewrap.exit_code(1, b"bwrap: Can't mount proc on /newroot/proc: Operation not permitted\n")
    assert bubblewrap.exit_code(1, b"bwrap: execvp ./script: No such file or directory\n") == 127
    assert bubblewrap.exit_code(1, b"1 test failed\n") == 1


def test_a_rule_can_show_a_copy_at_the_projects_own_path(bubblewrapped, spawner):
    project, copy = bubblewrapped, bubblewrapped.tmp
    policy = Policy(Places(home=project.home), (Rule(project.path, "write", source=copy),))
    options = bubblewrap.arguments(policy, StandIn(project.base / "stand-in"), project.path)

    with spawner.spawn(["bwrap", *options, "sh", "-c", "pwd > where"], cwd=project.path, env=project.env) as child:
        read(child)

    assert (copy / "where").read_text() == f"{project.path}\n"
    assert not (project.path / "where").exists()
