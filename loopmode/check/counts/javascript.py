"""Readers for Jest, Vitest, Mocha and node:test."""

import re

from loopmode.check.counts.tool import Match, Tool, numbers, on, sum_of

_SCRIPT_FILE = re.compile(r"\S+\.[cm]?[jt]sx?")
_DEEPEST_TITLE = 20


class Jest(Tool):
    """Reads Jest. It indents what tests print, so that cannot pass for its summary."""

    program = r"\bjest\b"

    def __init__(self) -> None:
        super().__init__()
        self._file = ""
        self._unloaded = 0
        self._files: dict[str, int] | None = None
        self._repeating = False

    @on(r" ?(?:FAIL|PASS) +(?:\S+ +)?(\S+\.[cm]?[jt]sx?)(?: \(.*\))?$")
    def _file_line(self, match: Match) -> None:
        self._file = match[1]

    @on(r"Summary of all failing tests$")
    def _recap(self, match: Match) -> None:
        self._repeating = True

    @on(r"  ● (.+)")
    def _failure(self, match: Match) -> None:
        if self._repeating or not self._file or match[1] == "Console":
            return
        if match[1] == "Test suite failed to run":
            self._unloaded += 1
            self.add_failing(self._file)
        else:
            self.add_failing(match[1].replace(" › ", " "))

    @on(r"Test Suites: (.*?)(?:(\d+) of )?(\d+) total$")
    def _file_summary(self, match: Match) -> None:
        self._files = {**numbers(match[1]), "total": int(match[3])}

    @on(r"Tests: +((?:\d+ [a-z]+, )*)\d+ total$")
    def _summary(self, match: Match) -> None:
        if self._files is None:
            return
        found = numbers(match[1])
        failed = found.get("failed", 0) + self._unloaded
        self.add_tests(found.get("passed", 0), failed, sum_of(found, "skipped", "todo"))
        self.broken += self._unloaded
        self.stopped_early |= sum_of(self._files, "passed", "failed", "skipped") < self._files["total"]
        self._files, self._file, self._unloaded, self._repeating = None, "", 0, False


class Vitest(Tool):
    """Reads Vitest. The last summary before its closing `Duration` line counts."""

    program = r"\bvitest\b"
    stop_option = r"\bvitest\b[^&|;]* --bail\b"

    def __init__(self) -> None:
        super().__init__()
        self._tests: dict[str, int] | None = None
        self._unloaded = 0
        self._unfinished = False

    @on(r" RUN  v\d+\.\d+")
    def _banner(self, match: Match) -> None:
        self.quoting = True

    @on(r"⎯+ Failed Suites (\d+) ⎯")
    def _failed_files(self, match: Match) -> None:
        self._unloaded = int(match[1])

    @on(r" FAIL  (.+?)(?: \[ .+ \])?$")
    def _failure(self, match: Match) -> None:
        if self.quoting:
            self.add_failing(match[1])

    @on(r"      Tests  (?:no tests|(.*)\((\d+)\))$")
    def _summary(self, match: Match) -> None:
        self._tests = numbers(match[1] or "")
        self._unfinished = sum(self._tests.values()) < int(match[2] or 0)

    @on(r"   Duration  \d")
    def _end(self, match: Match) -> None:
        if (found := self._tests) is None:
            return
        failed = found.get("failed", 0) + self._unloaded
        self.add_tests(found.get("passed", 0), failed, sum_of(found, "skipped", "todo", "expected"))
        self.broken += self._unloaded
        self.stopped_early |= self._unfinished
        self.aborted |= self._unfinished and not failed  # A worker crashed.
        self._tests, self._unloaded, self.quoting = None, 0, False

    def finish(self, command: str) -> None:
        self.aborted |= self.quoting


class Mocha(Tool):
    """Reads Mocha. The failures' reports follow its summary, and each title spreads over several lines."""

    program = r"\b_?mocha\b"
    stop_option = r"\b_?mocha\b[^&|;]* (?:-b|--bail)\b| -- [^&|;]*--bail\b"

    def __init__(self) -> None:
        super().__init__()
        self._failures_left = 0
        self._title: list[str] = []
        self._after_title = False  # In a failure's message, up to its first empty line.

    @on(r"  (\d+) passing \(\d+(?:ms|s|m|h)\)$")
    def _passing(self, match: Match) -> None:
        if not self._after_title:
            self.add_tests(int(match[1]), 0, 0)

    @on(r"  (\d+) pending$")
    def _pending(self, match: Match) -> None:
        self.skipped += int(match[1]) if self.summaries else 0

    @on(r"  (\d+) failing$")
    def _failing(self, match: Match) -> None:
        if self.summaries:
            self._failures_left = int(match[1])
            self.failed += self._failures_left

    @on(r"  \d+\) (.+)")
    def _failure(self, match: Match) -> None:
        if self._failures_left:
            self._failures_left -= 1
            self._title, self._after_title, self.wants_every_line = [], False, True
            self.other_line(match[1])

    def other_line(self, line: str) -> None:
        if not line.strip():
            self._after_title = self.wants_every_line = False
        elif not self._after_title and len(self._title) < _DEEPEST_TITLE:
            self._title.append(line.strip())
            if line.endswith(":"):
                self.add_failing(" ".join(self._title).removesuffix(":"))
                self._after_title = True

    @on(r" Exception during run: ")
    def _load_error(self, match: Match) -> None:
        self.aborted = True


class NodeTest(Tool):
    """Reads the spec and TAP reporters of node:test. A file that does not load is one failed test, named after it."""

    program = r"\b(?:node|tsx)\b[^&|;]* --test\b"

    def __init__(self) -> None:
        super().__init__()
        self._found: dict[str, int] = {}
        self._listing_failures = False
        self._not_ok: str | None = None

    @on(r"[ℹ#] (pass|fail|cancelled|skipped|todo) (\d+)$")
    def _figure(self, match: Match) -> None:
        self._found[match[1]] = int(match[2])

    @on(r"[ℹ#] duration_ms \d")
    def _end(self, match: Match) -> None:
        found, self._found = self._found, {}
        if "pass" in found:
            self.add_tests(found["pass"], sum_of(found, "fail", "cancelled"), sum_of(found, "skipped", "todo"))
        self._listing_failures = False

    @on(r"✖ failing tests:$")
    def _failures(self, match: Match) -> None:
        self._listing_failures = True

    @on(r"✖ (.+) \([\d.]+ms\)$")
    def _spec_failure(self, match: Match) -> None:
        if self._listing_failures:
            self._note_failure(match[1])

    @on(r" *not ok \d+ - (.+)")
    def _tap_failure(self, match: Match) -> None:
        self._not_ok = None if " # TODO" in match[1] else match[1].replace("\\#", "#")

    @on(r"  +failureType: '(\w+)'$")
    def _tap_failure_type(self, match: Match) -> None:
        if self._not_ok and match[1] != "subtestsFailed":
            self._note_failure(self._not_ok)
        self._not_ok = None

    def _note_failure(self, name: str) -> None:
        self.broken += bool(_SCRIPT_FILE.fullmatch(name))
        self.add_failing(name)
