"""Reads the score from a check's output as it streams by, in bounded memory."""

import math
import re
from collections.abc import Sequence

from loopmode.core.text import one_line, plain

_SCORE_LINE = re.compile(r"^[ \t]*SCORE:(.*)$", re.MULTILINE)
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
LONG_LINE = 16_000  # A longer line is searched in pieces.
OVERLAP = 2_000  # Searched again with the next piece, so that a match may span lines or pieces.
UNSETTLED = 200  # A match this near the end of a piece of a line may yet grow.


def parse_number(text: str) -> float | None:
    text = text.strip()
    return value if _NUMBER.fullmatch(text) and math.isfinite(value := float(text)) else None


def median(scores: Sequence[float]) -> float:
    ordered = sorted(scores)
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return low if low == high else low / 2 + high / 2  # Their sum could overflow.


class _Stream:
    """Gives each match once, however the text is cut."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        self._partial = ""
        self._searched = "\n"  # Its first character is only there for `^` and `\b` to look at.
        self._unsettled = 0

    def feed(self, text: str) -> list[re.Match[str]]:
        text = self._partial + text
        cut = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
        mid_line = len(text) - cut > LONG_LINE
        piece, self._partial = (text, "") if mid_line else (text[:cut], text[cut:])
        if not piece:
            return []
        start = len(self._searched) - self._unsettled
        window = self._searched + plain(piece.replace("\r\n", "\n").replace("\r", "\n"))
        self._searched, self._unsettled = window[-OVERLAP:], UNSETTLED if mid_line else 0
        if self._pattern is _SCORE_LINE and "SCORE:" not in window:  # Many times faster than the search.
            return []
        end = len(window) - self._unsettled
        return [match for match in self._pattern.finditer(window, 1) if start < match.end() <= end]


class ScoreReader:
    """Keeps the last score, or none if the last holds no number.

    Each stream has its own lines, so that a progress bar on one cannot spoil the other's.
    """

    def __init__(self, regex: str | None = None) -> None:
        self.score: float | None = None
        self._unreadable: str | None = None
        self._pattern = re.compile(regex, re.MULTILINE) if regex else _SCORE_LINE
        self._streams: dict[object, _Stream] = {}  # The one that spoke last comes last.

    def feed(self, text: str, stream: object = None) -> None:
        self._streams[stream] = self._streams.pop(stream) if stream in self._streams else _Stream(self._pattern)
        for match in self._streams[stream].feed(text):
            captured = match.groupdict().get("score") or next(filter(None, match.groups()), match[0])
            if (value := parse_number(captured)) is None:
                self.score, self._unreadable = None, match[0]
            else:
                self.score, self._unreadable = value, None

    def finish(self) -> None:
        """Read the last lines, which may lack their ends."""
        for stream in list(self._streams):
            self.feed("\n", stream)

    @property
    def unreadable(self) -> str | None:
        """The last thing that looked like a score, if it held no finite number."""
        return self._unreadable and one_line(self._unreadable, OVERLAP)
