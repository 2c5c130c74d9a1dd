"""The checkpoint in force, and the facts that earlier ones held."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.memory import facts, transcript_files
from loopmode.memory.digest import LogDigest
from loopmode.memory.facts import Fact, Kind
from loopmode.store.documents import Document
from loopmode.store.layout import Layout


@dataclass(frozen=True)
class SavedCheckpoint:
    iteration: int = 0  # The last one that it covers, if only by the digest.
    facts: tuple[Fact, ...] = ()
    digest: LogDigest = field(default_factory=LogDigest)
    through: int = 0  # The key of the last record that a writer has dealt with.
    covered_bytes: int = 0  # How much writers have read.
    unread: int = 0  # Records after `through`, which the next writer is offered.
    passed_over: int = 0  # Records up to `through` that no writer saw.
    retired: dict[Kind, int] = field(default_factory=dict)  # Facts that still hold, and did not fit.
    hash: str = ""


def document(layout: Layout) -> Document[SavedCheckpoint]:
    return Document(layout.checkpoint, SavedCheckpoint)


def _ledger(layout: Layout) -> Path:
    return layout.retired_facts


def read(layout: Layout) -> SavedCheckpoint:
    """Read the checkpoint. A damaged one counts as none, since the log and the transcripts can make another."""
    try:
        return document(layout).read()
    except UsageError:
        return SavedCheckpoint()


def save(layout: Layout, saved: SavedCheckpoint, leaving: Sequence[Fact] = ()) -> None:
    """Store a checkpoint, and add the facts that leave it to the ledger. A kill leaves the previous one whole."""
    facts.append_to_ledger(_ledger(layout), leaving)
    document(layout).write(replace(saved, hash=source_hash(layout, saved)))


def all_facts(layout: Layout) -> list[Fact]:
    return list(dict.fromkeys((*facts.read_ledger(_ledger(layout)), *read(layout).facts)))


def source_hash(layout: Layout, saved: SavedCheckpoint) -> str:
    """Hash the checkpoint and the records that it cites, as the transcripts have them."""
    digest = hashlib.sha256(json.dumps(replace(saved, hash=""), default=vars, sort_keys=True).encode())
    cited = {source for fact in saved.facts for source in fact.sources}
    for iteration in sorted({int(source.partition(".")[0]) for source in cited}):
        for record in transcript_files.read(layout, iteration):
            if record.id in cited:
                digest.update(json.dumps([record.id, record.kind, record.text]).encode())
    return digest.hexdigest()
