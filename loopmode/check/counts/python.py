"""Readers for pytest and unittest."""

import re
from collections import Counter
from dataclasses import dataclass, field

from loopmode.check.counts.tool import Match, Tool, add_names, numbers, on, sum_of

_DEEPEST_NESTING = 8
_MOST_REMEMBERED = 10_000
_OUTCOMES = ("passed", "failed", "error", "errors", "skipped", "xfailed", "xpassed", "deselected")
_MARKS = {".": "passed", "F": "failed", "E": "error", "s": "skipped", "x": "xfailed", "X": "xpassed"}


@dataclass
class _Session:
    """One run of pytest that has not printed its summary yet."""

    marks: Counter[str] = field(default_factory=Counter)  # From the progress lines of a quiet run.
    failing: list[str] = field(default_factory=list)
    summary: dict[str, int] | None = None  # A summary that came where a test could have printed it.
    all_ran: bool = False
    reporting: bool = False  # The tests have run, and their reports have begun.
    in_captured_output: bool = False
    stopped_early: bool = False
    interrupted: bool = False
    broken: int = 0


class Pytest(Tool):
    """Reads pytest. A test may itself run pytest, so sessions nest, and only the outermost counts."""

    program = r"\bpy\.?test\b"

    def __init__(self) -> None:
        super().__init__()
        self._open: list[_Session] = []

    @property
    def _session(self) -> _Session:
        if not self._open:
            self._open.append(_Session())
        return self._open[-1]

    def _begin(self) -> None:
        if self._open and self._ended_without_saying(self._session):
            self._close()
        if len(self._open) < _DEEPEST_NESTING:
            self._open.append(_Session())

    @staticmethod
    def _ended_without_saying(session: _Session) -> bool:
        return session.summary is not None or (session.all_ran and not session.in_captured_output)

    @on(r"=+ test session starts =+$")
    def _banner(self, match: Match) -> None:
        self._begin()
        self.quoting = True

    @on(r"([.FEsxXRu,\-]+) +\[ *(\d+)%\]$")
    def _progress(self, match: Match) -> None:
        if self._session.reporting or self._session.all_ran:
            self._begin()
        self._session.marks.update(_MARKS[mark] for mark in match[1] if mark in _MARKS)
        self._session.all_ran = match[2] == "100"

    @on(r"=+ (?:FAILURES|ERRORS|PASSES) =+$")
    def _reports(self, match: Match) -> None:
        self._session.reporting = self.quoting = True

    @on(r"_+ ERROR collecting ")
    def _collection_error(self, match: Match) -> None:
        self._session.broken += 1

    @on(r"-+ Captured \w+ \w+ -+$")
    def _captured(self, match: Match) -> None:
        self._session.in_captured_output = True

    @on(r"=+ short test summary info =+$")
    def _short_summary(self, match: Match) -> None:
        self._session.reporting = True
        self._session.in_captured_output = False
        self._session.summary = None
        if self._session.marks and len(self._open) == 1:
            self.quoting = False  # With -qq no summary follows.

    @on(r"(?:FAILED|ERROR) ([^\s\[]+(?:\[.*?\](?= - |$))?)(?: - |$)")
    def _failure(self, match: Match) -> None:
        if self._open and self._session.reporting and not self._session.in_captured_output:
            add_names(self._session.failing, [match[1]])

    @on(r"!+ (?:xdist\.dsession\.Interrupted: )?(?:stopping after \d+ failures|Interrupted: Test failed, continuing)")
    def _stopped(self, match: Match) -> None:
        self._session.stopped_early = True

    @on(r"!+ (?:Interrupted: |KeyboardInterrupt|_pytest\.outcomes\.Exit)|INTERNALERROR> |ImportError while loading c")
    def _interrupted(self, match: Match) -> None:
        if not self._session.in_captured_output:
            self._session.interrupted = True

    @on(r"(?:=+ )?(no tests ran|\d+ [a-z ]+(?:, \d+ [a-z ]+)*) in [\d.]+(?:s| seconds)(?: \([\w:, ]+\))?(?: =+)?$")
    def _summary(self, match: Match) -> None:
        found = numbers(match[1])
        if found and not any(outcome in found for outcome in _OUTCOMES):
            if self._open and set(found) <= {"warning", "warnings"}:
                self._session.summary = {}
                self._close()
            return
        self.in_doubt = not self._open and (self.in_doubt or not self.summaries)
        session = self._session
        if not session.in_captured_output:
            session.summary = found
            self._close()
        elif sum_of(found, "failed", "error", "errors") or not session.marks["failed"]:
            session.summary = found

    def _close(self) -> None:
        session = self._open.pop()
        if self._open:
            return
        self.quoting = False
        found = session.summary
        if found is None and (session.all_ran or session.stopped_early) and session.marks:
            found = dict(session.marks)
        if found is None or session.interrupted:
            self.aborted = True
            return
        passed = sum_of(found, "passed", "xpassed")
        errors = sum_of(found, "error", "errors")
        failed = found.get("failed", 0) + errors
        self.aborted |= errors > 0 and failed == errors and not passed and not self._ran_tests(session)
        self.add_tests(passed, failed, sum_of(found, "skipped", "xfailed", "deselected"))
        self.broken += session.broken
        self.stopped_early |= session.stopped_early
        add_names(self.failing, session.failing)

    @staticmethod
    def _ran_tests(session: _Session) -> bool:
        """Whether errors came from tests' fixtures, and not from collecting the tests."""
        return any("::" in name for name in session.failing)

    def finish(self, command: str) -> None:
        while self._open:
            self._close()


