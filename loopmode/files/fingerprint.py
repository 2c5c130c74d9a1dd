"""Which changes are the agent's work, and a fingerprint of the state that the work has reached.

The fingerprint is an XOR over changed files, so undoing a change undoes its effect, and whatever is not the agent's
work (the notes, the check's output, the user's edits between turns) is simply never mixed in.
"""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path

from loopmode.core.paths import Change

UNTOUCHED = "0" * 32
MAX_CHECK_WRITES = 200
_OUTPUTS = (".log", ".out", ".txt", ".csv", ".tsv", ".jsonl", ".json", ".xml", ".prof", ".db", ".coverage")


def check_writes(by_check: Iterable[Change], by_turn: Iterable[Change], known: Collection[str]) -> tuple[str, ...]:
    """The check's own output files. An agent that runs the check rewrites them too, which is not work.

    A file that only ever changes along with the turn is not one of them: that is a formatter tidying real work.
    """
    touched = {change.path for change in by_turn}
    paths = [change.path for change in by_check if change.path in known or change.path not in touched]
    return tuple(paths[:MAX_CHECK_WRITES])


def baseline_writes(by_check: Iterable[Change]) -> tuple[str, ...]:
    """The check's output files at the baseline: new files, and existing ones that are named like output."""
    return check_writes((change for change in by_check if change.old is None or change.path.endswith(_OUTPUTS)), (), ())


def advance(fingerprint: str, changes: Iterable[Change]) -> str:
    value = int(fingerprint or UNTOUCHED, 16)
    for change in changes:
        for content in (change.old, change.new):
            entry = f"{change.path}\0{content}".encode(errors="surrogateescape")
            value ^= int.from_bytes(hashlib.blake2b(entry, digest_size=16).digest())
    return f"{value:032x}"


def first_seen(folder: Path, fingerprint: str, iteration: int) -> int:
    """Record a fingerprint, and return the earliest iteration that had it. A link is the smallest atomic record."""
    link = folder / (fingerprint or "-")
    if not link.is_symlink():
        folder.mkdir(parents=True, exist_ok=True)
        link.symlink_to(str(iteration))
    return int(link.readlink().name)
