"""`loop ls`: the current run of each of this user's projects."""

import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopmode.core.errors import UsageError
from loopmode.core.state import State
from loopmode.core.text import head, number, one_line, tail
from loopmode.steering.queue import Queue
from loopmode.store import location
from loopmode.store.inbox import Activity
from loopmode.store.layout import Layout
from loopmode.views import status, words
from loopmode.views.status import Status

FIELDS = ("goal", "phase", "iteration", "score", "tasks", "cost_usd")
COLUMNS = ("FOLDER", "PHASE", "ITER", "SCORE", "TASKS", "COST", "GOAL")
FOLDER_WIDTH, LEAST_GOAL_WIDTH = 40, 20


@dataclass(frozen=True)
class Listed:
    folder: Path
    status: Status
    needs: str | None  # What a person has to see to.
    is_gone: bool  # The project was deleted, or was moved and has not been used since.


def all_runs() -> list[Listed]:
    """Those that need a person, then the live ones, then the rest, each with the latest first."""
    found = (_read(Layout(owner.folder, place=data)) for data, owner in location.owners(location.state_home()).items())
    return sorted(filter(None, found), key=_urgency)


def _urgency(run: Listed) -> tuple[bool, bool, bool, bool, float]:
    is_running, state = run.status.running, run.status.state
    return run.is_gone and not is_running, not run.needs, not is_running, state.phase != "paused", -state.time


def _read(layout: Layout) -> Listed | None:
    if not layout.log.exists():
        return None
    is_gone = not layout.project.is_dir()
    try:
        now = Status.read(layout)
    except (UsageError, OSError) as error:  # One damaged run must not hide the others.
        return Listed(layout.project, Status(State(), Activity(), Queue(), time.time()), str(error), is_gone)
    return Listed(layout.project, now, now.needs(), is_gone)


def to_fields(run: Listed) -> dict[str, Any]:
    fields = status.to_fields(run.status)
    return {
        "folder": str(run.folder),
        **{name: fields[name] for name in FIELDS},
        "needs": run.needs,
        "gone": run.is_gone,
    }


def print_runs(runs: list[Listed]) -> None:
    if not runs:
        print('There are no runs. `loop start "your goal"` begins one.')
        return
    screen = shutil.get_terminal_size().columns if sys.stdout.isatty() else 1000
    rows = [COLUMNS, *(_cells(run, FOLDER_WIDTH if sys.stdout.isatty() else screen) for run in runs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for (*cells, goal), run in zip(rows, [None, *runs], strict=True):
        start = "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=False)) + "  "
        print(start + head(goal, max(LEAST_GOAL_WIDTH, screen - len(start))))
        if run and run.needs:
            print(f"  needs you: {one_line(run.needs, 300)}")


def _cells(run: Listed, folder_width: int) -> tuple[str, ...]:
    state, cost, home = run.status.state, run.status.spend.cost_usd, Path.home()
    folder = Path("~", run.folder.relative_to(home)) if run.folder.is_relative_to(home) else run.folder
    return (
        tail(one_line(str(folder), 1000) + (" (gone)" if run.is_gone else ""), folder_width),
        state.phase,
        f"{state.iteration:,}",
        "-" if state.score is None else number(state.score),
        words.tasks_done(run.status.tasks) or "-",
        "-" if cost is None else words.dollars(cost),
        one_line(state.goal.goal if state.goal else "", 100),
    )
