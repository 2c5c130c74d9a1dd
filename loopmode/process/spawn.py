"""The one way to run a child: agents, checks, writers and hooks. Nothing that it starts outlives it."""

import copy
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from loopmode.process import clock, reaper
from loopmode.process.child import Child, Exit, KeeperError, Stderr, Stdout
from loopmode.process.confined import Confine, Confined, unconfined

__all__ = [
    "Child",
    "Exit",
    "Finished",
    "KeeperError",
    "Spawner",
    "Stderr",
    "Stdout",
    "kill_leftovers",
    "never",
    "run",
    "shell",
]

KEEPER_COMMAND = (sys.executable, "-IS", reaper.__file__)


def _label(marker: str) -> str:
    """Turn any text into an environment value, without the `#` that sets off a child's ID."""
    return ascii(marker).strip("'").replace("#", r"\x23")


RECEIPT_SECONDS = 2


class _Keeper:
    """One keeper process, and the socket on which it is handed links."""

    def __init__(self, marker: str) -> None:
        self._control, keepers_end = socket.socketpair()
        libraries = [str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]
        with keepers_end:
            try:
                self._process = subprocess.Popen(
                    [*KEEPER_COMMAND, *libraries],
                    stdin=keepers_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    cwd="/",
                    env={**os.environ, reaper.MARKER_VARIABLE: marker},
                    start_new_session=True,
                )
            except OSError as error:
                self._control.close()
                raise KeeperError(str(error)) from error

    def hand_over(self, descriptors: list[int]) -> None:
        """Send the keeper a link and a child's descriptors. A dead keeper shows as a link that nobody answers."""
        with suppress(OSError):
            socket.send_fds(self._control, [b"."], descriptors)

    def await_receipt(self, link: socket.socket) -> None:
        """Wait for the reaper's first report. macOS may discard a socket that is closed while it is on its way."""
        deadline = time.monotonic() + RECEIPT_SECONDS
        reports = select.poll()
        reports.register(link, select.POLLIN)
        while self._process.poll() is None and time.monotonic() < deadline:
            if reports.poll(50):
                return

    def stop(self) -> str:
        """Kill the keeper. Returns the last line of its stderr, which names the exception if it had failed."""
        self._control.close()
        self._process.kill()  # Reapers do not need it, and it may still be booting.
        self._process.wait()
        assert self._process.stderr
        with self._process.stderr as stderr:
            os.set_blocking(stderr.fileno(), False)  # Reapers that are still running hold it open.
            written = stderr.read() or b""
        return written.decode(errors="replace").strip().rpartition("\n")[2]


class _CurrentKeeper:
    """The keeper that is in use, for any thread. Another is started when one has been stopped."""

    def __init__(self, marker: str) -> None:
        self._marker = marker
        self._mutex = threading.Lock()
        self._keeper: _Keeper | None = None

    def running(self) -> _Keeper:
        with self._mutex:
            if self._keeper is None:
                self._keeper = _Keeper(self._marker)
            return self._keeper

    def hand_over(self, keeper: _Keeper, descriptors: list[int]) -> None:
        with self._mutex:
            keeper.hand_over(descriptors)

    def stop(self, keeper: _Keeper) -> str:
        """Stop this keeper, unless another thread has done so. Returns its fault, if it had one."""
        with self._mutex:
            if self._keeper is not keeper:
                return ""
            self._keeper = None
            return keeper.stop()

    def close(self) -> None:
        if self._keeper:
            self.stop(self._keeper)


class Spawner:
    """Starts children, from any thread. `marker` names this run's processes, for `kill_leftovers`."""

    def __init__(self, marker: str) -> None:
        self._marker = _label(marker)
        self._current = _CurrentKeeper(self._marker)
        self._confine: Confine = unconfined

    def __enter__(self) -> "Spawner":
        self._current.running()  # It boots while the runner does.
        return self

    def __exit__(self, *_: object) -> None:
        self._current.close()

    def confined_by(self, confine: Confine) -> "Spawner":
        """A spawner that shares this one's keeper, and starts every child in a sandbox."""
        spawner = copy.copy(self)
        spawner._confine = confine
        return spawner

    def spawn(self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], pty: bool = False) -> Child:
        """Start a child. The program is looked up in `env`'s PATH.

        Raises OSError if it cannot be executed, and its subclass `KeeperError` if the fault is loop's own.
        """
        command = self._confine(argv, cwd.absolute(), env)
        try:
            return self._start(command, cwd.absolute(), pty=pty)
        finally:
            if command.ruleset is not None:
                os.close(command.ruleset)

    def _start(self, command: Confined, cwd: Path, *, pty: bool) -> Child:
        ruleset = [] if command.ruleset is None else [command.ruleset]
        for _ in range(2):  # A keeper that was killed is replaced once.
            keeper = self._current.running()
            link, reapers_end = socket.socketpair()
            child = Child(link, f"{self._marker}#{os.urandom(6).hex()}", command)
            with ExitStack() as unless_started:
                unless_started.callback(child.end)
                with reapers_end, ExitStack() as childs_ends:
                    streams = [] if pty else child.open_pipes()
                    for stream in streams:
                        childs_ends.callback(os.close, stream)
                    self._current.hand_over(keeper, [reapers_end.fileno(), *streams, *ruleset])
                    keeper.await_receipt(link)
                if child.start(str(cwd)):
                    unless_started.pop_all()
                    return child
            if fault := self._current.stop(keeper):
                raise KeeperError(fault)
        raise KeeperError("it ended twice without an answer")


@dataclass(frozen=True)
class Finished:
    """How a child of `run` ended."""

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
    deadline = clock.awake() + timeout
    with spawner.spawn(argv, cwd=cwd, env=env) as child:
        child.send(input)
        child.close_input()
        while True:
            code = None
            for output in child.poll(min(1, deadline - clock.awake()), wake):
                if isinstance(output, Exit):
                    code = output.code
                else:
                    on_output(output)
            if cancelled():  # Asked first: a shutdown signals the child too, and that exit is no result.
                return Finished(None, cancelled=True)
            if code is not None:
                return Finished(code)
            if clock.awake() >= deadline:
                return Finished(None, timed_out=True)


def kill_leftovers(marker: str) -> int:
    """Kill and wait out what an earlier runner with this marker left. Returns how many processes that was."""
    if sys.platform == "linux" and not _is_marked_in_proc(_label(marker)):
        return 0
    from loopmode.process import descendants

    return descendants.kill_marked(_label(marker))


def _is_marked_in_proc(label: str) -> bool:
    """Whether any process has this marker in its environment.

    Every start asks, and nearly always finds nothing. This takes a tenth of the time of importing and using psutil.
    """
    wanted = f"{reaper.MARKER_VARIABLE}={label}".encode()
    for entry in Path("/proc").iterdir():
        with suppress(OSError):
            if entry.name.isdigit() and wanted in (entry / "environ").read_bytes():
                return True
    return False
