"""Finds the commit on which a run began."""

from loopmode.core.records import Iteration, Start, TurnStart
from loopmode.files.commits import Beginning, stored_beginning
from loopmode.files.git import Repository, line, user_git
from loopmode.store import log
from loopmode.store.layout import Layout


def beginning_of(layout: Layout, repository: Repository, branch: str) -> Beginning:
    """As recorded. A run of format 1 has no record, so its log and the dates of the commits on `branch` must tell."""
    document = stored_beginning(layout.site)
    if document.path.exists():
        return document.read()
    return Beginning(branch, _first_head(layout, repository, branch), tuple(repository.ignored()))


def _first_head(layout: Layout, repository: Repository, branch: str) -> str | None:
    began, tip = 0.0, branch
    for entry in log.entries(layout.log, "start", "turn", "iteration"):
        match entry.record:
            case Start():
                began = began or entry.time
            case TurnStart(iteration=1, head=str(head)):
                return head
            case Iteration(commit=str(commit)):
                tip = f"{commit}^"
                break
    newest_before = ("rev-list", "-1", "--first-parent", f"--min-age={int(began)}", tip, "--")
    return line(user_git(repository.top, *newest_before, ok=(0, 128))) or None
