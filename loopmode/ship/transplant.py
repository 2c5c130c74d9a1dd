"""Makes a turn's edit in a version of the file that lacks the user's own changes."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise


@dataclass(frozen=True, order=True)
class _Hunk:
    """Replaces the lines from `start` up to `end`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


def transplant(old: bytes, new: bytes, onto: bytes) -> bytes | None:
    """Make the changes between `old` and `new` in `onto`. Gives None if they rewrite lines that `onto` has otherwise.

    Unlike in git's merge, changes that merely touch are no conflict: an agent often appends right after a user's line.
    """
    if b"\0" in old + new + onto:
        return None
    lines = old.splitlines(keepends=True)
    hunks = sorted({*_hunks(lines, new), *_hunks(lines, onto)})
    if any(second.start < first.end or first.start == second.end for first, second in pairwise(hunks)):
        return None
    for hunk in reversed(hunks):
        lines[hunk.start : hunk.end] = hunk.lines
    ended = (line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in lines[:-1])
    return b"".join((*ended, *lines[-1:]))


def _hunks(old: list[bytes], text: bytes) -> list[_Hunk]:
    """What differs, apart from line ends: git's copy of a file need not have those of the user's."""
    new = text.splitlines(keepends=True)
    matcher = SequenceMatcher(None, [line.rstrip(b"\r\n") for line in old], [line.rstrip(b"\r\n") for line in new])
    return [_Hunk(start, end, tuple(new[a:b])) for kind, start, end, a, b in matcher.get_opcodes() if kind != "equal"]
