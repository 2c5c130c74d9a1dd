"""How `loop` works inside a turn, where it may not write the run's data: it hands its command line to the runner.

The command leaves a request file in the outbox, writes to a FIFO, and waits for the answer file. Files and FIFOs work
inside an agent's own sandbox too, which may block sockets. `outbox_server.py` is the other end.
"""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

VARIABLE = "LOOP_OUTBOX"
WAKEUP, REQUEST, ANSWER = "wakeup", ".request", ".answer"
# These start no command, and touch no file that their arguments name. All others run where they were typed.
COMMANDS = ("note", "spec", "feedback", "history", "timeout", "compact", "status", "queue", "diff", "prompt")
POLL_SECONDS = 0.01
WAKE_EVERY_SECONDS = 1


def hand_over(words: list[str], outbox: Path) -> int | None:
    """Have the runner carry out a command, and print its answer. Returns the exit code, or None to run it here."""
    if not (words and words[0] in COMMANDS and _wake(outbox)):
        return None
    name = outbox / os.urandom(8).hex()
    request, answer = name.with_suffix(REQUEST), name.with_suffix(ANSWER)
    cwd = ""
    with suppress(OSError):  # The folder has been deleted.
        cwd = str(Path.cwd())
    name.write_text(json.dumps({"words": words, "cwd": cwd, "phase": os.environ.get("LOOP_PHASE", "")}))
    name.rename(request)
    _wait_for(answer)
    said = json.loads(answer.read_bytes())
    answer.unlink()
    with suppress(BrokenPipeError):
        for stream, text in ((sys.stdout, said["stdout"]), (sys.stderr, said["stderr"])):
            with open(stream.fileno(), "wb", closefd=False) as raw:
                raw.write(os.fsencode(text))
    return int(said["code"])


def _wait_for(answer: Path) -> None:
    next_wake = 0.0
    while not answer.exists():
        if time.monotonic() >= next_wake:
            if not _wake(answer.parent):
                raise OSError("the runner stopped listening before it had answered.")
            next_wake = time.monotonic() + WAKE_EVERY_SECONDS
        time.sleep(POLL_SECONDS)


def _wake(outbox: Path) -> bool:
    """Write to the FIFO, and say whether a runner is listening."""
    try:
        descriptor = os.open(outbox / WAKEUP, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(BlockingIOError):
        os.write(descriptor, b".")
    os.close(descriptor)
    return True
