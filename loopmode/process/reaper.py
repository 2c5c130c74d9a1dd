"""The keeper: a small program that outlives the runner just long enough to end everything that it started.

    runner ── keeper ─┬─ reaper ── agent ── tools, daemons
                      └─ reaper ── check

For each child the runner hands the keeper a socket, the link, and the keeper forks a reaper. A reaper is a subreaper,
so an orphan comes back to it whatever session or environment it has moved to. It ends them all when the runner asks,
or when the link closes, which the kernel sees to if the runner is killed. The keeper is a subreaper too, for the
orphans of a killed reaper. macOS has no subreapers: there a reaper searches by session, parentage and marker.

It runs as `python -IS reaper.py`, and a fork costs what the process weighs, so only the standard library is imported
up front.
"""

# ruff: noqa: PTH123, PTH208  (pathlib is a heavy import)
import ctypes
import errno
import marshal
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import time

MARKER_VARIABLE = "LOOP_LINEAGE"  # MARKER in a keeper and its reapers; MARKER#ID in a child and what it starts.
TERM_SECONDS = 2.0  # From TERM to KILL.
ORPHANED_TERM_SECONDS = 0.1  # The same once the runner is gone, since the next one may be starting.
KILL_SECONDS = 10.0  # A process stuck in the kernel is given up on.

# The runner sends a request, preceded by its length, and later END. A reaper sends reports: a kind and a number.
LENGTH, REPORT = struct.Struct("!I"), struct.Struct("!ci")
END = b"."
READY = b"r"  # The reaper's pid.
TERMINAL = b"t"  # No number: both ends of the child's terminal come with it.
STARTED = b"s"  # The child's pid.
FAILED = b"f"  # The errno with which the child could not be executed.
EXITED = b"x"  # The child's exit code.
CLEAR = b"c"  # No number: no process is left.
FAULT = b"!"  # The length of the text that follows, which is an exception in the reaper itself.

_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_LANDLOCK_RESTRICT_SELF = 446
_SIGNALS = [int(number) for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]
_TERMINAL_SIZE = (50, 200)
_libc = ctypes.CDLL(None, use_errno=True)


def adopt_orphans() -> bool:
    """Become a subreaper, if this system has them and lists a process's children."""
    listed = os.access(f"/proc/self/task/{os.getpid()}/children", os.R_OK)
    return sys.platform == "linux" and _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0 and listed


def enter_landlock(ruleset: int) -> None:
    """Put the calling thread, and all that it starts from now on, under a Landlock ruleset."""
    if _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or _libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _children(pid: int) -> list[int]:
    found: list[int] = []
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children", "rb") as file:
                found += map(int, file.read().split())
    except OSError:  # It has just exited, and its children will turn up under the subreaper.
        return found
    return found


def _with_descendants(pids: list[int]) -> list[int]:
    for pid in pids:
        pids.extend(_children(pid))
    return pids


