"""Tells whether the user has committed a version of a file since the run began."""

from dataclasses import dataclass
from functools import cached_property

from loopmode.core.records import TurnStart
from loopmode.files.git import Repository, line, user_git
from loopmode.store import log
from loopmode.store.layout import Layout


@dataclass(frozen=True)
class UsersCommits:
    """A commit made during an iteration does not count: an agent's `git add -A` takes the user's drafts too."""

    layout: Layout
    repository: Repository
    since: str | None

    def hold(self, path: str, entry: str) -> bool:
        """`path` is from the work folder."""
        span = f"{self.since}..HEAD" if self.since else "HEAD"
        search = ("--literal-pathspecs", "log", "--no-show-signature", "--format=%H %ct", span, "--", path)
        rows = (row.split() for row in line(user_git(self.repository.folder, *search, ok=(0, 128))).splitlines())
        commits = [id for id, time in rows if not any(int(time) in seconds for seconds in self._iterations)]
        return any(self._blob(commit, path) == entry.split()[1] for commit in commits)

    def _blob(self, commit: str, path: str) -> str:
        return line(user_git(self.repository.folder, "rev-parse", "-q", "--verify", f"{commit}:./{path}", ok=(0, 1)))

    @cached_property
    def _iterations(self) -> list[range]:
        """The seconds in which the agent or the runner may have committed."""
        spans: list[range] = []
        for entry in log.entries(self.layout.log, "turn", "turn_end", "iteration"):
            began = int(entry.time) if isinstance(entry.record, TurnStart) or not spans else spans.pop().start
            spans.append(range(began, int(entry.time) + 1))
        return spans
