"""Readers for mypy, pyright, tsc, ruff and ESLint. An error that hides the other problems aborts the run."""

import re

from loopmode.check.counts.tool import Match, Tool, on

# What TypeScript's scanner and parser report. After any of these, tsc checks no types in any file.
_TS_SYNTAX_ERRORS = frozenset(
    (
        *(1002, 1003, 1005, 1010, 1011, 1012, 1068, 1109, 1110, 1121, 1160, 1161, 1180, 1181, 1185, 1198, 1199),
        *(1351, 1359, 1381, 1382, 1389, 1390, 1472, 2657, 2809, 17002, 17008, 17014, 17015),
        *range(1124, 1141),
        *range(1144, 1147),
        *range(1434, 1444),
    )
)


class Mypy(Tool):
    program = r"\bd?mypy\b"
    kind = "problems"

    @on(r"Found (\d+) errors? in \d+ files? \(checked \d+ source files?\)|Success: no issues found in \d+ source")
    def _summary(self, match: Match) -> None:
        self.add_problems(int(match[1] or 0))

    @on(r"Found \d+ errors? in \d+ files? \(errors prevented further checking\)|mypy: (?:error|can't read file)")
    def _abort(self, match: Match) -> None:
        self.aborted = True


class Pyright(Tool):
    """Reads pyright. It checks on after a syntax error, so that is one problem among the others."""

    program = r"\b(?:based)?pyright\b"
    kind = "problems"

    def __init__(self) -> None:
        super().__init__()
        self._warnings = 0

    @on(r"(\d+) errors?, (\d+) warnings?, \d+ (?:informations?|notes?) ?$")
    def _summary(self, match: Match) -> None:
        self.add_problems(int(match[1]))
        self._warnings += int(match[2])

    @on(r"Config file \".*\" could not be parsed")
    def _abort(self, match: Match) -> None:
        self.aborted = True

    def finish(self, command: str) -> None:
        if self._warnings and "--warnings" in command:
            self.add_problems(self._warnings)


class Tsc(Tool):
    """Reads tsc. It prints no summary unless it is asked to be pretty, so its errors are counted one by one."""

    program = r"\b(?:vue-)?tsc\b"
    kind = "problems"

    @on(r"([^\s:][^:]*+):(?:\d+:\d+( -))? error TS(\d+): ")
    def _error(self, match: Match) -> None:
        self.add_problems(1)
        self.aborted |= int(match[3]) in _TS_SYNTAX_ERRORS or re.search(r"\.json(?:\(|$)", match[1]) is not None
        self.quoting = bool(match[2])  # The pretty summary looks like ruff's.

    @on(r"Found \d+ errors?\b")
    def _pretty_summary(self, match: Match) -> None:
        self.quoting = False

    @on(r"error TS\d+: ")
    def _error_in_settings(self, match: Match) -> None:
        self.aborted = True


class Ruff(Tool):
    program = r"\bruff\b(?! format)"
    kind = "problems"

    @on(r"Found \d+ errors? \(\d+ fixed, (\d+) remaining\)\.$|Found (\d+) errors?\.$|All checks passed!$")
    def _summary(self, match: Match) -> None:
        self.add_problems(int(match[1] or match[2] or 0))

    @on(r"ruff failed$|invalid-syntax: |[^:]++:\d+:\d+: (?:invalid-syntax:|SyntaxError:|E999) ")
    def _abort(self, match: Match) -> None:
        self.aborted = True


class ESLint(Tool):
    """Reads ESLint. Warnings are problems only where they can fail the check."""

    program = r"\beslint\b"
    kind = "problems"

    def __init__(self) -> None:
        super().__init__()
        self._warnings = 0

    @on(r"✖ \d+ problems? \((\d+) errors?, (\d+) warnings?\)$")
    def _summary(self, match: Match) -> None:
        self.add_problems(int(match[1]))
        self._warnings += int(match[2])

    @on(r"Oops! Something went wrong! :\(|  +\d+:\d+ +error +Parsing error: ")
    def _abort(self, match: Match) -> None:
        self.aborted = True

    def finish(self, command: str) -> None:
        if self._warnings and "--max-warnings" in command:
            self.add_problems(self._warnings)
