"""Summarises a run from the log alone. Every checkpoint holds such a digest, since it needs no model."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from loopmode.core import records
from loopmode.core.state import IterationSummary, summary_of
from loopmode.core.text import number, one_line, some
from loopmode.store.log import entries_from

KEPT = 6


@dataclass(frozen=True)
class LogDigest:
    outcomes: dict[str, int] = field(default_factory=dict)
    gains: tuple[IterationSummary, ...] = ()  # The latest iterations that made progress.
    setbacks: tuple[IterationSummary, ...] = ()  # The latest that regressed or were reverted.
    offset: int = 0  # How much of the log it has read.


def extend(digest: LogDigest, log: Path, through: int) -> LogDigest:
    """Add the iterations that the digest has not read yet, up to and including `through`."""
    for entry, end in entries_from(log, digest.offset, "iteration"):
        if isinstance(entry.record, records.Iteration):
            if entry.record.iteration > through:
                break
            digest = replace(_add(digest, summary_of(entry.record)), offset=end)
    return digest


def _add(digest: LogDigest, summary: IterationSummary) -> LogDigest:
    digest = replace(digest, outcomes=digest.outcomes | {summary.outcome: digest.outcomes.get(summary.outcome, 0) + 1})
    if is_setback(summary):
        return replace(digest, setbacks=(*digest.setbacks, summary)[-KEPT:])
    if summary.outcome == "progress":
        return replace(digest, gains=(*digest.gains, summary)[-KEPT:])
    return digest


def is_setback(summary: IterationSummary) -> bool:
    return summary.reverted or summary.outcome == "regression"


def describe(summary: IterationSummary) -> str:
    """An iteration on one line: how it went, what changed, and what the agent said."""
    parts = [summary.outcome.replace("_", " ")]
    if summary.score is not None:
        parts.append(f"score {number(summary.score)}")
    if summary.files_changed:
        others = summary.files_changed - len(summary.files[:3])
        names = one_line(some(summary.files[:3]), 100) + (f" and {others:,} more" if others else "")
        parts.append(f"{'reverted' if summary.reverted else 'kept'}: {names}")
    # What a stuck agent said is what it keeps repeating, and showing it invites one more copy.
    said = "" if summary.outcome == "stuck" else one_line(summary.summary, 140)
    return f"#{summary.iteration} {', '.join(parts)}" + (f" - {said}" if said else "")
