"""The one way to run a child: agents, checks, writers and hooks. Nothing that it starts outlives it."""

import errno
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from loopmode.process import reaper
from loopmode.process.child import Child, Exit, Stderr, Stdout

__all__ = ["Child", "Exit", "Finished", "Spawner", "Stderr", "Stdout", "kill_leftovers", "never", "run", "shell"]

KEEPER_COMMAND = (sys.executable, "-IS", reaper.__file__)


def _label(marker: str) -> str:
    """Any text as an environment value without the `#` that sets off a child's ID."""
    return ascii(marker).strip("'").replace("#", r"\x23")


class Spawner:
    """Starts children, from any thread. `marker` names this run's processes, for `kill_leftovers`."""

    def __init__(self, marker: str) -> None:
        self._marker = _label(marker)
        self._mutex = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def __enter__(self) -> "Spawner":
        self._control()  # It boots while the runner does.
        return self

    def __exit__(self, *_: object) -> None:
        with self._mutex:
            self._stop()

    def spawn(self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], pty: bool = False) -> Child:
        """Raises OSError if it cannot be executed. The program is looked up in `env`'s PATH."""
        for _ in range(2):
            with self._mutex:
                control = self._control()
            link, wardens_end = socket.socketpair()
            child = Child(link, f"{self._marker}#{os.urandom(6).hex()}")
            with ExitStack() as unless_started:
                unless_started.callback(child.end)
                with wardens_end:
                    self._hand_over(control, wardens_end, [] if pty else child.open_pipes())
                if child.start(list(argv), str(cwd.absolute()), dict(env)):
                    unless_started.pop_all()
                    return child
            with self._mutex:
                if self._running and self._running[1] is control:  # Or another thread has replaced it already.
                    self._stop()
        raise OSError(errno.ECHILD, "the keeper process could not start it", argv[0])

    def _hand_over(self, control: socket.socket, link: socket.socket, streams: list[int]) -> None:
        try:
            with self._mutex, suppress(OSError):  # A dead keeper shows as a link that nobody answers.
                socket.send_fds(control, [b"."], [link.fileno(), *streams])
        finally:
            for stream in streams:
                os.close(stream)

    def _control(self) -> socket.socket:
        if self._running is None:
            ours, theirs = socket.socketpair()
            libraries = [str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]
            with theirs:
                process = subprocess.Popen(
                    [*KEEPER_COMMAND, *libraries],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={**os.environ, reaper.MARKER_VARIABLE: self._marker},
                    start_new_session=True,
                )
            self._running = process, ours
        return self._running[1]

    def _stop(self) -> None:
        if self._running:
            (process, control), self._running = self._running, None
            control.close()
            process.kill()  # Wardens do not need it, and it may still be booting.
            process.wait()


@dataclass(frozen=True)
class Finished:
    code: int | None  # None if it timed out or was cancelled.
    timed_out: bool = False
    cancelled: bool = False


def never() -> bool:
    return False


def shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def run(
    spawner: Spawner,
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    input: bytes = b"",
    on_output: Callable[[Stdout | Stderr], None],
    wake: Sequence[int] = (),
    cancelled: Callable[[], bool] = never,
) -> Finished:
    """Run a child to its end. `cancelled` is asked at least once a second, and must drain the `wake` descriptors."""
    deadline = time.monotonic() + timeout
    with spawner.spawn(argv, cwd=cwd, env=env) as child:
        child.send(input)
        child.close_input()
        while True:
            code = None
            for output in child.poll(min(1, deadline - time.monotonic()), wake):
                if isinstance(output, Exit):
                    code = output.code
                else:
                    on_output(output)
            if cancelled():  # Asked first: a shutdown signals the child too, and that exit is no result.
                return Finished(None, cancelled=True)
            if code is not None:
                return Finished(code)
            if time.monotonic() >= deadline:
                return Finished(None, timed_out=True)


def kill_leftovers(marker: str) -> int:
    """Kill and wait out what an earlier runner with this marker left. Returns how many processes that was."""
    if sys.platform == "linux" and not _is_marked_in_proc(_label(marker)):
        return 0
    from loopmode.process import descendants

    return descendants.kill_marked(_label(marker))


def _is_marked_in_proc(label: str) -> bool:
    """Nearly every start finds nothing, and this says so in a tenth of the time that importing psutil takes."""
    wanted = f"{reaper.MARKER_VARIABLE}={label}".encode()
    for entry in Path("/proc").iterdir():
        with suppress(OSError):
            if entry.name.isdigit() and wanted in (entry / "environ").read_bytes():
                return True
    return False
