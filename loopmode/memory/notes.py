"""Facts that the agent records itself, with no model call. They stand until a later note supersedes them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.memory import facts, transcript_files
from loopmode.memory.facts import Fact, Kind, Replacements
from loopmode.secrets.stored_text import same_words, storable
from loopmode.store.documents import Document
from loopmode.store.layout import Layout

NEWEST_OF_A_KIND = 12
NEWEST_CORRECTIONS = 30


@dataclass
class Summary:
    """All that a recap needs, at a size that does not depend on how many notes there are."""

    newest: list[Fact] = field(default_factory=list)
    standing: dict[Kind, int] = field(default_factory=dict)
    corrections: list[Fact] = field(default_factory=list)  # Notes that supersede records, and so a checkpoint's facts.


def summary(layout: Layout) -> Document[Summary]:
    return Document(layout.newest_notes, Summary)


def _ledger(layout: Layout) -> Path:
    return layout.notes


def everything(layout: Layout) -> list[Fact]:
    return list(facts.read_ledger(_ledger(layout)))


def add(layout: Layout, kind: Kind, text: str, *, sources: Sequence[str] = (), supersedes: Sequence[str] = ()) -> Fact:
    """Add a note and return it. One that already stands is not added again."""
    if kind == "instructions":
        raise UsageError("a note is never an instruction. The operator gives those with `loop steer`.")
    text, supersedes = storable(layout, text, "the note"), tuple(target.upper() for target in supersedes)
    with summary(layout).edit() as kept:
        notes = everything(layout)
        _check_references(layout, notes, sources, supersedes)
        alike = (note for note in _standing(notes) if note.kind == kind and same_words(note.text, text))
        note = next((note for note in alike if set(supersedes) <= set(note.supersedes)), None)
        if note is None:
            number = int(notes[-1].label[1:]) + 1 if notes else 1
            iteration = transcript_files.latest(layout)
            note = Fact(kind, text, tuple(sources), supersedes=supersedes, iteration=iteration, note=f"N{number}")
            facts.append_to_ledger(_ledger(layout), [note])
            notes.append(note)
        _summarise(notes, kept)
    return note


def _check_references(layout: Layout, notes: list[Fact], sources: Sequence[str], supersedes: Sequence[str]) -> None:
    for target in (*sources, *(set(supersedes) - {note.note for note in notes})):
        record = transcript_files.find(layout, target)
        if record is None:
            raise UsageError(f"there is no record or note {target}. `loop history search TEXT` finds their IDs.")
        if record.kind in transcript_files.OPERATOR_KINDS and target in supersedes:
            raise UsageError(f"{target} is the operator's message, which a note cannot supersede.")


def _standing(notes: list[Fact]) -> list[Fact]:
    replacements = Replacements(notes)
    return [note for note in notes if not replacements.of_record(note.label)]


def _summarise(notes: list[Fact], into: Summary) -> None:
    counts: Counter[Kind] = Counter()
    into.newest = []
    for note in reversed(_standing(notes)):
        counts[note.kind] += 1
        if counts[note.kind] <= NEWEST_OF_A_KIND:
            into.newest.append(note)
    into.standing = dict(counts)
    corrections = [note for note in notes if any(map(transcript_files.key_of, note.supersedes))]
    into.corrections = corrections[-NEWEST_CORRECTIONS:]