class Unittest(Tool):
    """Reads unittest, and so Django's runner. Its summary counts failed subtests and fixtures among the failures."""

    program = r"\bunittest\b|manage\.py test\b"
    stop_option = r"--failfast\b|\bunittest\b[^&|;]* -[bcqv]*f[bcqv]*\b"

    def __init__(self) -> None:
        super().__init__()
        self._ran: int | None = None
        self._after_rule = False
        self._reported: set[str] = set()
        self._repeats = 0  # Reports on a test that already has one.
        self._fixtures = 0  # Reports on a class's or module's fixture, which is not among the tests that ran.

    @on(r"={70}$")
    def _rule(self, match: Match) -> None:
        self._after_rule = True

    @on(r"(?:FAIL|ERROR|UNEXPECTED SUCCESS): ([\w.]+) \(([\w.]+)\)")
    def _report(self, match: Match) -> None:
        if not self._after_rule:
            return
        self._after_rule, self.quoting = False, True
        method, place = match.groups()
        if "loader._FailedTest" in place:
            self.broken += 1
            name = method
        elif re.fullmatch(r"(?:setUp|tearDown)(?:Class|Module)", method):
            self._fixtures += 1
            name = place
        else:
            name = place if place.endswith(f".{method}") else f"{place}.{method}"
            self._repeats += name in self._reported
            if len(self._reported) < _MOST_REMEMBERED:
                self._reported.add(name)
        self.add_failing(name)

    @on(r"Ran (\d+) tests? in [\d.]+s$")
    def _ran_line(self, match: Match) -> None:
        self._ran = int(match[1])

    @on(r"(OK|FAILED|NO TESTS RAN)(?: \(([a-z =,\d]+)\))?$")
    def _verdict(self, match: Match) -> None:
        ran, self._ran = self._ran, None
        if ran is None or (self.quoting and match[1] != "FAILED"):
            return
        found = {name: int(number) for name, number in re.findall(r"\b([a-z][a-z ]*)=(\d+)", match[2] or "")}
        failed = max(0, sum_of(found, "failures", "errors", "unexpected successes") - self._repeats)
        skipped = sum_of(found, "skipped", "expected failures")
        self.add_tests(max(0, ran + self._fixtures - failed - skipped), failed, skipped)
        self._reported.clear()
        self._repeats = self._fixtures = 0
        self.quoting = False
