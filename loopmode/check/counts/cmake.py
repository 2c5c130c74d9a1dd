"""The reader for CTest."""

from loopmode.check.counts.tool import Match, Tool, on


class CTest(Tool):
    """Reads CTest. Its summary counts skipped tests among those that pass, and leaves out disabled ones."""

    program = r"\bctest\b"

    def __init__(self) -> None:
        super().__init__()
        self._reset()

    def _reset(self) -> None:
        self._ended = self._planned = self._skipped = self._disabled = self._not_built = 0
        self.quoting = False

    @on(r"Test project \S")
    def _banner(self, match: Match) -> None:
        self.quoting = True

    @on(r" *(\d+)/(\d+) Test +#\d+: (.+?) \.*\.(?:   |\*\*\*)([A-Z].*)")
    def _test_ends(self, match: Match) -> None:
        self._ended, self._planned = int(match[1]), int(match[2])
        result = match[4]
        if result.startswith("Skipped"):
            self._skipped += 1
        elif result.startswith("Not Run (Disabled)"):
            self._disabled += 1
        elif not result.startswith("Passed"):
            self._not_built += result.startswith("Not Run")
            self.add_failing(match[3])

    @on(r"\d+% tests passed(?:, (\d+) tests? failed)? out of (\d+)$")
    def _summary(self, match: Match) -> None:
        failed, total = int(match[1] or 0), int(match[2])
        if self._ended and total != self._ended - self._disabled:
            return  # A test printed it.
        self.add_tests(max(0, total - failed - self._skipped), failed, self._skipped + self._disabled)
        self.broken += self._not_built
        self.stopped_early |= self._ended < self._planned
        self._reset()

    @on(r"No tests were found!!!")
    def _no_tests(self, match: Match) -> None:
        self._reset()

    def finish(self, command: str) -> None:
        self.aborted |= self.quoting and self._ended > 0
