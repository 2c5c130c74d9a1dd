"""Readers for the programs that run a script in each package of a repository, and the prefixes that they add."""

from loopmode.check.counts.tool import Match, Tool, on

PREFIX = "|".join(
    (
        r"[\w@./-]++ [\w:-]+: ",  # pnpm: "packages/web test: "
        r"[\w@./-]++:[a-z][\w:-]*: ",  # Turborepo: "@shelf/web:test: "
        r"@[\w.-]++/[\w.-]++: ",  # Lerna: "@shelf/web: "
        r"\w[\w.-]*[-_]\d++ ++\| ",  # Docker Compose: "web-1  | "
        r"\[(?:\d{1,2}|[a-z][\w:-]*+)\] ",  # concurrently: "[0] "
    )
)


class Workspaces(Tool):
    """Notices that pnpm or Turborepo gave up at a package that failed."""

    program = r"\b(?:pnpm|turbo)\b"
    kind = "other"

    def __init__(self) -> None:
        super().__init__()
        self._turbo_failed = False

    @on(r"\W?ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL")
    def _pnpm_stopped(self, match: Match) -> None:
        self.stopped_early = True

    @on(r" *Tasks: +(\d+) successful, (\d+) total$")
    def _turbo_summary(self, match: Match) -> None:
        self._turbo_failed |= match[1] != match[2]

    def finish(self, command: str) -> None:
        self.stopped_early |= self._turbo_failed and "--continue" not in command
