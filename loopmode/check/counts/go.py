"""The reader for go test."""

from collections import Counter

from loopmode.check.counts.tool import Match, Tool, on


class GoTest(Tool):
    """Reads go test, a package at a time.

    With -v it names every test and subtest, and each counts. Without, it names only those that fail, so the failing
    top-level tests count as problems. That count is whole only if every package built and ran to its end.
    """

    program = r"\bgo test\b"
    stop_option = r"\bgo test\b[^&|;]* --?failfast\b"

    def __init__(self) -> None:
        super().__init__()
        self._results: Counter[str] = Counter()  # Of the package that is being read.
        self._top_level_failures = 0
        self._top_level_test = ""
        self._verbose = False
        self._reached_end = False

    @on(r"=== RUN   \S")
    def _test_begins(self, match: Match) -> None:
        self._verbose = self.quoting = True

    @on(r"( *)--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
    def _test_ends(self, match: Match) -> None:
        indent, result, name = match.groups()
        if indent and not name.startswith(f"{self._top_level_test}/"):
            return  # A test logged it.
        self._results[result] += 1
        if not indent:
            self._top_level_test = name
        if not indent and result == "FAIL":
            self._top_level_failures += 1
            self.add_failing(name)
            self.quoting = True

    @on(r"(?:PASS|FAIL)$")
    def _verdict(self, match: Match) -> None:
        self._reached_end = bool(self._results)

    @on(r"(ok  |FAIL)\t(\S+)(?:\t[\d(]| \[(?:build|setup) failed\])")
    def _package_ends(self, match: Match) -> None:
        results = self._results
        if match[1] == "FAIL" and not (self._reached_end and results["FAIL"]):
            self.broken += 1
            self.add_failing(match[2])
        elif self._verbose:
            self.add_tests(results["PASS"], results["FAIL"], results["SKIP"])
        else:
            self.add_problems(self._top_level_failures)
        self._results = Counter()
        self._top_level_failures = 0
        self._verbose = self._reached_end = self.quoting = False

    def finish(self, command: str) -> None:
        self.failed += self.broken
        self.aborted |= self._verbose or (self.broken > 0 and not self.has_tests)
        if self.has_tests and not self.problems:
            self.problems = None  # With -v, a package in which no test ran looks like one without.
