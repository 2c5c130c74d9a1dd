"""Finds the commit on which a run began."""

from dataclasses import replace

from loopmode.core.records import Iteration, Start, TurnStart
from loopmode.files.commits import Beginning, stored_beginning
from loopmode.files.git import Repository, line, user_git
from loopmode.store import log
from loopmode.store.layout import Layout


def beginning_of(layout: Layout, repository: Repository, branch: str) -> Beginning:
    """As recorded. For a run that began in format 1, its log and the dates of the commits on `branch` must tell."""
    document = stored_beginning(layout.site)
    if not document.path.exists():
        return Beginning(branch, _first_head(layout, repository, branch), tuple(repository.ignored()))
    first_start = next((row for row in log.lines(layout.log) if b'"event":"start"' in row[:80]), b"")
    if first_start.startswith(b'{"v":1,'):  # Its record was made when it was resumed.
        return replace(document.read(), head=_first_head(layout, repository, branch))
    return document.read()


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
