"""Summarises a span of records as facts, one bounded slice at a time, with a bounded number of writer calls."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from loopmode.core.records import Failure
from loopmode.core.text import head, tail
from loopmode.memory.budget import share_budget
from loopmode.memory.citations import Lookup, ParsedAnswer, read_answer
from loopmode.memory.facts import WEIGHTS, Fact, Replacements
from loopmode.memory.transcript_files import HistoryRecord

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
    """What one writer turn replied, or why it failed."""

    text: str
    failure: Failure | None = None


@dataclass(frozen=True)
class Excerpt:
    """A record as the writer sees it: one JSON line, which nothing in its text can pass for another record."""

    key: int
    line: str
    routine: bool


def excerpt(record: HistoryRecord, standing: Collection[int]) -> Excerpt:
    text, limit = record.text, _EXCERPT.get(record.kind, _TOOL_EXCERPT)
    if record.kind == "operator" and record.row is not None and record.row not in standing:
        text = "(withdrawn)"
    elif len(text) > limit:
        text = head(text, limit // 2) + tail(text, limit // 2)
    fields = {"id": record.id, "kind": record.kind, "text": text} | ({"error": True} if record.error else {})
    routine = record.kind in ("tool_call", "tool_result") and not record.error
    return Excerpt(record.key, json.dumps(fields, ensure_ascii=False), routine)


def choose_span(excerpts: Iterable[Excerpt]) -> list[Excerpt]:
    """Take as many excerpts as one checkpoint can read. If all are too long, routine tool traffic is dropped first."""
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
    """Replace the known facts by the answered ones, but keep the failures and decisions that the answer omits."""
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
    """Split facts into those that fit in `limit` bytes and the rest, which are the oldest of each kind."""
    newest_first = sorted(facts, key=lambda fact: -fact.iteration)
    by_kind = {kind: [fact for fact in newest_first if fact.kind == kind] for kind in WEIGHTS}
    taken = share_budget(by_kind, WEIGHTS, lambda fact: fact_bytes([fact]), limit)
    kept = {fact for of_kind in taken.values() for fact in of_kind}
    return [fact for fact in facts if fact in kept], [fact for fact in facts if fact not in kept]


@dataclass(frozen=True)
class Draft:
    """The facts of a checkpoint that is being written, and how far they reach."""

    facts: tuple[Fact, ...]
    covered_bytes: int
    read: int = 0  # How many excerpts, from the start of the span, the facts cover.
    crowded_out: tuple[Fact, ...] = ()  # True, but there was no room.
    replaced: tuple[Fact, ...] = ()
    problem: str = ""  # Why the rest was not read.


@dataclass
class Summariser:
    """Has a writer turn excerpts into facts. `render(name, **values)` makes a prompt, and `ask` is one writer call."""

    render: Callable[..., str]
    ask: Callable[[str], Answer]
    lookup: Lookup
    _calls: int = field(default=0, init=False)
    _cannot_retry: bool = field(default=False, init=False)

    def run(self, draft: Draft, span: Sequence[Excerpt], through: int) -> Draft:
        """Add a span to a draft, slice by slice. `through` is the key of the last record that the draft covers."""
        room, halvings = SLICE_BYTES, 0
        while True:
            piece = _first_slice(span[draft.read :], room)
            parsed = self._read(draft, piece, piece[-1].key if piece else through)
            if not parsed.problems:
                draft = _with_answer(draft, parsed.facts, piece)
                if draft.read == len(span):
                    return draft
            elif self._cannot_retry or halvings == MAX_HALVINGS or len(piece) <= 1:
                return replace(draft, problem=parsed.problems[0])
            else:
                room, halvings = sum(map(_size, piece)) // 2, halvings + 1

    def _read(self, draft: Draft, piece: Sequence[Excerpt], last_key: int) -> ParsedAnswer:
        def seen(record_id: str) -> HistoryRecord | None:
            record = self.lookup(record_id)
            return record if record and record.key <= last_key else None

        known = [{"kind": fact.kind, "text": fact.text, "sources": fact.sources} for fact in draft.facts]
        prompt = self.render(
            "checkpoint.md",
            known=[json.dumps(fields, ensure_ascii=False) for fields in known],
            records=[item.line for item in piece],
            limit=_limit(draft, piece),
        )
        answer = self._call(prompt)
        parsed = read_answer(answer.text, seen)
        if parsed.problems and not answer.failure:
            rejected = head(answer.text, 2 * MAX_FACT_BYTES)
            repair = self.render("checkpoint_repair.md", request=prompt, answer=rejected, problems=parsed.problems)
            answer = self._call(repair)
            parsed = read_answer(answer.text, seen)
        return ParsedAnswer(problems=(answer.failure.message,)) if answer.failure else parsed

    def _call(self, prompt: str) -> Answer:
        self._calls += 1
        spent = Answer("", Failure("limit", f"a checkpoint may use {MAX_CALLS} writer calls"))
        answer = spent if self._calls > MAX_CALLS else self.ask(prompt)
        # A shorter prompt cures neither of these.
        self._cannot_retry = answer.failure is not None and answer.failure.kind in ("limit", "fatal")
        return answer


def _first_slice(excerpts: Sequence[Excerpt], room: int) -> Sequence[Excerpt]:
    """The excerpts from the front that fit in `room` bytes, and at least one."""
    for position, item in enumerate(excerpts):
        room -= _size(item)
        if room < 0:
            return excerpts[: max(1, position)]
    return excerpts


def _limit(draft: Draft, piece: Sequence[Excerpt]) -> int:
    """The most bytes that the facts may take. A checkpoint is always smaller than what it covers."""
    return min(MAX_FACT_BYTES, draft.covered_bytes + sum(map(_size, piece)) - 1)


def _with_answer(draft: Draft, answered: Sequence[Fact], piece: Sequence[Excerpt]) -> Draft:
    merged = merge(draft.facts, answered)
    replacements = Replacements(merged)
    kept, crowded_out = fit([fact for fact in merged if not replacements.of_fact(fact)], _limit(draft, piece))
    staying = {(fact.kind, fact.text) for fact in (*kept, *crowded_out)}
    replaced = [fact for fact in dict.fromkeys((*draft.facts, *answered)) if (fact.kind, fact.text) not in staying]
    return Draft(
        tuple(kept),
        draft.covered_bytes + sum(map(_size, piece)),
        draft.read + len(piece),
        (*draft.crowded_out, *crowded_out),
        (*draft.replaced, *replaced),
    )
