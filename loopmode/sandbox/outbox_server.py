"""The runner's end of the outbox: it runs the `loop` commands of a turn outside the sandbox, one at a time.

Children can write anything in the outbox. So a request is only ever one of `outbox.COMMANDS`, run with the runner's
own environment and as part of a turn, and no link in the outbox is followed.
"""

import json
import os
import select
import shutil
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopmode.process.spawn import Spawner, Stderr, Stdout, run
from loopmode.sandbox import outbox

REQUEST_BYTES = 4_000_000  # More than a command line can hold.
TIMEOUT_SECONDS = 600
REPAIR_SECONDS = 1  # How soon a FIFO that was deleted is back.


@dataclass(frozen=True)
class Answer:
    code: int
    stdout: str = ""
    stderr: str = ""


class OutboxServer:
    def __init__(self, folder: Path, spawner: Spawner, work_folder: Path, env: Mapping[str, str]) -> None:
        self._folder, self._spawner, self._work_folder = folder, spawner, work_folder
        self._env = {name: value for name, value in env.items() if name != outbox.VARIABLE}
        self._closing = False
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> "OutboxServer":
        shutil.rmtree(self._folder, ignore_errors=True)  # Nobody waits for what was asked of an earlier runner.
        self._closed, self._close = os.pipe()
        self._wakeup: int | None = None
        self._listen()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        os.close(self._close)
        self._thread.join()
        for descriptor in (self._closed, self._wakeup):
            if descriptor is not None:
                os.close(descriptor)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _listen(self) -> None:
        """Make the FIFO, unless it is there. On a full disk that is left for later: `stop` opens a run too."""
        path = self._folder / outbox.WAKEUP
        if self._wakeup is not None and os.fstat(self._wakeup).st_nlink:
            return
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)
            os.mkfifo(path)
            deleted, self._wakeup = self._wakeup, os.open(path, os.O_RDWR | os.O_NONBLOCK)
            if deleted is not None:
                os.close(deleted)

    def _serve(self) -> None:
        while not self._closing:
            wakeup = [] if self._wakeup is None else [self._wakeup]
            readable, _, _ = select.select([self._closed, *wakeup], [], [], REPAIR_SECONDS)
            if self._wakeup in readable:
                with suppress(OSError):
                    os.read(wakeup[0], 65536)
                    for request in list(self._folder.glob(f"*{outbox.REQUEST}")):
                        self._answer(request)
            self._listen()

    def _answer(self, request: Path) -> None:
        """Answer one request. Its answer's file is made first, so that a full disk leaves it to be tried again."""
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as file:
            try:
                answer = self._run(_take(request))
            except (OSError, ValueError, RecursionError) as error:
                answer = Answer(2, stderr=f"loop: the runner could not carry out the command: {error}\n")
            json.dump(vars(answer), file)
        Path(file.name).replace(request.with_suffix(outbox.ANSWER))

    def _run(self, request: object) -> Answer:
        match request:
            case {"words": [str(name), *rest], "cwd": str(cwd), "phase": str(phase)} if name in outbox.COMMANDS:
                words = [name, *map(str, rest)]
            case _:
                raise ValueError("it is not one that a turn may use")
        folder = Path(os.path.realpath(cwd or self._work_folder))
        output = {Stdout: bytearray(), Stderr: bytearray()}
        finished = run(
            self._spawner,
            [sys.executable, "-P", "-m", "loopmode", *words],
            cwd=folder if folder.is_relative_to(self._work_folder) else self._work_folder,
            env={**self._env, "LOOP_PHASE": "prepare" if phase == "prepare" else "run"},
            timeout=TIMEOUT_SECONDS,
            on_output=lambda piece: output[type(piece)].extend(piece.data),
            wake=[self._closed],
            cancelled=lambda: self._closing,
        )
        if finished.code is None:
            raise ValueError("it timed out" if finished.timed_out else "the run is stopping")
        return Answer(finished.code, os.fsdecode(bytes(output[Stdout])), os.fsdecode(bytes(output[Stderr])))


def _take(request: Path) -> object:
    """Read a request and remove it, so that it is carried out at most once."""
    try:
        with os.fdopen(os.open(request, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return json.loads(file.read(REQUEST_BYTES) or b"")
    finally:
        shutil.rmtree(request, ignore_errors=True)
        request.unlink(missing_ok=True)
