"""Children that leave things behind, and ways to watch them."""

import os
import shlex
import subprocess
import sys
import time

import psutil

from loopmode.process.spawn import Exit, Stdout
from tests.support.project import wait_for

PYTHON = (sys.executable, "-IS")

_BROOD = """
import os, signal, sys, time

def leave(name, *, orphan=False, session=False, bare=False, deaf=False):
    if os.fork():
        return
    if session:
        os.setsid()
    if orphan and os.fork():
        os._exit(0)
    if deaf:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    script = f"echo $$ >> {sys.argv[1]}; exec /bin/sleep SECONDS"
    os.execve("/bin/sh", ["sh", "-c", script], {} if bare else os.environ)

kinds = {
    "child": {}, "orphan": dict(orphan=True), "session": dict(session=True), "daemon": dict(session=True, orphan=True),
    "bare": dict(session=True, orphan=True, bare=True), "deaf": dict(session=True, orphan=True, deaf=True),
}
for name in sys.argv[3:]:
    leave(name, **kinds[name])
while not os.path.exists(sys.argv[1]) or len(open(sys.argv[1]).readlines()) < len(sys.argv[3:]):
    time.sleep(0.005)
time.sleep(float(sys.argv[2]))
"""
FINDABLE = ("child", "orphan", "session", "daemon")
# Only a subreaper can find a daemon with a cleared environment.
EVERY_KIND = (*FINDABLE, "bare") if sys.platform == "linux" else FINDABLE


class Brood:
    """A program that starts one sleeper of each kind, all holding its stdout, and then stays or exits."""

    def __init__(self, folder, kinds=EVERY_KIND, *, stays):
        self._pids, self._size = folder / "brood.pids", len(kinds)
        program = folder / "brood.py"
        self._seconds = f"600.{int.from_bytes(os.urandom(6))}"  # Tells them apart: a sandbox has pids of its own.
        program.write_text(_BROOD.replace("SECONDS", self._seconds))
        self.argv = [*PYTHON, str(program), str(self._pids), "600" if stays else "0", *kinds]
        self.command = shlex.join(self.argv)

    def wait(self):
        """Wait until all have started, and return those that are still there."""
        wait_for(lambda: self._pids.exists() and len(self._pids.read_text().split()) >= self._size)
        found = psutil.process_iter(["cmdline"])
        return [process.pid for process in found if self._seconds in " ".join(process.info["cmdline"] or ())]

    def alive(self):
        return [pid for pid in self.wait() if is_alive(pid)]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def read(child, until=None):
    """Stdout and the exit code: up to the exit, or until a condition on stdout holds."""
    output, deadline = b"", time.monotonic() + 60
    while not (until and until(output)):
        assert time.monotonic() < deadline, output
        for piece in child.poll(0.1):
            if isinstance(piece, Exit):
                return output, piece.code
            output += piece.data if isinstance(piece, Stdout) else b""
    return output, None


def start_runner(folder, argv):
    """A process that runs `argv` under a keeper whose marker is the folder."""
    program = (
        "import os, sys, pathlib; from loopmode.process.spawn import *\n"
        "with Spawner(sys.argv[1]) as spawner:\n"
        "    run(spawner, sys.argv[2:], cwd=pathlib.Path(), env=os.environ, timeout=600, on_output=print)"
    )
    return subprocess.Popen([sys.executable, "-c", program, folder, *argv], env={"PATH": os.defpath}, cwd=folder)


def kill_with_its_keeper(runner):
    """All are frozen first, so that none of them gets to clean up."""
    (keeper,) = psutil.Process(runner.pid).children()
    guards = [psutil.Process(runner.pid), keeper, *keeper.children()]
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for guard in guards:
            act(guard)
    runner.wait()
