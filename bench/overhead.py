"""The runners' own time and memory, around an agent that takes none: a shell script that edits one file."""

import base64
import contextlib
import json
import os
import select
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

import psutil

from bench.runners import command_for, print_table, put_on_path, running, scratch
from tests.support.project import Project

ROUNDS, ITERATIONS, LONG_RUN, FILES = 5, 150, 10_000, 100
PATIENCE_SECONDS = 90
RUNNERS = ("loop", "loop --sandbox off", "shell loop, committing", "shell loop", "ralphify", "ralphy")
RESULT = json.dumps({"type": "result", "subtype": "success", "is_error": False, "result": "Added a line."})
# It tells the benchmark of each turn through a pipe, and needs no other program. In the sandbox, `$$` never changes.
NEW_CONTENT = "read -r word < /proc/sys/kernel/random/uuid; echo $word > work.txt"
AGENT = f"read -r prompt; {NEW_CONTENT}; echo > ../turns; echo '{RESULT}'"
AS_TEXT = ("--agent", "agent", "--protocol", "text")


@contextlib.contextmanager
def turns_of(runner, script, *, loop_flags=AS_TEXT):
    """Yields the runner's process, and a function that waits for the next turn and returns its time."""
    with scratch() as base:
        project = Project(base)
        for number in range(FILES):
            project.write(f"src/{number % 10}/{number}.py", f"value = {number}\n")
        project.commit()
        for name in ("claude", "agent"):
            put_on_path(project, name, script)
        os.mkfifo(base / "turns")
        command = command_for(runner, project, "claude", "any", loop_flags=loop_flags, tasks=ITERATIONS + 50)
        with (base / "turns").open("r+b", buffering=0) as pipe, running(project, command) as process:

            def next_turn():
                assert select.select([pipe], [], [], PATIENCE_SECONDS)[0], f"{runner} took no further turn"
                pipe.read(1)
                return time.perf_counter()

            yield psutil.Process(process.pid), next_turn


def megabytes(runner, field="VmHWM"):
    """Of the runner and its own helpers, which are whatever is not the agent. VmHWM is the peak."""
    total = 0
    for process in (runner, *runner.children()):
        with contextlib.suppress(psutil.Error, OSError, KeyError):
            if process == runner or not any(word.endswith(("/claude", "/agent")) for word in process.cmdline()):
                status = dict(
                    line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
                )
                total += int(status[field].split()[0]) / 1024
    return total


def milliseconds_each(next_turn, turns):
    times = [next_turn() for _ in range(turns + 1)]
    return statistics.median(after - before for before, after in pairwise(times)) * 1000


def each_iteration():
    times, memory = {runner: [] for runner in RUNNERS}, {}
    for _ in range(ROUNDS):
        for runner in RUNNERS:
            with turns_of(runner, AGENT) as (process, next_turn):
                times[runner].append(milliseconds_each(next_turn, ITERATIONS))
                memory[runner] = megabytes(process)
    rows = [[runner, f"{statistics.median(times[runner]):.1f}", f"{memory[runner]:.0f}"] for runner in RUNNERS]
    print_table("One iteration", ["Runner", "ms", "Peak MB"], rows)


def long_run():
    rows = []
    with turns_of("loop", AGENT) as (process, next_turn):
        taken = 0
        for label in (100, LONG_RUN // 2, LONG_RUN):
            for _ in range(label - 50 - taken):
                next_turn()
            taken = label + 51
            rows.append(
                [f"{label:,}", f"{milliseconds_each(next_turn, 100):.1f}", f"{megabytes(process, 'VmRSS'):.1f}"]
            )
    print_table("`loop` over a long run", ["Around iteration", "ms", "MB"], rows)


def flood():
    def output(size):
        block = {
            "type": "tool_result",
            "tool_use_id": "t",
            "content": base64.b64encode(os.urandom(size * 3 // 4)).decode(),
        }
        return json.dumps({"type": "user", "message": {"role": "user", "content": [block]}}) + "\n"

    rows = {runner: [runner] for runner in ("loop", "ralphify", "ralphy")}
    for lines, size in ((200_000, 900), (1, 50_000_000)):
        with scratch() as folder:
            with (folder / "flood").open("w") as file:
                file.writelines(output(size) for _ in range(lines))
            script = f"""read -r prompt; echo > ../turns
                test -e work.txt && exec sleep 600
                echo > work.txt; cat {folder}/flood; echo '{RESULT}'"""
            for runner in rows:
                with turns_of(runner, script, loop_flags=("--set", "standby=false")) as (process, next_turn):
                    seconds = -next_turn() + next_turn()
                    rows[runner].append(f"{megabytes(process):,.0f} MB, {seconds:.1f} s")
    print_table("A flood of output", ["Runner", "200 MB in 1 kB lines", "One 50 MB line"], rows.values())


def main(parts=("each_iteration", "long_run", "flood")):
    for part in parts:
        globals()[part]()


if __name__ == "__main__":
    main(*([sys.argv[1:]] if sys.argv[1:] else []))
