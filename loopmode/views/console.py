"""The runner's own output: the live view in a terminal, and plain lines anywhere else."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from loopmode.core.records import SETUP_FAULT, Entry, Stop
from loopmode.core.text import plain
from loopmode.process.background import Background
from loopmode.store import log
from loopmode.store.layout import Layout
from loopmode.views import lines, progress, words
from loopmode.views.live import terminal

DRAIN_SECONDS = 5
STDOUT, STDERR = 1, 2
_Printout = tuple[str, int]  # The text, and where it goes.


class Console:
    """Shows a run's log entries as they are written.

    Once the run is under way, lines are written on a thread, so that a stalled reader cannot stall it.
    """

    def __init__(
        self, layout: Layout, *, live: bool = True, hints: bool = True, on_start: Callable[[], None] | None = None
    ) -> None:
        self._hints = hints  # Whether the closing message says what to type next.
        self._layout, self._may_go_live, self._on_start = layout, live, on_start
        self._progress = ExitStack()
        self._advance = self._progress.enter_context(progress.first_snapshot())
        self._printer: Background[_Printout] | None = None
        self._put: Callable[[_Printout], None] = _write
        self._view: threading.Thread | None = None
        self._over = threading.Event()

    def __enter__(self) -> "Console":
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.close()
        self._leave_live_view()
        if self._printer:
            self._printer.close(DRAIN_SECONDS)

    def snapshot_progress(self, done: int, total: int) -> None:
        self._advance(done, total)

    def started(self) -> None:
        if self._on_start:
            self._on_start()
        self._printer = Background(_write, _report_fault)
        self._put = self._printer.put
        if self._may_go_live and terminal.available():
            from loopmode.views.live import app

            self._view = threading.Thread(target=app.show, args=[self._layout], kwargs={"until": self._over})
            self._view.start()

    def show(self, entry: Entry) -> None:
        self._progress.close()
        if isinstance(entry.record, Stop) and self._view:
            self._leave_live_view()
            if (state := log.catch_up(self._layout).state).iteration:  # The view took its figures with it.
                self._put((lines.totals(state), STDOUT))
        if isinstance(entry.record, Stop) and entry.record.exit_code == SETUP_FAULT:
            self._put((f"loop: {plain(entry.record.reason)}", STDERR))  # Like any other usage error.
            if entry.record.worktree:
                self._put((f"The work is {words.where_the_work_is(entry.record.worktree)}", STDOUT))
        elif not (self._view and self._view.is_alive()) and (line := lines.describe(entry)):
            drop_hints = isinstance(entry.record, Stop) and not self._hints
            self._put((line.rsplit("\n", 2)[0] if drop_hints else line, STDOUT))

    def _leave_live_view(self) -> None:
        self._over.set()
        if self._view:
            self._view.join()


def _report_fault(error: Exception) -> None:
    _write((f"loop: a line could not be printed: {plain(str(error))}", STDERR))


def _write(line: _Printout) -> None:
    """Write a line unbuffered. A reader that has gone, or a full disk, is no error."""
    text, descriptor = line
    data = (text + "\n").encode(errors="replace")
    with suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]
