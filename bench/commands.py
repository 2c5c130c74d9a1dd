"""Every command, on a small run, on one of 100,000 iterations, and in a project of 50,000 files; `ls` over 200 runs.

`python -m bench.commands ls` measures only the last.
"""

import json
import resource
import shutil
import statistics
import subprocess
import sys

from bench.runners import print_table, scratch
from bench.views import long_run, median_seconds
from loopmode.memory import transcript_files
from loopmode.store import location
from loopmode.store.layout import Layout
from tests.support.project import Project

BARE_TYPER = """import typer
app = typer.Typer()
@app.command()
def one(json: bool = False): ...
@app.command()
def two(): ...
app()"""
COMMANDS = [
    ["--help"], ["status"], ["goal"], ["steer", "Be brief"], ["queue", "list"], ["prompt"], ["log"], ["stats"],
    ["report"], ["diff", "1"], ["history", "search", "tokenizer"], ["note", "decision", "Use tabs"], ["spec", "list"],
    ["feedback", "list"], ["inspect", ".loop/../run/transcripts/000001.jsonl"], ["doctor"], ["reload"], ["finish"],
    ["stop"], ["resume", "--max", "1"], ["restore", "1"], ["compact"], ["end"],
]  # fmt: skip
GROUPS = ("queue", "history", "spec", "feedback")
SLOW, ONCE = ("log", "stats", "report"), ("compact", "end")
LISTED_RUNS = 200


def time_all(length, files):
    with scratch() as base:
        project = long_run(base, length)
        for number in range(2, length + 1):
            reply = {"type": "text", "text": "Rewrote the tokenizer.", "record": f"{number}.1"}
            transcript_files.path(Layout(project.path), number).write_bytes(transcript_files.encode(reply))
        project.loop("history", "search", "tokenizer")  # Builds the index, as the runner would have.
        for number in range(files):
            project.write(f"src/{number % 250}/{number}.py", f"value = {number}\n")
        times = {"first snapshot": median_seconds(lambda: project.loop("resume", "--max", 1), 1)}
        for command in COMMANDS:
            runs = 1 if command[0] in ONCE else 3 if command[0] in SLOW else 7
            name = " ".join(command[: 2 if command[0] in GROUPS else 1])
            times[f"`{name}`"] = median_seconds(lambda command=command: project.loop(*command), runs)
        return times


def cpu_seconds(project, command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    project.loop(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_listing():
    """`status` and `ls` in turn. Each project has a copy of one real run: ten iterations, on a plan of twenty tasks."""
    with scratch() as base:
        project = Project(base)
        project.write("PLAN.md", "# Shelf\n\n" + "".join(f"- [ ] Add part {number}\n" for number in range(20)))
        agent = project.agent({"sh": "echo $TURN > part$TURN.py", "say": "Added part {turn}.\nSPEC_MET: tested"})
        project.loop("start", "PLAN.md", "--check", "echo SCORE: 1", "--max", 10, *agent)
        for number in range(1, LISTED_RUNS):
            folder, data = base / f"copy{number}", project.data.with_name(f"copy{number}")
            folder.mkdir()
            shutil.copytree(project.data / "run", data / "run", symlinks=True, ignore=shutil.ignore_patterns("bell"))
            location.record_owner(data, folder)
        listed = json.loads(project.loop("ls", "--json").stdout)
        assert [run["tasks"] for run in listed] == [{"done": 10, "total": 20}] * LISTED_RUNS
        pairs = [(cpu_seconds(project, "status"), cpu_seconds(project, "ls")) for _ in range(9)]
    status, ls = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
    row = [f"{status:,.0f}", f"{ls:,.0f}", f"{ls / status:.2f}"]
    print_table("CPU time, ms", ["`status`", f"`ls` over {LISTED_RUNS} runs", "Ratio"], [row])


def main():
    time_listing()
    if "ls" in sys.argv[1:]:
        return
    columns = [time_all(10, 0), time_all(100_000, 0), time_all(10, 50_000)]
    rows = [[name, *(f"{column[name] * 1000:,.0f}" for column in columns)] for name in columns[0]]
    for args in (["--help"], ["one", "--json"]):
        bare = [sys.executable, "-c", BARE_TYPER, *args]
        seconds = median_seconds(lambda bare=bare: subprocess.run(bare, check=True, capture_output=True), 7)
        rows.append([f"a bare Typer app: `{args[0]}`", f"{seconds * 1000:,.0f}", "", ""])
    print_table("Commands, ms", ["Command", "10 iterations", "100,000 iterations", "50,000 files"], rows)


if __name__ == "__main__":
    main()
