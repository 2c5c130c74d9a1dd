"""The runner's side of one child: its output, its input, and the link to its reaper. See `reaper.py`."""

import marshal
import os
import select
import selectors
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from loopmode.process import reaper
from loopmode.process.confined import Confined
from loopmode.process.stdin import SETTLE_SECONDS, Keyboard, Pipe

READ_BYTES = 65536
LAST_READ_BYTES = 1 << 20  # The most that a pipe can hold. Anything beyond it was written by a survivor.


@dataclass(frozen=True, slots=True)
class Stdout:
    data: bytes


@dataclass(frozen=True, slots=True)
class Stderr:
    data: bytes


@dataclass(frozen=True, slots=True)
class Exit:
    code: int  # A negative one is a signal.


class KeeperError(OSError):
    """The keeper or one of its reapers failed. It says nothing about the child, which may never have run."""

    def __str__(self) -> str:
        return f"loop's own keeper process failed, which is no fault of the command: {super().__str__()}"


class Child:
    """A running child process, made by `Spawner.spawn`. Leaving it as a context manager ends it.

    Only one thread may use it at a time.
    """

    def __init__(self, link: socket.socket, marker: str, command: Confined) -> None:
        self.pid = 0
        self._command = command
        self._link = link
        self._marker = marker
        self._reaper = 0
        self._born_at = 0.0
        self._input: Pipe | Keyboard | None = None
        # Unlike `select`, a selector lists stdout and stderr in the order in which they were written to.
        self._outputs = selectors.DefaultSelector()
        self._stdout: os.stat_result | None = None
        self._errno = 0
        self._fault = ""
        self._code: int | None = None
        self._exit_given = self._cleared = self._reaper_gone = self._ended = False

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def open_pipes(self) -> list[int]:
        """Open pipes for stdin, stdout and stderr. Returns the child's ends, for the caller to hand over and close."""
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
        self._input, self._stdout = Pipe(to_stdin), os.fstat(stdout)
        self._listen(from_stdout, Stdout)
        self._listen(from_stderr, Stderr)
        return [stdin, stdout, stderr]

    def start(self, folder: str) -> bool:
        """Ask the reaper to start the child. Returns False if no reaper answered, so that nothing was started."""
        argv, env = list(self._command.argv), {**self._command.env, reaper.MARKER_VARIABLE: self._marker}
        request = marshal.dumps((argv, folder, env, self._command.ruleset is not None))
        with suppress(ConnectionError):
            self._link.sendall(reaper.LENGTH.pack(len(request)) + request)
        while not (self.pid or self._errno or self._reaper_gone):
            self._read_report()
        if self._errno:
            raise OSError(self._errno, os.strerror(self._errno), argv[0] if os.access(folder, os.X_OK) else folder)
        if not self.pid and (self._fault or self._reaper):
            raise KeeperError(self._fault or "it was killed while it was starting the command")
        return bool(self.pid)

    def send(self, data: bytes) -> None:
        if self._input:
            self._input.send(data)

    def close_input(self) -> None:
        if self._input:
            self._input.finish()

    def poll(self, timeout: float, wake: Sequence[int] = ()) -> list[Stdout | Stderr | Exit]:
        """Wait for output, the exit, or a readable `wake` descriptor. It may return early with nothing.

        `Exit` comes once, after all that the child wrote, whoever still holds its pipes. If the reaper fails before
        that, this raises `KeeperError`. If its sandbox could not be set up, this raises OSError.
        """
        if self._exit_given or self._ended:
            select.select(wake, [], [], max(0, timeout))
            return []
        if self._is_running():
            self._wait(timeout, wake)
        if self._code is None:
            if self._fault:
                raise KeeperError(self._fault)
            return [*self._read(READ_BYTES)]
        self._exit_given = True
        return [*self._read(LAST_READ_BYTES), Exit(self._command.exit_code(self._code))]

    def end(self, grace: float = 0) -> None:
        """Close its input, give it `grace` seconds to exit, then TERM and KILL. Returns when nothing is left."""
        if self._ended:
            return
        self._ended = True
        if isinstance(self._input, Pipe):
            self._input.close()
        deadline = time.monotonic() + grace
        while self._is_running() and self._discard_output(deadline):
            pass
        with suppress(OSError):
            self._link.send(reaper.END)
        deadline = time.monotonic() + reaper.KILL_SECONDS + 1
        while self.pid and not (self._cleared or self._reaper_gone) and self._discard_output(deadline):
            pass
        if self._reaper and not (self._cleared or self._errno):  # Its reaper failed, was killed, or is stopped.
            from loopmode.process import descendants

            descendants.kill_marked(self._marker)
        self._close()
        self._command.ended()

    def cpu_seconds(self) -> float:
        """The CPU time used by the child and all that it started."""
        from loopmode.process import descendants

        return 0 if self._ended or self._reaper_gone else descendants.cpu_seconds(self._reaper)

    def kill_tool(self, since: float, *, followed: bool = False) -> bool:
        """Kill what a tool call seen at `time.time() == since` started. Says whether there was anything."""
        from loopmode.process import descendants

        if self._ended or not self._is_running() or self._stdout is None:
            return False
        seconds_in, has_init = since - self._born_at, self._command.has_init
        return descendants.kill_tool(
            self._reaper, self.pid, seconds_in, self._stdout, followed=followed, has_init=has_init
        )

    def awaits_input(self) -> bool:
        """Whether a child in a terminal is waiting for the answer to a question."""
        return self._is_running() and isinstance(self._input, Keyboard) and self._input.awaits_input()

    def _is_running(self) -> bool:
        return self._code is None and not self._fault

    def _attach_terminal(self, childs_end: int, ours: int) -> None:
        for descriptor in (childs_end, ours):
            os.set_inheritable(descriptor, False)
        self._input, self._stdout = Keyboard(ours, childs_end), os.fstat(childs_end)
        self._listen(os.dup(ours), Stdout)

    def _listen(self, descriptor: int, kind: type[Stdout | Stderr]) -> None:
        os.set_blocking(descriptor, False)
        self._outputs.register(descriptor, selectors.EVENT_READ, kind)

    def _wait(self, timeout: float, wake: Sequence[int] = ()) -> None:
        stdin = self._input if not self._ended else None
        writers = [stdin.descriptor] if stdin and stdin.has_input() else []
        if isinstance(stdin, Keyboard) and stdin.is_holding_back():
            timeout = min(timeout, SETTLE_SECONDS / 4)
        readers = [self._link.fileno(), self._outputs.fileno(), *wake]
        readable, writable, _ = select.select(readers, writers, [], max(0, timeout))
        if stdin and writable:
            stdin.write()
        if self._link.fileno() in readable:
            self._read_report()

    def _discard_output(self, deadline: float) -> bool:
        """Wait for output and drop it. Returns False once the deadline has passed.

        A child that is blocked on a full pipe cannot exit.
        """
        if (left := deadline - time.monotonic()) <= 0:
            return False
        self._wait(left)
        self._read(READ_BYTES)
        return True

    def _read(self, limit: int) -> list[Stdout | Stderr]:
        pieces: list[Stdout | Stderr] = []
        if isinstance(self._input, Keyboard):  # a terminal hands over its last output before it polls as ready
            streams = list(self._outputs.get_map().values())
        else:  # pipes are read in the order in which they were written to
            streams = [stream for stream, _ in self._outputs.select(0)]
        for stream in streams:
            left = limit
            while left > 0 and (data := self._read_from(stream.fd)):
                left -= len(data)
                pieces.append(stream.data(data))
                self._command.saw(data)
                if isinstance(self._input, Keyboard):
                    self._input.saw(data)
        return pieces

    def _read_from(self, descriptor: int) -> bytes:
        try:
            if data := os.read(descriptor, READ_BYTES):
                return data
        except BlockingIOError:
            return b""
        except OSError:  # A terminal's way to say that it has ended.
            pass
        self._outputs.unregister(descriptor)
        os.close(descriptor)
        return b""

    def _read_report(self) -> None:
        try:
            report, descriptors, _, _ = socket.recv_fds(self._link, reaper.REPORT.size, 2)
        except ConnectionError:
            report = b""
        if not report:
            self._reaper_gone = True
            if self._is_running():  # The reaper was killed, and so the keeper kills the child.
                self._code = -signal.SIGKILL.value
            return
        match reaper.REPORT.unpack(report):
            case reaper.READY, pid:
                self._reaper, self._born_at = pid, time.time()
            case reaper.TERMINAL, _:
                self._attach_terminal(*descriptors)
            case reaper.STARTED, pid:
                self.pid = pid
            case reaper.FAILED, number:
                self._errno = number
            case reaper.EXITED, code:
                self._code = code
            case reaper.CLEAR, _:
                self._cleared = True
            case reaper.FAULT, length:
                self._fault = self._link.recv(length, socket.MSG_WAITALL).decode(errors="replace")
                self._reaper_gone = True

    def _close(self) -> None:
        for stream in self._outputs.get_map().values():
            os.close(stream.fd)
        self._outputs.close()
        self._link.close()
        if self._input:
            self._input.close()
            self._input = None
