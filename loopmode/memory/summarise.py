"""Folds a span of records into facts, one bounded slice at a time, with a bounded number of writer calls."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, takewhile

from loopmode.core.records import Failure
from loopmode.core.text import head, tail
from loopmode.memory.citations import Lookup, Reading, read_answer
from loopmode.memory.facts import WEIGHTS, Fact, Replacements
from loopmode.memory.transcript_files import Record

SLICE_BYTES = 40_000
SPAN_BYTES = 6 * SLICE_BYTES
MAX_HALVINGS = 3
MAX_CALLS = 16
MAX_FACT_BYTES = 3000
_EXCERPT = {"operator": 1500, "follow_up": 600, "message": 1200, "check": 400}
_TOOL_EXCERPT = 240
_LASTING = ("failed", "decisions")


@dataclass(frozen=True)
class Answer:
    text: str
    failure: Failure | None = None


@dataclass(frozen=True)
class Excerpt:
    """A record as the writer sees it: one JSON line, which nothing in its text can pass for another record."""

    key: int
    line: str
    routine: bool


def excerpt(record: Record, standing: Collection[int]) -> Excerpt:
    text, limit = record.text, _EXCERPT.get(record.kind, _TOOL_EXCERPT)
    if record.kind == "operator" and record.row is not None and record.row not in standing:
        text = "(withdrawn)"
    elif len(text) > limit:
        text = head(text, limit // 2) + tail(text, limit // 2)
    fields = {"id": record.id, "kind": record.kind, "text": text} | ({"error": True} if record.error else {})
    routine = record.kind in ("tool_call", "tool_result") and not record.error
    return Excerpt(record.key, json.dumps(fields, ensure_ascii=False), routine)


def choose_span(excerpts: Iterable[Excerpt]) -> list[Excerpt]:
    """As long a prefix as one checkpoint can read. If all of it is too long, routine tool traffic goes first."""
    span: list[Excerpt] = []
    size, thinned = 0, False
    for item in excerpts:
        if not thinned and size + _size(item) > SPAN_BYTES:
            span, thinned = [kept for kept in span if not kept.routine], True
            size = sum(map(_size, span))
        if thinned and item.routine:
            continue
        if size + _size(item) > SPAN_BYTES:
            break
        span.append(item)
        size += _size(item)
    return span


def _size(item: Excerpt) -> int:
    return len(item.line.encode()) + 1


def fact_bytes(facts: Iterable[Fact]) -> int:
    return sum(len(fact.line.encode()) + 1 for fact in facts)


def merge(known: Sequence[Fact], answered: Sequence[Fact]) -> list[Fact]:
    """The answer replaces what was known, but a writer cannot make a failure or a decision vanish by silence."""
    restated = {(fact.kind, mark) for fact in answered for mark in (fact.text, *fact.sources)}
    carried = [
        fact
        for fact in known
        if fact.kind in _LASTING
        and (fact.kind, fact.text) not in restated
        and not all((fact.kind, source) in restated for source in fact.sources)
    ]
    return list(dict.fromkeys((*carried, *answered)))


def fit(facts: Sequence[Fact], limit: int) -> tuple[list[Fact], list[Fact]]:
    """The facts that are kept, in at most `limit` bytes, and those that are not: the oldest of each kind."""
    used = dict.fromkeys(WEIGHTS, 0)
    rank = {}
    for fact in sorted(facts, key=lambda fact: -fact.iteration):
        used[fact.kind] += fact_bytes([fact])
        rank[fact] = used[fact.kind] / WEIGHTS[fact.kind]
    kept = set()
    for fact in sorted(rank, key=rank.__getitem__):
        if fact_bytes([fact]) <= limit:
            limit -= fact_bytes([fact])
            kept.add(fact)
    return [fact for fact in facts if fact in kept], [fact for fact in facts if fact not in kept]


@dataclass(frozen=True)
class Folded:
    facts: tuple[Fact, ...]
    covered_bytes: int
    read: int = 0  # How many excerpts, from the start of the span, the facts cover.
    crowded_out: tuple[Fact, ...] = ()  # True, but there was no room.
    replaced: tuple[Fact, ...] = ()
    problem: str = ""  # Why the rest was not read.


@dataclass
class Folding:
    """`render(name, **values)` makes a prompt, and `ask` is one writer call."""

    render: Callable[..., str]
    ask: Callable[[str], Answer]
    lookup: Lookup
    _calls: int = field(default=0, init=False)
    _hopeless: bool = field(default=False, init=False)

    def run(self, folded: Folded, span: Sequence[Excerpt], through: int) -> Folded:
        """`through` is the key of the last record that the known facts cover."""
        room, halvings = SLICE_BYTES, 0
        while True:
            rest = span[folded.read :]
            piece = rest[: max(1, len(list(takewhile(room.__ge__, accumulate(map(_size, rest))))))]
            reading = self._read(folded, piece, piece[-1].key if piece else through)
            if not reading.problems:
                folded = _taken_in(folded, reading.facts, piece)
                if folded.read == len(span):
                    return folded
            elif self._hopeless or halvings == MAX_HALVINGS or len(piece) <= 1:
                return replace(folded, problem=reading.problems[0])
            else:
                room, halvings = sum(map(_size, piece)) // 2, halvings + 1

    def _read(self, folded: Folded, piece: Sequence[Excerpt], last_key: int) -> Reading:
        def seen(record_id: str) -> Record | None:
            record = self.lookup(record_id)
            return record if record and record.key <= last_key else None

        known = [{"kind": fact.kind, "text": fact.text, "sources": fact.sources} for fact in folded.facts]
        prompt = self.render(
            "checkpoint.md",
            known=[json.dumps(fields, ensure_ascii=False) for fields in known],
            records=[item.line for item in piece],
            limit=_limit(folded, piece),
        )
        answer = self._call(prompt)
        if answer.failure is None and (problems := (reading := read_answer(answer.text, seen)).problems):
            rejected = head(answer.text, 2 * MAX_FACT_BYTES)
            answer = self._call(self.render("checkpoint_repair.md", request=prompt, answer=rejected, problems=problems))
            reading = read_answer(answer.text, seen)
        return Reading(problems=(answer.failure.message,)) if answer.failure else reading

    def _call(self, prompt: str) -> Answer:
        self._calls += 1
        spent = Answer("", Failure("limit", f"a checkpoint may use {MAX_CALLS} writer calls"))
        answer = spent if self._calls > MAX_CALLS else self.ask(prompt)
        # A shorter prompt cures neither of these.
        self._hopeless = answer.failure is not None and answer.failure.kind in ("limit", "fatal")
        return answer


def _limit(folded: Folded, piece: Sequence[Excerpt]) -> int:
    """A checkpoint is always smaller than what it covers."""
    return min(MAX_FACT_BYTES, folded.covered_bytes + sum(map(_size, piece)) - 1)


def _taken_in(folded: Folded, answered: Sequence[Fact], piece: Sequence[Excerpt]) -> Folded:
    merged = merge(folded.facts, answered)
    replacements = Replacements(merged)
    kept, crowded_out = fit([fact for fact in merged if not replacements.of_fact(fact)], _limit(folded, piece))
    staying = {(fact.kind, fact.text) for fact in (*kept, *crowded_out)}
    replaced = [fact for fact in dict.fromkeys((*folded.facts, *answered)) if (fact.kind, fact.text) not in staying]
    return Folded(
        tuple(kept),
        folded.covered_bytes + sum(map(_size, piece)),
        folded.read + len(piece),
        (*folded.crowded_out, *crowded_out),
        (*folded.replaced, *replaced),
    )
