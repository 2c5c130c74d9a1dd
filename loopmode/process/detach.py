"""`--detach`: carry on in the background, once the setup has proved sound."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

DETACHED_MESSAGE = "Running in the background (pid {pid}). `loop watch` shows it, and `loop stop` stops it."


def detach(output: Path) -> Callable[[], None]:
    """Fork, and return only in the new session. The command that the user typed waits until the result is called.

    If the new process exits first, so does the command, with the same code. Call this before starting any thread.
    """
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        if os.read(reading, 1):
            print(DETACHED_MESSAGE.format(pid=pid))
            sys.exit(0)
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os.close(reading)
    os.setsid()

    def release_terminal() -> None:
        with Path(os.devnull).open() as nothing, output.open("a") as file:
            for descriptor, new in enumerate((nothing, file, file)):
                os.dup2(new.fileno(), descriptor)
        os.write(writing, b".")
        os.close(writing)

    return release_terminal


def fill_standard_streams() -> None:
    """Open /dev/null on any closed standard stream. After `>&-`, the next file to be opened would become stdout."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
