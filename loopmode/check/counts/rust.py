"""Readers for cargo test and cargo-nextest."""

from loopmode.check.counts.tool import Match, Tool, numbers, on, sum_of


class CargoTest(Tool):
    """Reads cargo test, adding up its binaries and doc-tests. By default a binary that fails is the last to run."""

    program = r"\bcargo (?:\+\S+ )?t(?:est)?\b"

    def __init__(self) -> None:
        super().__init__()
        self._running: int | None = None  # How many tests the binary that is being read announced.
        self._went_on = False

    @on(r"running (\d+) tests?$")
    def _binary_begins(self, match: Match) -> None:
        if self._running is None:
            self._running, self.quoting = int(match[1]), True

    @on(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. FAILED$|(\S++(?: - .+)?) --- FAILED$")
    def _failure(self, match: Match) -> None:
        self.add_failing(match[1] or match[2])

    @on(r"test result: (?:ok|FAILED)\. (\d+ passed; \d+ failed; \d+ ignored.*)")
    def _summary(self, match: Match) -> None:
        found = numbers(match[1])
        if self._running in (None, sum_of(found, "passed", "failed", "ignored", "measured")):
            self.add_tests(found["passed"], found["failed"], sum_of(found, "ignored", "filtered"))
            self._running, self.quoting = None, False

    @on(r"error: (?:\d+ targets? failed:|doctest failed, to rerun)")
    def _all_ran(self, match: Match) -> None:
        self._went_on = True

    @on(r"error: (?:could not compile `|failed to run custom build command)")
    def _build_error(self, match: Match) -> None:
        self.aborted |= self._running is None

    def finish(self, command: str) -> None:
        self.aborted |= self._running is not None
        self.stopped_early = self.failed > 0 and not self._went_on


class Nextest(Tool):
    """Reads cargo-nextest, which quotes the summary of each failing test's own process."""

    program = r"\bcargo[ -]nextest\b"

    @on(r"    Starting \d+ tests? across \d+ binar")
    def _banner(self, match: Match) -> None:
        self.quoting = True

    @on(r" +(?:FAIL|SIG[A-Z]+|TIMEOUT) \[ *[\d.]+s\] (?:\([ \d/]+\) )?\S+ (\S+)$")
    def _failure(self, match: Match) -> None:
        self.add_failing(match[1])

    @on(r"     Summary \[ *[\d.]+s\] (\d+)(/\d+)? tests? run: (.*)")
    def _summary(self, match: Match) -> None:
        found = numbers(match[3])
        passed = found.get("passed", 0)
        self.add_tests(passed, max(0, int(match[1]) - passed), found.get("skipped", 0))
        self.stopped_early |= bool(match[2])
        self.quoting = False

    def finish(self, command: str) -> None:
        self.aborted |= self.quoting
