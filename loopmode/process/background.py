"""A worker thread, for work that must never stall or break the run."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")
BACKLOG = 1000


class Background(Generic[T]):
    """Handles items in order on one thread. If it falls far behind, the oldest are dropped.

    When `handle` raises, the work goes on. `on_error` is called, on that thread, with the first exception of each kind.
    """

    def __init__(self, handle: Callable[[T], None], on_error: Callable[[Exception], None]) -> None:
        self._handle = handle
        self._on_error = on_error
        self._reported: set[tuple[type[Exception], int | None]] = set()
        self._items: deque[T] = deque(maxlen=BACKLOG)
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def put(self, item: T) -> None:
        with self._changed:
            if not self._closed:
                self._items.append(item)
                self._changed.notify()

    def close(self, seconds: float | None) -> None:
        """Wait for the backlog, at most this long unless it is None, and drop what is left of it."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(None if seconds is None else max(0, seconds))
        with self._changed:
            self._items.clear()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    return
                item = self._items.popleft()
            try:
                self._handle(item)
            except Exception as error:
                self._report(error)

    def _report(self, error: Exception) -> None:
        kind = type(error), error.errno if isinstance(error, OSError) else None
        if kind in self._reported:
            return
        with suppress(Exception):  # A report that fails, as on a full disk, is tried again with the next such error.
            self._on_error(error)
            self._reported.add(kind)
