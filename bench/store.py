"""What backups and snapshots cost: `python -m bench.store [ignored [FILES] | database [TURNS [MB]]]`."""

import shlex
import shutil
import sqlite3
import statistics
import sys
import time
from contextlib import closing
from datetime import datetime
from itertools import pairwise

from bench.runners import print_table, put_on_path, scratch
from loopmode.runner.store_contents import disk_bytes
from tests.support.project import Project

TURNS = 12
ADD_ROW = (
    "import sqlite3; d = sqlite3.connect('app.db'); d.execute('INSERT INTO t VALUES (randomblob(1000))'); d.commit()"
)


def run(project, script, turns):
    """Returns the seconds until the first turn, and those from each turn to the next.

    With a check, the files are looked at both before and after each turn.
    """
    put_on_path(project, "agent", f"cat > /dev/null; {script}; echo Turn $LOOP_ITERATION is over.")
    began = time.time()
    project.loop(
        "start", "Work", "--agent", "agent", "--protocol", "text", "--max", turns, "--check", "true", timeout=None
    )
    starts = [datetime.fromisoformat(stamp).timestamp() for stamp in project.column("ts", "turn")]
    assert project.column("outcome").count("progress") == turns
    return starts[0] - began, [after - before for before, after in pairwise(starts)]


def ignored(files=50_000):
    rows = []
    for number in (0, files):
        with scratch() as base:
            project = Project(base)
            project.write(".gitignore", "data/\n")
            for index in range(number):
                project.write(f"data/{index // 500}/{index}.json", f'{{"label": {index}}}\n')
            first, each = run(project, "echo $LOOP_ITERATION > work.py", TURNS)
            shutil.rmtree(project.path / "data", ignore_errors=True)
            project.loop("restore", 0, "--ignored", timeout=None)
            assert len(list(project.path.glob("data/*/*"))) == number
            rows.append([f"{number:,}", f"{first:.1f}", f"{statistics.median(each):.3f}", f"{max(each):.3f}"])
    print_table("Backing up ignored files", ["Files", "Start, s", "Iteration, median s", "Slowest, s"], rows)


def database(turns=300, megabytes=40):
    """The rows are random, so that compression gains nothing."""
    with scratch() as base:
        project = Project(base)
        with closing(sqlite3.connect(project.path / "app.db")) as opened, opened:
            opened.execute("CREATE TABLE t (value)")
            opened.executemany("INSERT INTO t VALUES (randomblob(1000))", [()] * (megabytes * 970))
        size = (project.path / "app.db").stat().st_size
        _, each = run(project, f"python -c {shlex.quote(ADD_ROW)}; echo $LOOP_ITERATION > work.py", turns)
        stored = disk_bytes((project.path / ".loop").resolve().parent)
        project.loop("restore", turns // 2)
        with closing(sqlite3.connect(project.path / "app.db")) as opened:
            is_whole = opened.execute("SELECT count(*) FROM t").fetchone()[0] == megabytes * 970 + turns // 2
        row = [turns, f"{size / 1e6:.0f}", f"{stored / 1e6:,.0f}", f"{statistics.mean(each):.1f}", is_whole]
    header = ["Turns", "File, MB", "Store, MB", "Iteration, mean s", "The middle one is restored"]
    print_table("A row added to an SQLite file in each turn", header, [row])


if __name__ == "__main__":
    parts = {"ignored": ignored, "database": database}
    for part in sys.argv[1:2] or parts:
        parts[part](*map(int, sys.argv[2:]))
