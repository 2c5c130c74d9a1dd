"""Measures the views: idle CPU of the live view, and status, stats and report on long runs.

Run from the checkout: python -m bench.views
"""

import dataclasses
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from loopmode.system import journal
from loopmode.system.layout import Layout
from tests.project import Project, wait_for
from tests.views.logs import MIDNIGHT, encoded
from tests.views.screen import Screen

IDLE_SECONDS = 20
REPLY = "Rewrote the tokenizer's handling of nested quotes, and added cases for it. " * 4
BARE_TYPER = "import typer\napp = typer.Typer()\napp.command('a')(lambda: 0)\napp.command('b')(lambda: 0)\napp(['a'])"


def timed(action: Callable[[], object], runs: int) -> str:
    """Medians. On a busy machine the CPU time is the one to trust."""
    walls, cpus = [], []
    for _ in range(runs):
        began, used = time.perf_counter(), sum(os.times()[2:4])
        action()
        walls.append(time.perf_counter() - began)
        cpus.append(sum(os.times()[2:4]) - used)
    return f"{statistics.median(walls):5.2f} s, {statistics.median(cpus):5.2f} s of CPU"


def long_run(base: Path, length: int) -> Project:
    """One real iteration, with a diff of 600 lines, whose records are then repeated."""
    project = Project(base)
    project.write("numbers.txt", "".join(f"line {number} <old>\n" for number in range(300)))
    agent = project.agent({"sh": "seq -f 'line %g <new>' 300 > numbers.txt", "say": REPLY})
    project.loop("start", "Renumber", "--check", "echo SCORE: 1; exit 1", "--max", 1, *agent)
    layout = Layout(project.path)
    played = [entry.record for entry in journal.entries(layout.log)]
    turn, end, it = (next(journal.entries(layout.log, event)).record for event in ("turn", "turn_end", "iteration"))
    with layout.log.open("wb") as log:
        log.write(encoded(played[: played.index(turn)], MIDNIGHT))
        for number in range(1, length + 1):
            three = [dataclasses.replace(record, iteration=number) for record in (turn, end, it)]
            three[2] = dataclasses.replace(three[2], score=number // 10 + number % 7, new_best=number % 70 == 69)
            log.write(encoded(three, MIDNIGHT + 60 * number))
    (layout.run / "state.json").unlink()
    with journal.Journal(layout) as writer:  # Leaves the cache that a runner would.
        writer.append(played[-1])
    return project


def time_commands(project: Project, length: int) -> None:
    print(f"{length:,} iterations, a log of {Layout(project.path).log.stat().st_size / 1e6:.0f} MB")
    for command, runs in (("status", 9), ("stats", 3), ("report", 1)):
        print(f"  loop {command:<7}{timed(lambda name=command: project.loop(name), runs)}")
    print(f"  the report is {(project.path / 'loop-report.html').stat().st_size / 1e6:.1f} MB")
    print(f"  loop watch  {timed(lambda: attach(project), 3)} to its first screen")


def attach(project: Project) -> None:
    with Screen(project, "watch") as screen:
        screen.shows("q quit")


def idle_cost(project: Project, phase: str, turn: dict[str, object]) -> None:
    flags = (*project.agent(turn), "--set", "backoff_base=1h", "--set", "backoff_max=1h")
    with Screen(project, "start", "Idle", *flags, size=(120, 40)) as screen:
        screen.shows(phase)
        runner = psutil.Process(screen.process.pid)
        runner.cpu_percent()
        until = time.monotonic() + IDLE_SECONDS
        while time.monotonic() < until:
            time.sleep(1)
            screen.shows(phase)
        cpu, memory = runner.cpu_percent(), runner.memory_info().rss / 1e6
        print(f"runner with the live view, {phase.lower()}: {cpu:.1f}% of a core, {memory:.0f} MB")
    wait_for(lambda: not project.processes())


def main() -> None:
    bare = timed(lambda: subprocess.run([sys.executable, "-c", BARE_TYPER], check=True), 9)
    print(f"a bare Typer app: {bare}")
    with tempfile.TemporaryDirectory() as scratch:
        for length in (10, 10_000, 100_000):
            time_commands(long_run(Path(scratch, str(length)), length), length)
        idle_cost(Project(Path(scratch, "working")), "WORKING", {"say": REPLY, "hang": True})
        idle_cost(Project(Path(scratch, "waiting")), "WAITING", {"error": "503 Service Unavailable"})


if __name__ == "__main__":
    main()
