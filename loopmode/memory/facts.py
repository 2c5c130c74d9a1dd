"""What checkpoints and notes are made of, and when one fact replaces another."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from loopmode.core.records import codec
from loopmode.steering.queue import Queue
from loopmode.store import log

Kind = Literal["instructions", "state", "decisions", "failed", "files", "plan", "open"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# Each kind's share of too little room, by what it costs to find out again. The operator's words need no share.
WEIGHTS: dict[Kind, int] = {"failed": 4, "decisions": 3, "plan": 2, "open": 2, "state": 2, "files": 1}


@dataclass(frozen=True)
class Fact:
    kind: Kind
    text: str
    sources: tuple[str, ...] = ()
    quote: str | None = None
    supersedes: tuple[str, ...] = ()  # Records, or notes, that no longer hold.
    iteration: int = 0
    note: str | None = None  # A note's own ID, such as N4.
    rows: tuple[int, ...] = ()  # The steering that it rests on. It falls when one of these rows is removed.
    outdated: bool = False  # A later checkpoint put something else in its place.

    @property
    def line(self) -> str:
        return f"{self.text} [{self.note or ', '.join(self.sources[:3])}]"

    @property
    def label(self) -> str:
        return self.note or self.sources[0]


class Replacements:
    """Which facts a set of later ones have superseded."""

    def __init__(self, facts: Iterable[Fact]) -> None:
        self._by_target = {target: fact for fact in facts for target in fact.supersedes}

    def of_record(self, record_id: str) -> Fact | None:
        return self._by_target.get(record_id)

    def of_fact(self, fact: Fact) -> Fact | None:
        for target in (fact.note,) if fact.note else fact.sources:
            newer = self._by_target.get(target)
            # A fact that draws on the newer evidence too already knows of the change.
            if newer and newer != fact and not (set(newer.sources) - set(newer.supersedes)) & set(fact.sources):
                return newer
        return None


def standing_rows(queue: Queue) -> set[int]:
    """The IDs of the operator's messages that still stand. The queue decides that, never a model."""
    return {row.id for row in queue.rows if row.lane == "steer"}


def read_ledger(path: Path) -> Iterator[Fact]:
    for line in log.lines(path):
        with suppress(ValueError):
            yield codec(Fact).validate_json(line)


def append_to_ledger(path: Path, facts: Sequence[Fact]) -> None:
    if facts:
        with path.open("a", encoding="utf-8") as file:
            # The first line break ends a line that a crash may have torn.
            file.write("\n" + "\n".join(json.dumps(vars(fact)) for fact in facts) + "\n")
