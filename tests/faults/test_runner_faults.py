"""What can happen to the runner itself: signals, a rival, and a lost terminal."""

import os
import signal
import subprocess

import pexpect
import pytest

from tests.support.children import Brood, kill_with_its_keeper
from tests.support.project import LOOP, wait_for
from tests.support.shell_agents import WORK, shell_agent, turns_taken

GATE = "while [ ! -e ../gate ]; do sleep 0.02; done"


def open_gate(project):
    (project.base / "gate").touch()


@pytest.mark.parametrize("during", ["turn", "check"])
@pytest.mark.parametrize(
    ("number", "code", "phase"),
    [
        (signal.SIGINT, 130, "stopped"),
        (signal.SIGTERM, 143, "interrupted"),
        (signal.SIGHUP, 129, "interrupted"),
        (signal.SIGKILL, -9, "interrupted"),
    ],
)
def test_a_signal_leaves_nothing_running_and_resume_carries_on(project, number, code, phase, during):
    brood = Brood(project.base, stays=True)
    # Exiting 0 with a claim on TERM must not pass for success.
    stall = f"trap 'echo LOOP_DONE: yes; exit 0' TERM; {brood.command} & wait"
    agent = shell_agent(project, WORK, f"{WORK}; {stall if during == 'turn' else 'touch ../stall'}", WORK)
    check = f"if rm ../stall; then {stall}; fi; false"
    runner = project.spawn("start", "Work", "--until-done", "--check", check, "--max", 3, *agent)
    brood.wait()
    os.killpg(runner.pid, number)
    assert runner.wait(60) == code
    if number == signal.SIGKILL:
        wait_for(lambda: not brood.alive() and not project.processes())
    assert (brood.alive(), project.processes(), project.status()["phase"]) == ([], [], phase)
    project.loop("resume", code=3)
    assert (project.column("iteration"), project.read("work.txt").split()) == ([1, 2, 3], ["1", "2", "3"])
    assert project.column("check") == ["fail"] * 3


def test_resume_ends_an_agent_whose_runner_and_keeper_were_both_killed(project):
    brood = Brood(project.base, ("child", "daemon"), stays=True)
    runner = project.spawn("start", "Work", "--max", 1, *shell_agent(project, brood.command, WORK))
    brood.wait()
    kill_with_its_keeper(runner)
    assert len(brood.alive()) == 2
    project.loop("resume")
    assert (brood.alive(), project.column("iteration")) == ([], [1])


def test_a_second_runner_is_refused_and_told_the_first_ones_pid(project):
    agent = shell_agent(project, f"{GATE}; {WORK}")
    runner = project.spawn("start", "Work", "--max", 1, *agent)
    wait_for(lambda: turns_taken(project))
    for command in (("start", "Work"), ("start", "Another goal"), ("run",)):
        assert str(runner.pid) in project.loop(*command, *agent, code=2).stderr
    open_gate(project)
    assert (runner.wait(60), turns_taken(project), project.column("iteration")) == (0, 1, [1])


def test_a_dirty_tree_and_edits_during_a_turn_that_fails_are_left_alone(project):
    project.write("README.md", "Edited before.\n")
    project.write("staged.txt", "Staged.\n")
    project.git("add", "staged.txt")
    runner = project.spawn("start", "Work", "--max", 2, *shell_agent(project, f"{GATE}; exit 1", WORK))
    wait_for(lambda: turns_taken(project))
    project.write("README.md", "Edited during.\n")
    project.write("new.txt", "New.\n")
    open_gate(project)
    assert runner.wait(60) == 0
    assert (project.read("README.md"), project.read("new.txt")) == ("Edited during.\n", "New.\n")
    assert project.git("status", "--short").splitlines() == [
        " M README.md",
        "A  staged.txt",
        "?? new.txt",
        "?? work.txt",
    ]


def test_without_a_terminal_the_output_is_plain(project):
    output = project.loop("start", "Work", "--max", 2, *shell_agent(project, WORK)).stdout
    assert "Worked on part 2." in output
    assert "\x1b" not in output and "\r" not in output


@pytest.mark.parametrize("closed", [">&-", "<&- >&- 2>&-"])
def test_closed_streams_do_not_end_the_run(project, closed):
    prefix = ("sh", "-c", f'exec "$@" {closed}', "sh")
    assert project.spawn("start", "Work", "--max", 2, *shell_agent(project, WORK), prefix=prefix).wait(60) == 0
    assert project.column("outcome") == ["progress"] * 2


def test_a_reader_that_quits_does_not_end_the_run(project):
    agent = shell_agent(project, f"{GATE}; {WORK}")
    runner = project.spawn("start", "Work", "--max", 3, *agent, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    runner.stdout.readline()
    runner.stdout.close()
    open_gate(project)
    assert (runner.wait(60), project.column("iteration")) == (0, [1, 2, 3])


def test_under_nohup_a_hangup_is_ignored(project):
    runner = project.spawn("start", "Work", "--max", 2, *shell_agent(project, f"{GATE}; {WORK}"), prefix=("nohup",))
    wait_for(lambda: turns_taken(project))
    os.killpg(runner.pid, signal.SIGHUP)
    open_gate(project)
    assert (runner.wait(60), project.column("iteration"), project.log("error")) == (0, [1, 2], [])


def test_the_agent_never_gets_the_terminal_and_closing_it_stops_cleanly(project):
    agent = shell_agent(project, "(echo > /dev/tty) || [ -t 0 ] || [ -t 1 ] || touch ../detached; sleep 600")
    terminal = pexpect.spawn(LOOP, ["start", "Work", *agent], cwd=project.path, env={**project.env, "TERM": "xterm"})
    try:
        wait_for(lambda: terminal.expect([pexpect.TIMEOUT], timeout=0.01) or (project.base / "detached").exists())
        terminal.ptyproc.fileobj.close()
        assert terminal.wait() == 129
    finally:
        terminal.terminate(force=True)
    assert (project.log()[-1]["event"], project.status()["phase"], project.processes()) == ("stop", "interrupted", [])
