"""The shape that every reader of a tool's output shares: a few rules, each a pattern and what to do on a match."""

import re
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, TypeVar

from loopmode.core.counts import MOST_NAMES, NAME_CHARACTERS

Match = re.Match[str]
Handler = Callable[[Any, Match], None]
H = TypeVar("H", bound=Handler)

_PATTERNS: dict[Handler, re.Pattern[str]] = {}
_NUMBERED_WORD = re.compile(r"\b(\d+) ([a-z]+(?: passed| failed)?)")


def on(pattern: str) -> Callable[[H], H]:
    """Make a method the rule for lines that start with a match of `pattern`."""

    def register(method: H) -> H:
        _PATTERNS[method] = re.compile(pattern)
        return method

    return register


def numbers(text: str) -> dict[str, int]:
    """The numbers in a text such as "2 failed, 5 passed", by the word that follows each."""
    return {word: int(number) for number, word in _NUMBERED_WORD.findall(text)}


def sum_of(found: dict[str, int], *words: str) -> int:
    return sum(found.get(word, 0) for word in words)


class Tool:
    """Reads one tool's lines, and adds up all of its runs. The first rule that matches a line takes it."""

    program: ClassVar[str]  # Finds the tool in a command line.
    stop_option: ClassVar[str | None] = None  # Finds an option that stops it at a failure, if its output does not say.
    kind: ClassVar[Literal["tests", "problems", "other"]] = "tests"  # What it counts.
    rules: ClassVar[list[tuple[re.Pattern[str], Handler]]]

    def __init_subclass__(cls) -> None:
        methods = [member for member in vars(cls).values() if callable(member) and member in _PATTERNS]
        cls.rules = [(_PATTERNS[method], method) for method in methods]

    def __init__(self) -> None:
        self.summaries = 0
        self.passed = self.failed = self.skipped = 0
        self.broken = 0  # Files or packages that did not load, or crashed. Each is also one of `failed`.
        self.problems: int | None = None
        self.has_tests = False
        self.stopped_early = False
        self.aborted = False
        self.in_doubt = False  # Only a summary was seen, which a test under another tool may have printed.
        self.failing: list[str] = []
        self.quoting = False  # The tool may now be showing what a test printed, so no other tool gets the lines.
        self.wants_every_line = False  # Lines that match no rule go to `other_line`.

    def feed(self, line: str) -> None:
        for pattern, handle in self.rules:
            if match := pattern.match(line):
                handle(self, match)
                return
        if self.wants_every_line:
            self.other_line(line)

    def other_line(self, line: str) -> None:
        """Take a line that matches no rule."""

    def finish(self, command: str) -> None:
        """Settle what was still open when the output ended."""

    def add_tests(self, passed: int, failed: int, skipped: int) -> None:
        self.summaries += 1
        self.has_tests = True
        self.passed += passed
        self.failed += failed
        self.skipped += skipped

    def add_problems(self, problems: int) -> None:
        self.summaries += 1
        self.problems = (self.problems or 0) + problems

    def add_failing(self, name: str) -> None:
        add_names(self.failing, [name])


def add_names(names: list[str], new: Iterable[str]) -> None:
    """Add names of failing tests to a list, within the limits of `Counts` and without repeats."""
    for name in new:
        short = name.strip()[:NAME_CHARACTERS]
        if len(names) < MOST_NAMES and short not in names:
            names.append(short)
