"""Measures the views: the live view when idle, and attaching and the report on a long run.

Run from the checkout: python -m bench.views
"""

import dataclasses
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from loopmode.store import log
from loopmode.store.layout import Layout
from tests.support.logs import MIDNIGHT, encoded
from tests.support.project import Project, wait_for
from tests.support.screen import Screen

IDLE_SECONDS = 20
REPLY = "Rewrote the tokenizer's handling of nested quotes, and added cases for it. " * 4


def median_seconds(action: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def long_run(base: Path, length: int) -> Project:
    """One real iteration, with a diff of 600 lines, whose records are then repeated."""
    project = Project(base)
    project.write("numbers.txt", "".join(f"line {number} <old>\n" for number in range(300)))
    agent = project.agent({"sh": "seq -f 'line %g <new>' 300 > numbers.txt", "say": REPLY})
    project.loop("start", "Renumber", "--check", "echo SCORE: 1; exit 1", "--max", 1, *agent)
    layout = Layout(project.path)
    played = [entry.record for entry in log.entries(layout.log)]
    turn, end, it = (next(log.entries(layout.log, event)).record for event in ("turn", "turn_end", "iteration"))
    with layout.log.open("wb") as file:
        file.write(encoded(played[: played.index(turn)], MIDNIGHT))
        for number in range(1, length + 1):
            three = [dataclasses.replace(record, iteration=number) for record in (turn, end, it)]
            three[2] = dataclasses.replace(three[2], score=number // 10 + number % 7, new_best=number % 70 == 69)
            file.write(encoded(three, MIDNIGHT + 60 * number))
    (layout.run / "state.json").unlink()
    with log.Log(layout, mask=str) as writer:  # Leaves the cache that a runner would.
        writer.append(played[-1])
    return project


def time_views(project: Project, length: int) -> None:
    report = median_seconds(lambda: project.loop("report"), 3)
    size = (project.path / "loop-report.html").stat().st_size / 1e6
    watch = median_seconds(lambda: attach(project), 3)
    print(f"{length:,} iterations: report {report:.2f} s and {size:.1f} MB, first screen of watch {watch:.2f} s")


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
    with tempfile.TemporaryDirectory() as scratch:
        for length in (10, 10_000):
            time_views(long_run(Path(scratch, str(length)), length), length)
        idle_cost(Project(Path(scratch, "working")), "WORKING", {"say": REPLY, "hang": True})
        idle_cost(Project(Path(scratch, "waiting")), "WAITING", {"error": "503 Service Unavailable"})


if __name__ == "__main__":
    main()
