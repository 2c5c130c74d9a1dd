"""What the log alone can say of a run: the floor under every checkpoint. It needs no model, so it cannot fail."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from loopmode.core import records
from loopmode.core.state import IterationSummary, summary_of
from loopmode.core.text import number, one_line, some
from loopmode.store.log import lines

KEPT = 6


@dataclass(frozen=True)
class Digest:
    outcomes: dict[str, int] = field(default_factory=dict)
    gains: tuple[IterationSummary, ...] = ()  # The latest iterations that made progress.
    setbacks: tuple[IterationSummary, ...] = ()  # The latest that regressed or were reverted.
    offset: int = 0  # How much of the log it has read.


def extend(digest: Digest, log: Path, through: int) -> Digest:
    offset = digest.offset
    for line in lines(log, offset):
        entry = records.decode(line) if b'"event":"iteration"' in line[:80] else None
        if entry and isinstance(entry.record, records.Iteration):
            if entry.record.iteration > through:
                break
            digest = _with(digest, summary_of(entry.record))
        offset += len(line)
    return replace(digest, offset=offset)


def _with(digest: Digest, past: IterationSummary) -> Digest:
    digest = replace(digest, outcomes=digest.outcomes | {past.outcome: digest.outcomes.get(past.outcome, 0) + 1})
    if is_setback(past):
        return replace(digest, setbacks=(*digest.setbacks, past)[-KEPT:])
    if past.outcome == "progress":
        return replace(digest, gains=(*digest.gains, past)[-KEPT:])
    return digest


def is_setback(past: IterationSummary) -> bool:
    return past.reverted or past.outcome == "regression"


def describe(past: IterationSummary) -> str:
    """An iteration on one line: how it went, what changed, and what the agent said."""
    parts = [past.outcome.replace("_", " ")]
    if past.score is not None:
        parts.append(f"score {number(past.score)}")
    if past.files_changed:
        others = past.files_changed - len(past.files[:3])
        names = one_line(some(past.files[:3]), 100) + (f" and {others:,} more" if others else "")
        parts.append(f"{'reverted' if past.reverted else 'kept'}: {names}")
    # What a stuck agent said is the rut itself, and showing it invites one more copy.
    said = "" if past.outcome == "stuck" else one_line(past.summary, 140)
    return f"#{past.iteration} {', '.join(parts)}" + (f" - {said}" if said else "")
