"""Finds the processes that a child started. It needs psutil, so it is imported only when something is searched for."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from loopmode.process.reaper import KILL_SECONDS, MARKER_VARIABLE
from loopmode.process.search import search

CLOCK_SLACK_SECONDS = 0.05  # Birth times come in clock ticks.
REPORT_LAG_SECONDS = 2.0  # An agent may announce a tool call this long after starting it.


def kill_marked(marker: str) -> int:
    """Kill what carries a keeper's marker or one child's, and wait until it is gone. Returns how many there were.

    Keepers and reapers are spared: they hold the unmarked orphans, and they exit by themselves.
    """
    keeper_marker = marker.partition("#")[0]
    killed: set[psutil.Process] = set()
    deadline = time.monotonic() + KILL_SECONDS
    while time.monotonic() < deadline:
        found = search(MARKER_VARIABLE, lambda _, other: marker in (other, other.partition("#")[0]))
        victims = [process for process, other in found.items() if other != keeper_marker]
        if not _kill(victims):
            break
        killed.update(victims)
        time.sleep(0.005)
    return len(killed)


def wait_for_exit(pid: int) -> None:
    """Wait until a process that is not our child has exited. A zombie has."""
    deadline = time.monotonic() + KILL_SECONDS
    with suppress(psutil.Error):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.01)


def _kill(processes: Iterable[psutil.Process]) -> bool:
    any_killed = False
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
            any_killed = True
    return any_killed


def cpu_seconds(reaper: int) -> float:
    """Add up the CPU time of every process under a reaper, living or reaped."""
    total = 0.0
    with suppress(psutil.Error):
        root = psutil.Process(reaper)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                times = process.cpu_times()
                total += times.children_user + times.children_system
                total += 0 if process is root else times.user + times.system
    return total


def kill_tool(
    reaper: int, agent: int, seconds_in: float, output: os.stat_result, *, followed: bool, has_init: bool
) -> bool:
    """Kill what a tool call started, given that it was announced `seconds_in` after the reaper's birth.

    `output` identifies the agent's stdout. What writes there and is no younger than the call is the agent or its
    launcher. Whatever else is older than the call is one of its servers, unless nothing younger explains the call.
    If other calls have `followed` it, only the process that was born nearest to its announcement is taken for its own.

    With `has_init`, `agent` is a sandbox's wrapper. Its child is an init process, which adopts the orphans in the
    reaper's place, and whose first child is the real agent.
    """
    ages: dict[psutil.Process, float] = {}  # At the announcement, so negative for what was born after it.
    parents: dict[psutil.Process, int] = {}
    with suppress(psutil.Error, ValueError):  # The second comes when the agent has just exited.
        adopter = root = psutil.Process(reaper)
        if has_init:
            [adopter] = psutil.Process(agent).children()
            agent = min(adopter.children(), key=lambda process: (process.create_time(), process.pid)).pid
        for process in adopter.children(recursive=True):
            with suppress(psutil.Error):
                parents[process] = process.ppid()
                ages[process] = root.create_time() + seconds_in - process.create_time()

    def is_agent(process: psutil.Process) -> bool:
        slack = -CLOCK_SLACK_SECONDS if process.pid in parents.values() else CLOCK_SLACK_SECONDS
        return process.pid == agent or (ages[process] > slack and _writes_to(process.pid, output))

    recent = {process.pid: process for process in ages if ages[process] < REPORT_LAG_SECONDS and not is_agent(process)}
    tops = [process for process in recent.values() if parents[process] not in recent]
    attached = [process for process in tops if parents[process] != adopter.pid]
    if followed and attached:
        victims = [min(attached, key=lambda process: abs(ages[process]))]
    else:
        oldest = max(CLOCK_SLACK_SECONDS, min((ages[process] for process in attached), default=0))
        victims = [process for process in tops if ages[process] <= oldest]
    for victim in victims:
        victims.extend(process for process, parent in parents.items() if parent == victim.pid)
    return _kill(victims)


def _writes_to(pid: int, output: os.stat_result) -> bool:
    try:
        return os.path.samestat(Path(f"/proc/{pid}/fd/1").stat(), output)
    except OSError:
        return False
