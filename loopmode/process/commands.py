"""Runs a command that may run the project's code: the check, a spec's --verify, or git with its hooks and filters."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from loopmode.core.errors import Stopped
from loopmode.process.child import Stderr, Stdout
from loopmode.process.confined import Confine
from loopmode.process.spawn import Spawner, never, run


@dataclass(frozen=True)
class Commands:
    """`is_stopping` is asked at least once a second, and whenever a `wake` descriptor is readable. It drains those."""

    spawner: Spawner
    wake: tuple[int, ...] = ()
    is_stopping: Callable[[], bool] = never

    def confined_by(self, confine: Confine) -> "Commands":
        return replace(self, spawner=self.spawner.confined_by(confine))

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float,
        on_output: Callable[[Stdout | Stderr], None],
        input: bytes = b"",
        grace_seconds: float = 0,
    ) -> int | None:
        """The exit code, or None after a timeout. Raises Stopped on a stop, once it has had `grace_seconds`."""
        grace_ends = time.monotonic() + grace_seconds
        finished = run(
            self.spawner,
            argv,
            cwd=cwd,
            env=env,
            timeout=timeout,
            input=input,
            on_output=on_output,
            wake=self.wake,
            cancelled=lambda: self.is_stopping() and time.monotonic() >= grace_ends,
        )
        if finished.cancelled or (finished.code != 0 and self.is_stopping()):
            raise Stopped
        return finished.code
