"""What a runner sets up so that it lasts the night: an awake machine, a true clock, its code, and room to stop."""

import importlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.records import ClockJump
from loopmode.process import clock
from loopmode.runner.run import Run

RESERVE_BYTES = 128_000
# What the runner imports only when it first needs it.
_LATE_IMPORTS = ("loopmode.process.descendants", "rapidfuzz.fuzz", "platformdirs", "tomli_w", "difflib", "markdown_it")
_CAFFEINATE = "/usr/bin/caffeinate"


@contextmanager
def lasting(run: Run) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(clock.ticking())
        if sys.platform == "darwin":
            stack.enter_context(_machine_awake())
        jumps = clock.Jumps()
        run.log.read_jump = lambda: ClockJump(jump_seconds=round(jump, 3)) if (jump := jumps.take()) else None
        with suppress(OSError):
            run.layout.reserve.write_bytes(os.urandom(RESERVE_BYTES))  # Which no file system can compress.
        yield


def release_reserve(run: Run) -> None:
    """Free the disk space that was set aside, so that the end of the run can be logged on a full disk."""
    with suppress(OSError):
        run.layout.reserve.unlink()


def load_remaining_code() -> None:
    """Import the rest of the runner beside the first turn, so that an upgrade or an uninstall no longer matters."""

    def load() -> None:
        for name in _LATE_IMPORTS:
            with suppress(ImportError):
                importlib.import_module(name)

    threading.Thread(target=load).start()


def require_installed(fault: Exception) -> None:
    """End the run if its code or its Python is gone from the disk, since no retry would mend that fault."""
    if isinstance(fault, ImportError) or not (Path(__file__).exists() and Path(sys.executable).exists()):
        raise UsageError(f"loopmode was removed or changed during the run ({fault}). Install it, then `loop resume`.")


@contextmanager
def _machine_awake() -> Iterator[None]:
    """Keep macOS from sleeping while idle. `caffeinate` ends by itself if the runner is killed."""
    with ExitStack() as stack:
        with suppress(OSError):
            command = [_CAFFEINATE, "-i", "-s", "-w", str(os.getpid())]
            quiet = subprocess.DEVNULL
            process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
            stack.callback(process.wait)
            stack.callback(process.kill)
        yield
