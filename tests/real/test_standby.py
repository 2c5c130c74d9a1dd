"""A process that was booted during the turn before its own."""

import time

import psutil
import pytest

from tests.real.script import Step
from tests.support.project import wait_for

pytestmark = pytest.mark.needs("standby")


def instances(agent):
    """The agent's own processes, oldest first: those that `loop` started, without what they started in turn."""
    inside = {process.pid: process for process in agent.processes() if "LOOP_DIR" in process.info["environ"]}
    return sorted((it for it in inside.values() if it.info["ppid"] not in inside), key=lambda it: it.pid)


def is_at_rest(process):
    def cpu_seconds():
        return sum(sum(member.cpu_times()[:2]) for member in (process, *process.children(recursive=True)))

    try:
        before = cpu_seconds()
        time.sleep(0.5)
        return before > 0.04 and cpu_seconds() - before < 0.02
    except psutil.NoSuchProcess:
        return False


def booted_standby(agent):
    _, standby = wait_for(lambda: len(found := instances(agent)) == 2 and found)
    wait_for(lambda: is_at_rest(standby))
    return standby


def test_a_standby_reads_current_files_calls_no_model_and_dies_with_the_runner(agent, server):
    for name in ("AGENTS.md", "GEMINI.md"):
        agent.write(name, "Old rule: write in Latin.\n")
    server.play(agent.pausing("first"), Step("One."), agent.pausing("second"))
    runner = agent.launch()
    agent.wait_for_pause("first")
    standby = booted_standby(agent)
    assert len(server.requests) == 1 and "Old rule" in server.requests[0].text
    assert all("Create hello.txt" in request.text for request in server.received)

    for name in ("AGENTS.md", "GEMINI.md"):
        agent.write(name, "New rule: write in Welsh.\n")
    agent.release("first")
    shell = agent.wait_for_pause("second")

    assert standby in shell.parents()
    assert "New rule" in server.requests[2].text and "Old rule" not in server.requests[2].text

    booted_standby(agent)
    runner.kill()
    runner.wait()
    wait_for(lambda: not agent.processes())
    assert len(server.requests) == 3
