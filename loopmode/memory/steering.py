"""Which of the operator's messages still stand. The queue decides that, never a model."""

from loopmode.system import inbox
from loopmode.system.layout import Layout


def standing_rows(layout: Layout) -> set[int]:
    return {row.id for row in inbox.queue(layout).read().rows if row.lane == "steer"}
