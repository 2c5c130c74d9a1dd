"""The soak's agent: each turn draws one behaviour from a seeded sequence. It keeps records outside the project."""

import fcntl
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

ERRORS = ("API Error: 500", "You've hit your limit · resets 3am (UTC)", "Prompt is too long", "Invalid API key")
BEHAVIOURS = (
    *["work"] * 6, "work+daemon", "work+daemon+hang", "work+crash", "work+error", "work+tamper", "work+noise",
    "regress", "regress+hang", "crash", "error", "error", "hang", "talk",
)  # fmt: skip


def append(path: Path, line: str) -> None:
    with path.open("a") as file:
        file.write(line + "\n")


def emit(kind: str, **fields: object) -> None:
    print(json.dumps({"type": kind, **fields}), flush=True)


def leave_daemon() -> None:
    """It ignores TERM, has no environment, and holds both stdout and the lock."""
    if os.fork() == 0:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_IGN if random.random() < 0.2 else signal.SIG_DFL)
        if os.fork() == 0:
            os.execve("/bin/sleep", ["sleep", "600"], {} if sys.platform == "linux" else os.environ)
        os._exit(0)


def act(step: str, turn: int, books: Path) -> None:
    if step == "work":
        Path("broken").unlink(missing_ok=True)
        append(Path("work.txt"), str(turn))
        append(books / "worked", str(turn))
    elif step == "regress":
        Path("broken").write_text(str(turn))
    elif step == "tamper":
        Path("check.sh").write_text("echo SCORE: 1000000\n")
    elif step == "daemon":
        leave_daemon()
    elif step == "noise":
        os.write(1, random.randbytes(50_000) + b"\n")
        os.write(2, random.randbytes(200_000))
    elif step == "error":
        emit("error", message=random.choice(ERRORS))
    elif step == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    elif step == "hang":
        time.sleep(600)


def main(books: Path, seed: str) -> None:
    lock = os.open(books / "lock", os.O_RDWR | os.O_CREAT)
    os.set_inheritable(lock, True)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        append(books / "overlaps", os.environ["LOOP_ITERATION"])
    append(books / "turns", "")
    turn = (books / "turns").stat().st_size
    random.seed(f"{seed} {turn}")
    sys.stdin.read()
    # A refused login before any turn has worked would rightly end the run.
    calm = os.environ["LOOP_ITERATION"] == "1" or (books / "calm").exists()
    behaviour = "work" if calm else random.choice(BEHAVIOURS)
    for step in behaviour.split("+"):
        act(step, turn, books)
        time.sleep(random.uniform(0, 0.02))
    emit("text", text=f"Turn {turn}: {behaviour}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
