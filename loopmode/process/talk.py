"""Exchanges bytes with a short-lived process, under a time limit."""

import os
import signal
import subprocess
import threading
from contextlib import suppress

from loopmode.process import clock


def communicate(process: "subprocess.Popen[bytes]", input: bytes | None, timeout: float) -> tuple[bytes, bytes]:
    """As `Popen.communicate`, for a process with a session of its own, which is killed at the timeout.

    The standard timeout counts a suspension, and polls for the exit, which makes every call slower.
    """
    deadline, done, timed_out = clock.awake() + timeout, threading.Event(), threading.Event()

    def watch() -> None:
        while not done.wait(deadline - clock.awake()):
            if clock.awake() >= deadline:
                timed_out.set()
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        output = process.communicate(input)
    finally:
        done.set()
    if timed_out.is_set():
        raise subprocess.TimeoutExpired(process.args, timeout)
    return output
