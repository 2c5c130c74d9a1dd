"""Measures what memory costs: `python -m bench.history`, from the checkout.

1. `loop history search` over 100,000 records, with the command's start-up.
2. The runner's share of an iteration, early and at iteration 10,000.
3. The pause that a periodic checkpoint adds to a real run, with a writer that takes two seconds.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from loopmode.core.events import ToolCall, ToolResult
from loopmode.memory import notes
from loopmode.specs import specs
from tests.support.past import Past, fact
from tests.support.project import Project

ITERATIONS = 10_000
QUERIES = ["needle in the first output", "self", "no such text anywhere", "return self import class", "q", "§", '"*']


def corpus() -> str:
    """Tool output is mostly source code."""
    return "".join(path.read_text() for path in sorted(Path(os.__file__).parent.glob("*.py")))


def fill(past: Past) -> list[float]:
    """Ten records an iteration. Returns the seconds that each iteration spent in memory, in the runner's thread."""
    text, jitter, seconds = corpus(), random.Random(1), []
    for number in range(1, ITERATIONS + 1):
        past.iterate(output="needle in the first output" if number == 1 else "3 passed")
        outputs = [text[(start := jitter.randrange(len(text))) : start + jitter.randrange(3000)] for _ in range(3)]
        began = time.thread_time()
        past.transcripts.begin(number)
        for output in outputs:
            past.play(ToolCall("1", "read", {"path": f"src/file{number}.py"}), ToolResult("1", output))
        past.transcripts.add("check", f"pass\nSCORE: {number}")
        past.transcripts.flush()
        past.recap()
        specs.verify_commands(past.layout)
        specs.open_musts(past.layout)
        seconds.append(time.thread_time() - began)
        if number == 20:
            past.checkpoint(lambda _: {"state": [fact(f"Fact {n} " + "word " * 15, "1.2") for n in range(25)]})
            notes.add(past.layout, "failed", "A trie was slower")
            specs.add(past.layout, "Is fast", author="operator")
    return seconds


def timed(project: Project, *args: str) -> float:
    began = time.perf_counter()
    project.loop(*args)
    return time.perf_counter() - began


def search(project: Project) -> None:
    os.environ.update(HOME=project.env["HOME"], XDG_CONFIG_HOME=project.env["XDG_CONFIG_HOME"])
    past = Past(project.path)
    seconds = fill(past)
    past.close()
    for name, part in (("100", seconds[50:150]), (f"{ITERATIONS:,}", seconds[-100:])):
        print(f"runner's CPU time at iteration {name}: {statistics.median(part) * 1000:.2f} ms")
    pages = sum(page.stat().st_size for page in (past.layout.run / "transcripts").iterdir())
    print(f"first search: {timed(project, 'history', 'search', 'self'):.3f} s")
    print(f"transcripts {pages / 1e6:.0f} MB, index {(past.layout.run / 'history.db').stat().st_size / 1e6:.0f} MB")
    for args in (("--version",), *(("history", "search", query) for query in QUERIES)):
        print(f"loop {' '.join(args)}: {statistics.median(timed(project, *args) for _ in range(5)):.3f} s")


def pause(project: Project) -> None:
    project.write("writer.sh", """cat > /dev/null; sleep 2; echo '{"state":[{"text":"Works","sources":["1.1"]}]}'""")
    agent = "sh -c 'cat > /dev/null; sleep 0.1; echo $LOOP_ITERATION > work.txt; echo Did it.'"
    writer = f"writer_agent=sh {project.path / 'writer.sh'}"
    project.loop("start", "Work", "--agent", agent, "--set", writer, "--max", 201)
    ends = [datetime.fromisoformat(line["ts"]).timestamp() for line in project.log("iteration")]
    lengths = {number: end - start for number, (start, end) in enumerate(pairwise(ends), 2)}
    for name, beside in (("beside a checkpoint's start", True), ("otherwise", False)):
        chosen = [length for number, length in lengths.items() if (number % 20 == 1) == beside]
        print(f"an iteration {name}: {statistics.median(chosen) * 1000:.0f} ms (of {len(chosen)})")


if __name__ == "__main__":
    for measure in (search, pause):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                measure(Project(Path(folder)))
