"""Every command, on a small run, on one of 100,000 iterations, and in a project of 50,000 files."""

import subprocess
import sys

from bench.runners import print_table, scratch
from bench.views import long_run, median_seconds
from loopmode.memory import transcript_files
from loopmode.store.layout import Layout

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


def main():
    columns = [time_all(10, 0), time_all(100_000, 0), time_all(10, 50_000)]
    rows = [[name, *(f"{column[name] * 1000:,.0f}" for column in columns)] for name in columns[0]]
    for args in (["--help"], ["one", "--json"]):
        bare = [sys.executable, "-c", BARE_TYPER, *args]
        seconds = median_seconds(lambda bare=bare: subprocess.run(bare, check=True, capture_output=True), 7)
        rows.append([f"a bare Typer app: `{args[0]}`", f"{seconds * 1000:,.0f}", "", ""])
    print_table("Commands, ms", ["Command", "10 iterations", "100,000 iterations", "50,000 files"], rows)


if __name__ == "__main__":
    main()
