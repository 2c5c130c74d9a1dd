"""What the tools in a check counted: tests that pass, fail or were skipped, and the problems that linters found."""

from dataclasses import dataclass

MOST_NAMES = 100
NAME_CHARACTERS = 200


@dataclass(frozen=True)
class Counts:
    passed: int = 0
    failed: int = 0  # Failures and errors. A test file that did not load is one.
    skipped: int = 0  # Also ignored, pending, deselected, and expected to fail.
    problems: int | None = None  # From linters and type checkers, and the failures of a plain `go test`.
    has_tests: bool = False  # A tool said how many tests pass.
    stopped_early: bool = False  # The run stopped at a failure, so later tests may not have run.
    failing: tuple[str, ...] = ()

    @property
    def score(self) -> int:
        """The number of tests that pass or, with no such count, minus the number of problems."""
        return self.passed if self.has_tests else -(self.problems or 0)

    @property
    def total(self) -> int:
        """The number of tests, skipped ones included."""
        return self.passed + self.failed + self.skipped

    @property
    def words(self) -> str:
        """The counts as views and prompts say them, such as "338 of 356 pass, 2 skipped" or "3 errors"."""
        if not self.has_tests:
            return _count_of(self.problems or 0, "failing test" if self.failing else "error")
        ran = self.passed + self.failed
        parts = [f"{self.passed} of {ran} pass" if ran else "no tests ran"]
        if self.skipped:
            parts.append(f"{self.skipped} skipped")
        if self.problems:
            parts.append(_count_of(self.problems, "error"))
        return ", ".join(parts)


def _count_of(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number or 'no'} {noun}s"
