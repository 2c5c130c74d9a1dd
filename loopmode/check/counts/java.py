"""The reader for Maven's Surefire and Failsafe."""

import re

from loopmode.check.counts.tool import Match, Tool, on

_LEVEL = r"(?:\[(?:INFO|WARNING|WARN|ERROR)\] )?"
_FIGURES = r"Tests run: (\d+), Failures: (\d+), Errors: (\d+), Skipped: (\d+)"


class Maven(Tool):
    """Reads Maven, adding up its modules' totals. The line that each class gets ends with a time, and is left out."""

    program = r"\bmvn[wd]?\b"
    stop_option = r"skipAfterFailureCount=[1-9]"

    def __init__(self) -> None:
        super().__init__()
        self._listed_modules = False
        self._gave_up = False

    @on(r"\[INFO\] Running [\w.$]+$")
    def _class_begins(self, match: Match) -> None:
        self.quoting = True

    @on(_LEVEL + _FIGURES + ", Time elapsed")
    def _class_ends(self, match: Match) -> None:
        self.quoting = False

    @on(_LEVEL + _FIGURES + r"(?:, Flakes: \d+)?$")
    def _summary(self, match: Match) -> None:
        if not self.quoting:
            ran, failures, errors, skipped = map(int, match.groups())
            self.add_tests(max(0, ran - failures - errors - skipped), failures + errors, skipped)

    @on(r"\[ERROR\] (\S+) +(?:-- )?Time elapsed: [\d.,]+ s(?:ec)? +<<< (?:FAILURE|ERROR)!")
    def _failure(self, match: Match) -> None:
        if old := re.fullmatch(r"(\w+)[^(]*\(([\w.$]+)\)", match[1]):
            self.add_failing(f"{old[2]}#{old[1]}")
        else:
            self.add_failing("#".join(re.split(r"[(\[]", match[1])[0].rsplit(".", 1)))

    @on(r"\[INFO\] Reactor Summary")
    def _modules(self, match: Match) -> None:
        self._listed_modules = True

    @on(r"\[INFO\] .* SKIPPED$")
    def _module_skipped(self, match: Match) -> None:
        self.stopped_early |= self._listed_modules

    @on(r"\[ERROR\] After correcting the problems, you can resume")
    def _resume_advice(self, match: Match) -> None:
        self._gave_up = True

    @on(r"\[ERROR\] (?:COMPILATION ERROR|Failed to execute goal \S+:(?:compile|testCompile) |Crashed tests:)")
    def _abort(self, match: Match) -> None:
        self.aborted = True

    def finish(self, command: str) -> None:
        self.aborted |= self.quoting
        self.stopped_early |= self._gave_up and not self._listed_modules  # With -q it does not list the modules.
