"""Picks from a run's log what its report tells. Pure, and bounded but for one word for each iteration."""

import heapq
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from loopmode.core.records import Entry, Failed, Iteration, Notice, Outcome, Steering, TurnEnd

LATEST = 1000  # Iterations that are listed whatever came of them.
GAINS = 200  # Earlier ones that are listed because they set a new best.
FEW = 5
SHORTEST_STALL = 3


class Step(NamedTuple):
    time: float
    it: Iteration


class Stall(NamedTuple):
    """Iterations in a row without progress."""

    length: int
    last: int


@dataclass
class Story:
    outcomes: list[Outcome] = field(default_factory=list)
    latest: deque[Step] = field(default_factory=lambda: deque(maxlen=LATEST))
    gains: deque[Step] = field(default_factory=lambda: deque(maxlen=GAINS))
    stalls: list[Stall] = field(default_factory=list)  # The longest first.
    blocks: deque[Iteration] = field(default_factory=lambda: deque(maxlen=FEW))
    alerts: deque[str] = field(default_factory=lambda: deque(maxlen=FEW))
    steering: deque[Steering] = field(default_factory=lambda: deque(maxlen=FEW))
    failures: dict[str, Failed] = field(default_factory=dict)  # The latest of each class.
    counts: Counter[str] = field(default_factory=Counter)  # Of what the short lists above hold only the end of.

    def steps(self) -> list[Step]:
        """Those to list, newest first."""
        unique = {step.it.iteration: step for step in (*self.gains, *self.latest)}
        return [unique[iteration] for iteration in sorted(unique, reverse=True)]

    def add_step(self, step: Step) -> None:
        self.outcomes.append(step.it.outcome)
        self.latest.append(step)
        if step.it.new_best:
            self.gains.append(step)
        if step.it.blocked is not None:
            self.blocks.append(step.it)
            self.counts["blocks"] += 1

    def add_stall(self, stall: Stall) -> None:
        if stall.length >= SHORTEST_STALL:
            self.stalls = heapq.nlargest(3, [*self.stalls, stall])


def gather(entries: Iterable[Entry]) -> Story:
    story, stall = Story(), Stall(0, 0)
    for entry in entries:
        match record := entry.record:
            case Iteration(outcome="progress"):
                story.add_step(Step(entry.time, record))
                story.add_stall(stall)
                stall = Stall(0, 0)
            case Iteration():
                story.add_step(Step(entry.time, record))
                stall = Stall(stall.length + 1, record.iteration)
            case TurnEnd() if record.put_back:
                story.counts["put_back"] += 1
            case Failed():
                story.failures[record.kind] = record
            case Notice() if record.alert and record.message not in story.alerts:
                story.alerts.append(record.message)
            case Steering():
                story.steering.append(record)
                story.counts["steering"] += 1
    story.add_stall(stall)
    return story
