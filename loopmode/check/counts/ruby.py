"""The reader for RSpec."""

from loopmode.check.counts.tool import Match, Tool, on


class RSpec(Tool):
    """Reads RSpec. Its summary counts only after its `Finished in` line."""

    program = r"\brspec\b"
    stop_option = r"\brspec\b[^&|;]* (?:--fail-fast|--next-failure|-n)\b"

    def __init__(self) -> None:
        super().__init__()
        self._finished = False

    @on(r"Finished in \d.* \(files took ")
    def _time(self, match: Match) -> None:
        self._finished = True

    @on(r"(\d+) examples?, (\d+) failures?(?:, (\d+) pending)?(?:, (\d+) errors? occurred outside of examples)?$")
    def _summary(self, match: Match) -> None:
        if not self._finished:
            return
        examples, failures, pending, errors = (int(number or 0) for number in match.groups())
        self.add_tests(max(0, examples - failures - pending), failures + errors, pending)
        self.aborted |= errors > 0 and not examples
        self._finished = False

    @on(r"rspec '?(\.?/[^\s']+)'? # ")
    def _failure(self, match: Match) -> None:
        self.add_failing(match[1])
