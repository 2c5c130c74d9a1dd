"""The queue as it is stored, and how the operator changes it from outside the runner."""

from collections.abc import Iterator
from contextlib import contextmanager

from loopmode.steering.queue import Queue
from loopmode.store.documents import Document
from loopmode.store.inbox import wake_runner
from loopmode.store.layout import Layout


def stored_queue(layout: Layout) -> Document[Queue]:
    return Document(layout.queue, Queue)


@contextmanager
def editing_queue(layout: Layout) -> Iterator[Queue]:
    """Change the queue, then tell the runner to read it again."""
    with stored_queue(layout).edit() as queue:
        yield queue
    wake_runner(layout)
