"""What the operator and the system ask of the runner. A signal or a request only sets a field, and wakes it."""

import os
import select
import signal
import time
from contextlib import suppress
from dataclasses import replace
from types import FrameType

from loopmode.core.errors import UsageError
from loopmode.store import inbox
from loopmode.store.layout import Layout

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
HEARTBEAT_SECONDS = 30  # So that a crash loses little of the time that --max-time counts.


class Requests:
    """The runner's end of the inbox: it takes in requests, and writes the activity that other terminals read."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        # A request that was meant for an earlier runner must not stop this one.
        self.waiting = [request for request in self._take() if request.kind in ("reload", "compact")]
        self._wakeup = inbox.Wakeup(layout)
        self.wake = (self._wakeup.descriptor,)
        self.signal: int | None = None
        self.stop = False
        self.finish = False
        self.queue_changed = False  # Perhaps: an edit of the queue wakes the runner as a request does.
        self.activity = inbox.Activity()
        self._shown_iteration: int | None = None  # Of the activity on disk, if this runner wrote it.
        self._handlers = {
            number: signal.signal(number, self._on_signal)
            for number in STOP_SIGNALS
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN  # Under nohup.
        }

    def close(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self._wakeup.close()

    @property
    def stopping(self) -> bool:
        return self.stop or self.signal is not None

    def listen(self) -> bool:
        """Take in new requests, and say whether the run must stop now. None is carried out here."""
        if self._wakeup.is_deleted():
            self._layout.create_data()
            self._wakeup.recreate()
        if letters := self._wakeup.drain():
            self.queue_changed = True
            for request in (*self._take(), *inbox.requests_in(letters)):
                self.stop |= request.kind == "stop"
                self.finish |= request.kind == "finish"
                if request.kind not in ("stop", "finish"):
                    self.waiting.append(request)
        if self.finish != self.activity.finishing or abs(time.time() - self.activity.time) > HEARTBEAT_SECONDS:
            self.show_activity(self.activity)
        return self.stopping

    def pop(self, kind: str) -> list[str]:
        """Remove the waiting requests of one kind, and return their arguments."""
        found = [request.argument for request in self.waiting if request.kind == kind]
        self.waiting = [request for request in self.waiting if request.kind != kind]
        return found

    def sleep(self, seconds: float) -> None:
        """Sleep this long, or until the runner is woken."""
        select.select(self.wake, [], [], max(0, seconds))

    def begin_activity(self, iteration: int) -> None:
        """Start a turn's activity. It is written with the turn's first tick, so that the agent does not wait for that.

        What is on disk is replaced at once if it may be of the same iteration: a crash would count its spend again.
        """
        now = time.time()
        self.activity = inbox.Activity(iteration, now, finishing=self.activity.finishing, time=now)
        if self._shown_iteration is None or self._shown_iteration >= iteration:
            self.show_activity(self.activity)

    def show_activity(self, activity: inbox.Activity) -> None:
        self.activity = replace(activity, finishing=self.finish, time=time.time())
        with suppress(OSError):  # Only the live view misses it.
            inbox.activity(self._layout).write(self.activity, durable=False)
            self._shown_iteration = activity.iteration

    def _take(self) -> list[inbox.Request]:
        with suppress(OSError, UsageError):
            return inbox.take(self._layout)
        return []

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self.signal = self.signal or number
        with suppress(BlockingIOError):
            os.write(self._wakeup.descriptor, b".")
