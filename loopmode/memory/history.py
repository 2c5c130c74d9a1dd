"""Answers questions about the past, from the records, the notes, the checkpoints' facts and the log."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from loopmode.core import records
from loopmode.core.errors import UsageError
from loopmode.core.state import summary_of
from loopmode.core.text import one_line, plain, some
from loopmode.memory import checkpoint_file, digest, notes, transcript_files
from loopmode.memory.facts import Fact, Replacements, standing_rows
from loopmode.memory.search import query_index
from loopmode.memory.transcript_files import HistoryRecord
from loopmode.steering.queue_file import stored_queue
from loopmode.store import log
from loopmode.store.layout import Layout

CONTEXT = 80  # Characters shown before a match.
BRIEF = 300


@dataclass(frozen=True)
class Found:
    """One result of `loop history`: a record, a note, a fact or an item of the log."""

    id: str | None  # None for what comes from the log.
    iteration: int
    kind: str
    text: str
    status: str | None = None  # Of an operator's message: standing, removed or done. Else superseded, or None.
    superseded_by: str | None = None
    sources: tuple[str, ...] = ()
    quote: str | None = None


class History:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._facts = [fact for fact in checkpoint_file.all_facts(layout) if fact.kind != "instructions"]
        self._facts += notes.everything(layout)
        self._replacements = Replacements(self._facts)
        self._standing = standing_rows(stored_queue(layout).read())

    def search(self, text: str, limit: int) -> list[Found]:
        """Find a text, first in notes and facts and then in records, each the newest first."""
        text = plain(text)
        if not text:
            raise UsageError("there is nothing to search for. Give the text in quotes.")
        facts = [self._from_fact(fact) for fact in reversed(self._facts) if text.lower() in fact.text.lower()]
        matches = query_index(self._layout, lambda index: index.search(text, limit))
        return [*facts, *(self._from_record(_around(text, record)) for record in matches)][:limit]

    def read(self, record_id: str, *, brief: bool) -> Found:
        if note := next((fact for fact in self._facts if fact.note == record_id.upper()), None):
            found = self._from_fact(note)
        elif record := transcript_files.find(self._layout, record_id):
            found = self._from_record(record)
        else:
            raise UsageError(f"there is no record {record_id}. IDs read like 12.3; `loop history search` finds them.")
        return replace(found, text=one_line(found.text, BRIEF)) if brief else found

    def of_kind(self, kind: str) -> list[Found]:
        """List all that is known of one kind, oldest first."""
        found = [self._from_fact(fact) for fact in self._facts if fact.kind == kind]
        if kind == "instructions":
            found += map(self._from_record, query_index(self._layout, lambda index: index.from_operator()))
        if kind == "errors":
            found += query_index(self._layout, lambda index: [self._briefly(record) for record in index.errors()])
        if kind in ("errors", "failed", "files"):
            found += _from_log(self._layout, kind)
        return sorted(found, key=lambda item: item.iteration)

    def _from_fact(self, fact: Fact) -> Found:
        found = Found(fact.label, fact.iteration, fact.kind, fact.text, sources=fact.sources, quote=fact.quote)
        if not self._standing.issuperset(fact.rows):
            return replace(found, status="removed")
        return _marked(
            replace(found, status="superseded") if fact.outdated else found, self._replacements.of_fact(fact)
        )

    def _from_record(self, record: HistoryRecord) -> Found:
        found = Found(record.id, record.iteration, record.kind, record.text)
        if record.kind == "follow_up":
            return replace(found, status="done")
        if record.row is not None:
            return replace(found, status="standing" if record.row in self._standing else "removed")
        return _marked(found, self._replacements.of_record(record.id))

    def _briefly(self, record: HistoryRecord) -> Found:
        return self._from_record(replace(record, text=one_line(record.text, BRIEF)))


def _marked(found: Found, newer: Fact | None) -> Found:
    return replace(found, status="superseded", superseded_by=newer.label) if newer else found


def _around(text: str, record: HistoryRecord) -> HistoryRecord:
    start = max(0, record.text.lower().find(text.lower()) - CONTEXT)
    return replace(record, text=("…" if start else "") + one_line(record.text[start:], BRIEF))


def _from_log(layout: Layout, kind: str) -> Iterator[Found]:
    for entry in log.entries(layout.log, "iteration", "error"):
        match entry.record, kind:
            case records.Failed() as failed, "errors":
                yield Found(None, failed.iteration, f"{failed.kind} failure", one_line(failed.message, BRIEF))
            case records.Iteration(check="error") as it, "errors":
                yield Found(None, it.iteration, "check", it.check_detail)
            case records.Iteration() as it, "failed" if digest.is_setback(summary_of(it)):
                yield Found(None, it.iteration, "iteration", digest.describe(summary_of(it)))
            case records.Iteration() as it, "files" if it.files:
                yield Found(None, it.iteration, "reverted" if it.reverted else "changed", some(it.files, 20))
