"""Chooses which old versions of files to drop when the store has grown too large."""

from collections.abc import Iterable
from dataclasses import dataclass

LARGE_BYTES = 500_000


@dataclass(frozen=True)
class OldVersion:
    """A content that neither the start, the best, the latest nor an undo point needs."""

    name: str  # An object's id, or the name of a backup's copy.
    path: str
    size: int
    disk_bytes: int
    recency: float  # From 0 for the oldest to 1 for the newest.
    is_backup: bool = False


def choose(versions: Iterable[OldVersion], excess: float, small_allowance: float) -> list[OldVersion]:
    """The versions to drop in order to free `excess` bytes: large files before small ones, and the oldest first.

    Small files keep `small_allowance` bytes, or a project that is itself too large would lose its source's history.
    """
    ordered = sorted(versions, key=lambda version: (version.size < LARGE_BYTES, version.recency))
    small_bytes = sum(version.disk_bytes for version in ordered if version.size < LARGE_BYTES)
    chosen = []
    for version in ordered:
        is_small = version.size < LARGE_BYTES
        if excess <= 0 or (is_small and small_bytes <= small_allowance):
            break
        chosen.append(version)
        excess -= version.disk_bytes
        small_bytes -= version.disk_bytes if is_small else 0
    return chosen
