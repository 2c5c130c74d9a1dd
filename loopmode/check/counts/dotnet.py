"""The reader for dotnet test."""

import re

from loopmode.check.counts.tool import Match, Tool, on


class DotnetTest(Tool):
    """Reads dotnet test: VSTest's one-line and long summaries, the terminal logger's, and the Testing Platform's."""

    program = r"\bdotnet test\b"

    def __init__(self) -> None:
        super().__init__()
        self._in_long_summary = False

    @on(r"(?:Passed|Failed|Skipped)! +- Failed: +(\d+), Passed: +(\d+), Skipped: +(\d+), Total:")
    def _project_summary(self, match: Match) -> None:
        self.add_tests(int(match[2]), int(match[1]), int(match[3]))

    @on(r"Test summary: total: \d+[,;] failed: (\d+)[,;] succeeded: (\d+)[,;] skipped: (\d+)")
    def _terminal_summary(self, match: Match) -> None:
        if not self.summaries:  # It repeats what a console logger has said.
            self.add_tests(int(match[2]), int(match[1]), int(match[3]))

    @on(r"Total tests: \d+$|Test run summary: (?:Passed|Failed)!")
    def _long_summary(self, match: Match) -> None:
        self.add_tests(0, 0, 0)
        self._in_long_summary = True

    @on(r"  +(Passed|Failed|Skipped|succeeded|failed|skipped): (\d+)$")
    def _figure(self, match: Match) -> None:
        if not self._in_long_summary:
            return
        word, number = match[1].lower(), int(match[2])
        if word == "failed":
            self.failed += number
        elif word == "skipped":
            self.skipped += number
        else:
            self.passed += number

    @on(r" Total time: \d|  duration: \d")
    def _long_summary_ends(self, match: Match) -> None:
        self._in_long_summary = False

    @on(r"  Failed (.+) \[[<\d][^\]]*\]$|failed (.+) \(\d[\dhms ]*s\)$")
    def _failure(self, match: Match) -> None:
        self.add_failing(re.sub(r" ?\(.*", "", match[1] or match[2]))

    @on(r"Test Run Aborted|The active test run was aborted|[^:]++: error (?:CS|FS|BC|MSB|NU|NETSDK)\d+:")
    def _abort(self, match: Match) -> None:
        self.aborted = True
