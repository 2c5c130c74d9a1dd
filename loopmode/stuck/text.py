"""Finds runaway text while it streams.

The one measure is variety: the share of a window's token n-grams that are distinct. Text that goes round k times has a
variety of 1/k whatever its period, while code, tables and logs bring something new on each line. Windows end at fixed
offsets, so the verdict does not depend on how the stream is cut.
"""

import re
from typing import NamedTuple


class Window(NamedTuple):
    """A length in characters, and the varieties at or below which that much text is runaway."""

    size: int
    strict: float  # For long n-grams that keep their numbers.
    loose: float  # For short ones that do not. They see counters and drift, and apply only to some text.

    @property
    def stride(self) -> int:
        """Long windows cost more, and what only they can see cannot be caught quickly anyway."""
        return self.size // (8 if self.size < 5_000 else 2)


# A false alarm here kills a turn, so these are patient. A block may be quoted or redrafted three times.
STREAMING = (
    Window(1_500, 0.24, 0.14),
    Window(2_400, 0.30, 0.22),
    Window(7_200, 0.24, 0.16),
    Window(28_800, 0.24, 0.10),
)
# Healthy messages seldom finish inside a repetition, and hardly ever break off in the middle of one.
ENDING = (
    Window(200, 0.0, 0.30),
    Window(320, 0.0, 0.40),
    Window(480, 0.0, 0.50),
    Window(720, 0.30, 0.50),
    Window(1_100, 0.30, 0.50),
    Window(1_700, 0.30, 0.50),
)
LONG_GRAM, SHORT_GRAM = 16, 4
BREAK_CHARS = 32  # How much of a message's end must have been written before.
# Checks thin out with each such stretch of a turn's text, so that a flood costs only the logarithm of its size.
THINNING_CHARS = 150_000

# A drawn rule or a test runner's dots make few tokens, yet an endless run of any one character makes enough in the end.
_TOKEN = re.compile(r"\w{1,12}|\.{1,200}|[-=#*~─━═]{1,24}|\S|\s{16}")
_LIST_NUMBER = re.compile(r"^[ \t#*-]{0,12}\d{1,9}(?:\.\d{1,9}){0,3}[.):](?=\s)", re.MULTILINE)
_COUNTER = re.compile(r"(?<![\w/-])\d+\b")  # Digits within a name make it another name.
_DIGITS = re.compile(r"\d+")
_LINE_END = re.compile(r"[ \r,;&|\\)\]}]*\n")  # The last of a series goes without its separator.


class Repetition:
    """Watches one stream for a whole turn. `scale` multiplies every limit; the benchmark varies it."""

    def __init__(self, scale: float = 1.0) -> None:
        self._scale = scale
        self._chars = 0
        self._tail = ""
        self._due = {window: window.size for window in STREAMING}
        self._ending_due = 0

    def feed(self, piece: str) -> int | None:
        """Add text. Returns the size of a window that has turned out to be mostly repetition, if one has."""
        text = self._tail + piece
        self._chars += len(piece)
        self._tail = text[-STREAMING[-1].size :]
        found = None
        for window, due in self._due.items():
            while due <= self._chars:
                end = len(text) - (self._chars - due)
                if not found and self._runs_away(text[end - window.size : end], window):
                    found = window.size
                due += window.stride * (1 + due // THINNING_CHARS)
            self._due[window] = due
        return found

    def finish(self) -> int | None:
        """End a message. Returns the size of a window at its end that is mostly repetition, if there is one."""
        text = self._tail
        self.forget()
        # A final newline is the mark of a program's output, where identical lines are common.
        if len(text) < ENDING[0].size or text.endswith("\n") or self._chars < self._ending_due:
            return None
        self._ending_due = self._chars + ENDING[-1].size * (self._chars // THINNING_CHARS)
        broke_off = _broke_off(text[-ENDING[-1].size :])
        for size, strict, loose in ENDING:
            if size > len(text):
                break
            last = text[-size:]
            if strict and _strict_variety(last) <= strict * self._scale:
                return size
            if broke_off and variety(_without_sparse_digits(last), SHORT_GRAM) <= loose * self._scale:
                return size
        return None

    def forget(self) -> None:
        if self._tail:
            self._tail = ""
            self._due = {window: max(due, self._chars + window.size) for window, due in self._due.items()}

    def _runs_away(self, text: str, window: Window) -> bool:
        if _strict_variety(text) <= window.strict * self._scale:
            return True
        return _is_prose(text) and variety(_COUNTER.sub("0", text), SHORT_GRAM) <= window.loose * self._scale


def variety(text: str, gram: int) -> float:
    tokens = _TOKEN.findall(text)
    if len(tokens) < 3 * gram:
        return 1.0
    return len(set(zip(*(tokens[start:] for start in range(gram)), strict=False))) / (len(tokens) - gram + 1)


def _strict_variety(text: str) -> float:
    return variety(_LIST_NUMBER.sub("", text), LONG_GRAM)


def _is_prose(text: str) -> bool:
    """Whether a text is prose, where a changing number is a counter. In code, tables and logs it is content."""
    words = text.split()
    return sum(word.strip(".,:;!?*`()").replace("'", "").isalpha() for word in words) > 0.72 * len(words)


def _without_sparse_digits(text: str) -> str:
    return _DIGITS.sub("0", text) if sum(map(str.isdigit, text)) < 0.18 * len(text) else text


def _broke_off(text: str) -> bool:
    """Whether it stops part of the way through a line that it has written before, as at an output limit."""
    text = _without_sparse_digits(text)
    _, *sequels = text[:-1].split(text[-BREAK_CHARS:])
    return bool(sequels) and not any(map(_LINE_END.match, sequels))