def _signal_all(pids: list[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:  # Gone already, or another user's.
            continue


def _reap() -> tuple[dict[int, int], bool]:
    """Reap the children that have ended. Returns their exit codes, and whether any child is left."""
    codes: dict[int, int] = {}
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return codes, False
    return codes, True


def _wakeup_pipe() -> tuple[int, int]:
    """Make a pipe that becomes readable when a child ends."""
    wakeup, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    return wakeup, write_end


class ChildReaper:
    """Starts one child, reports its exit, and ends all that it started."""

    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._wakeup, _ = _wakeup_pipe()
        self._adopts = adopt_orphans()
        self._child = 0
        self._marker = ""
        self._ruleset: list[int] = []  # A Landlock ruleset for the child, if it has one.
        self._runner_alive = True

    def serve(self, streams: list[int]) -> None:
        """`streams` are the child's three pipes, or none for a terminal. A Landlock ruleset may follow them."""
        self._report(READY, os.getpid())
        (length,) = LENGTH.unpack(self._link.recv(LENGTH.size, socket.MSG_WAITALL))
        argv, folder, env, has_ruleset = marshal.loads(self._link.recv(length, socket.MSG_WAITALL))
        self._marker = env[MARKER_VARIABLE]
        self._ruleset = [streams.pop()] if has_ruleset else []
        try:
            os.chdir(folder)
            os.environ["PATH"] = env.get("PATH", os.defpath)
            self._child = self._start(argv, env, streams) if streams else self._start_in_terminal(argv, env)
        except (OSError, ValueError) as error:
            self._report(FAILED, getattr(error, "errno", None) or errno.EINVAL)
            return
        self._report(STARTED, self._child)
        while self._collect() and self._runner_alive and not self._wait(None):
            pass
        self._end_all()

    def _confine(self) -> None:
        """Enter the ruleset. This runs in the child, after the fork, so that it cannot signal its reaper."""
        for ruleset in self._ruleset:
            enter_landlock(ruleset)

    def _start(self, argv: list[str], env: dict[str, str], streams: list[int]) -> int:
        """Start the child on these pipes, in a session of its own.

        Not with `os.posix_spawn`, which cannot make a session in conda's and uv's builds of Python.
        """
        stdin, stdout, stderr = streams
        # Kept, because collecting it would reap the child and lose its exit code.
        self._process = subprocess.Popen(
            argv,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=self._confine if self._ruleset else None,
        )
        for stream in streams:
            os.close(stream)
        return self._process.pid

    def _start_in_terminal(self, argv: list[str], env: dict[str, str]) -> int:
        """Start the child in a terminal, and send both ends of it to the runner, the child's end first."""
        import pexpect

        ruleset = self._ruleset

        class Spawn(pexpect.spawn):  # type: ignore[type-arg]
            def _spawnpty(self, args: list[str], **options: object) -> object:
                """Keep the ruleset open until `_confine` has run. The constructor has no option for that."""
                return super()._spawnpty(args, pass_fds=ruleset, **options)  # type: ignore[misc]

        try:
            # Kept, because collecting it would hang up on the child.
            self._spawned = Spawn(
                argv[0], argv[1:], env=env, echo=False, dimensions=_TERMINAL_SIZE, preexec_fn=self._confine
            )
        except pexpect.ExceptionPexpect as error:
            raise OSError(errno.ENOENT, str(error)) from error
        _libc.ptsname.restype = ctypes.c_char_p
        childs_end = os.open(_libc.ptsname(self._spawned.child_fd), os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        self._report(TERMINAL, 0, childs_end, self._spawned.child_fd)
        return self._spawned.pid or 0

    def _report(self, kind: bytes, number: int, *descriptors: int) -> None:
        try:
            if descriptors:
                socket.send_fds(self._link, [REPORT.pack(kind, number)], descriptors)
            else:
                self._link.sendall(REPORT.pack(kind, number))
        except OSError:
            self._runner_alive = False

    def _wait(self, seconds: float | None) -> bool:
        """Sleep until a child ends or the link is readable. Says whether it is time to end all processes."""
        link = self._link.fileno()
        ready, _, _ = select.select([self._wakeup, link] if self._runner_alive else [self._wakeup], [], [], seconds)
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
        if link in ready:
            try:
                self._runner_alive = self._link.recv(1) == END
            except OSError:
                self._runner_alive = False
        return link in ready

    def _collect(self) -> bool:
        """Reap, and report the child's exit. Says whether anything may be left."""
        codes, any_left = _reap()
        if self._child in codes:
            self._report(EXITED, codes[self._child])
        return any_left or not self._adopts

    def _survivors(self) -> list[int]:
        if self._adopts:
            return _with_descendants(_children(os.getpid()))
        from loopmode.process.search import descendants

        return descendants(MARKER_VARIABLE, self._marker, session=self._child)

    def _end_all(self) -> None:
        """Send TERM and then KILL to all that the child started, until nothing is left."""
        began = time.monotonic()
        asked = False
        while self._collect() and (waited := time.monotonic() - began) < KILL_SECONDS:
            survivors = self._survivors()
            if not survivors and not self._adopts:
                self._collect()
                break
            if not asked:  # Once only: what appears later may be a TERM handler's clean-up.
                _signal_all(survivors, signal.SIGTERM)
                _signal_all(survivors, signal.SIGCONT)
                asked = True
            elif waited >= (TERM_SECONDS if self._runner_alive else ORPHANED_TERM_SECONDS):
                _signal_all(survivors, signal.SIGKILL)
            self._wait(0.02)
        self._report(CLEAR, 0)


def _report_fault(link: socket.socket, error: Exception) -> None:
    """Kill this reaper's descendants, and send the runner the exception that ended the reaper."""
    _signal_all(_with_descendants(_children(os.getpid())), signal.SIGKILL)
    text = f"{type(error).__name__}: {error}".encode(errors="replace")
    link.sendall(REPORT.pack(FAULT, len(text)) + text)


def _fork_reaper(descriptors: list[int], inherited: tuple[int, ...]) -> int:
    """Fork a reaper, and return its pid. `descriptors` are its link and then the child's own."""
    if pid := os.fork():
        return pid
    try:
        link = socket.socket(fileno=descriptors[0])
        for descriptor in inherited:
            os.close(descriptor)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        ChildReaper(link).serve(descriptors[1:])
        os._exit(0)
    except Exception as error:
        _report_fault(link, error)
    finally:
        os._exit(1)


def main() -> None:
    """Serve the socket on stdin until it closes. The arguments are where to find the libraries."""
    sys.path += sys.argv[1:]
    # An agent's `pkill python` or a shutdown's TERM must not remove the one process that can clean up.
    # A handler, unlike an ignored signal, is not passed on to the children.
    inherited_as_ignored = [number for number in _SIGNALS if signal.getsignal(number) == signal.SIG_IGN]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD, *inherited_as_ignored):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    control = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)
    wakeup, write_end = _wakeup_pipe()
    adopts = adopt_orphans()
    reapers: set[int] = set()
    while True:
        ready, _, _ = select.select([wakeup, control.fileno()], [], [])
        if wakeup in ready:
            os.read(wakeup, 4096)
            reapers -= _reap()[0].keys()
            if adopts:
                strays = [pid for pid in _children(os.getpid()) if pid not in reapers]
                _signal_all(_with_descendants(strays), signal.SIGKILL)
        if control.fileno() in ready:
            _, descriptors, _, _ = socket.recv_fds(control, 1, 5)
            if not descriptors:
                os._exit(0)  # Each reaper sees its own link close.
            reapers.add(_fork_reaper(descriptors, (control.fileno(), wakeup, write_end)))
            for descriptor in descriptors:
                os.close(descriptor)


if __name__ == "__main__":
    main()
