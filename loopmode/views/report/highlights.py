"""Picks from a run's log what its report tells. Pure, and bounded but for one word for each iteration."""

import heapq
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from loopmode.core.records import Entry, Failed, Iteration, Notice, Outcome, Steering, TurnEnd, TurnStart

LATEST = 1000  # Iterations that are listed whatever came of them.
GAINS = 200  # Earlier ones that are listed because they set a new best.
FEW = 5
SHORTEST_STALL = 3


class TimedIteration(NamedTuple):
    time: float
    it: Iteration


class Stall(NamedTuple):
    """Iterations in a row without progress."""

    length: int
    last: int


class Rejection(NamedTuple):
    """A review that did not confirm the work."""

    iteration: int
    reply: str


@dataclass
class Highlights:
    """The iterations, stalls, failures and messages that a report shows."""

    outcomes: list[Outcome] = field(default_factory=list)
    latest: deque[TimedIteration] = field(default_factory=lambda: deque(maxlen=LATEST))
    gains: deque[TimedIteration] = field(default_factory=lambda: deque(maxlen=GAINS))
    stalls: list[Stall] = field(default_factory=list)  # The longest first.
    blocks: deque[Iteration] = field(default_factory=lambda: deque(maxlen=FEW))
    alerts: deque[str] = field(default_factory=lambda: deque(maxlen=FEW))
    steering: deque[Steering] = field(default_factory=lambda: deque(maxlen=FEW))
    rejections: deque[Rejection] = field(default_factory=lambda: deque(maxlen=FEW))
    confirmed_at: int = 0  # The latest review that confirmed the work.
    failures: dict[str, Failed] = field(default_factory=dict)  # The latest of each class.
    counts: Counter[str] = field(default_factory=Counter)  # Of what the short lists above hold only the end of.

    def listed(self) -> list[TimedIteration]:
        """The iterations to list, newest first."""
        unique = {timed.it.iteration: timed for timed in (*self.gains, *self.latest)}
        return [unique[iteration] for iteration in sorted(unique, reverse=True)]

    def add_iteration(self, timed: TimedIteration) -> None:
        self.outcomes.append(timed.it.outcome)
        self.latest.append(timed)
        if timed.it.new_best:
            self.gains.append(timed)
        if timed.it.blocked is not None:
            self.blocks.append(timed.it)
            self.counts["blocks"] += 1

    def add_review(self, end: TurnEnd) -> None:
        if "LOOP_DONE" in end.markers:
            self.confirmed_at = end.iteration
        else:
            self.rejections.append(Rejection(end.iteration, end.reply))

    @property
    def standing_rejection(self) -> Rejection | None:
        """The latest review, if it rejected the work."""
        return self.rejections[-1] if self.rejections and self.rejections[-1].iteration > self.confirmed_at else None

    def add_stall(self, stall: Stall) -> None:
        if stall.length >= SHORTEST_STALL:
            self.stalls = heapq.nlargest(3, [*self.stalls, stall])


def pick_highlights(entries: Iterable[Entry]) -> Highlights:
    highlights, stall = Highlights(), Stall(0, 0)
    is_review = False
    for entry in entries:
        match record := entry.record:
            case Iteration(outcome="progress"):
                highlights.add_iteration(TimedIteration(entry.time, record))
                highlights.add_stall(stall)
                stall = Stall(0, 0)
            case Iteration():
                highlights.add_iteration(TimedIteration(entry.time, record))
                stall = Stall(stall.length + 1, record.iteration)
            case TurnStart():
                is_review = record.role == "verify"
            case TurnEnd():
                highlights.counts["put_back"] += bool(record.put_back)
                if is_review and record.ran_its_course:
                    highlights.add_review(record)
            case Failed():
                highlights.failures[record.kind] = record
            case Notice() if record.alert and record.message not in highlights.alerts:
                highlights.alerts.append(record.message)
            case Steering():
                highlights.steering.append(record)
                highlights.counts["steering"] += 1
    highlights.add_stall(stall)
    return highlights
