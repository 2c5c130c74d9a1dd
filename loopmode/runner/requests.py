"""What the operator and the system ask of the runner. Signals and requests only set a field and ring the bell."""

import os
import select
import signal
from contextlib import suppress
from types import FrameType

from loopmode.core.errors import UsageError
from loopmode.store import inbox
from loopmode.store.layout import Layout

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Control:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        # A request that was meant for an earlier runner must not stop this one.
        self.requests = [request for request in self._take() if request.kind in ("reload", "compact")]
        self.wakeup = inbox.Wakeup(layout)
        self.signal: int | None = None
        self.stop = False
        self.finish = False
        self._handlers = {
            number: signal.signal(number, self._on_signal)
            for number in STOP_SIGNALS
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN  # Under nohup.
        }

    def close(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self.wakeup.close()

    @property
    def stopping(self) -> bool:
        return self.stop or self.signal is not None

    def listen(self) -> bool:
        """Take in new requests. Says whether the bell rang, which it also does when the queue is edited."""
        if not self.wakeup.rang():
            return False
        for request in self._take():
            self.stop |= request.kind == "stop"
            self.finish |= request.kind == "finish"
            if request.kind not in ("stop", "finish"):
                self.requests.append(request)
        return True

    def pop(self, kind: str) -> list[str]:
        """The arguments of the waiting requests of one kind."""
        found = [request.argument for request in self.requests if request.kind == kind]
        self.requests = [request for request in self.requests if request.kind != kind]
        return found

    def sleep(self, seconds: float) -> None:
        """Or less, if the bell rings."""
        select.select([self.wakeup.descriptor], [], [], max(0, seconds))

    def _take(self) -> list[inbox.Request]:
        with suppress(OSError, UsageError):
            return inbox.take(self._layout)
        return []

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self.signal = self.signal or number
        with suppress(BlockingIOError):
            os.write(self.wakeup.descriptor, b".")
