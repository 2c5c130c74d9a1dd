"""Work that must never stall or break the run."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")
BACKLOG = 1000


class Background(Generic[T]):
    """Handles items in order on one thread. If it falls far behind, the oldest are dropped."""

    def __init__(self, handle: Callable[[T], None]) -> None:
        self._handle = handle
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

    def close(self, seconds: float) -> None:
        """Wait at most this long for the backlog, and drop what is left of it."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(max(0, seconds))
        with self._changed:
            self._items.clear()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    return
                item = self._items.popleft()
            with suppress(Exception):
                self._handle(item)
