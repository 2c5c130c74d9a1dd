"""An agent that speaks the `events` protocol and plays a script: one entry for each turn, the last one for ever.

An entry's keys, in the order in which they act:
    events   events to print as they are
    sh       a shell command, or several, each shown as a tool call; $TURN counts the turns from 1
    say      the final reply; {turn} is filled in
    error    fail with this message
    hang     go silent
    exit     the exit code
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def emit(kind, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)


def main(script):
    seen = script.with_suffix(".turns")
    turn = len(seen.read_text().splitlines()) + 1 if seen.exists() else 1
    given = {name: os.environ.get(f"LOOP_{name.upper()}") for name in ("iteration", "phase", "model")}
    given["prompt"] = sys.stdin.read()
    with seen.open("a") as file:
        file.write(json.dumps(given) + "\n")
    entry = json.loads(script.read_text())[:turn][-1]
    for event in entry.get("events", []):
        print(json.dumps(event), flush=True)
    commands = entry.get("sh", [])
    for number, command in enumerate([commands] if isinstance(commands, str) else commands):
        emit("tool_call", id=str(number), name="bash", args={"command": command})
        done = subprocess.run(
            command, shell=True, capture_output=True, text=True, env={**os.environ, "TURN": str(turn)}
        )
        emit("tool_result", id=str(number), output=done.stdout + done.stderr, error=done.returncode != 0)
    if "say" in entry:
        emit("text", text=entry["say"].replace("{turn}", str(turn)))
        emit("message_end")
    if "error" in entry:
        emit("error", message=entry["error"])
    if entry.get("hang"):
        time.sleep(600)
    sys.exit(entry.get("exit", 0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
