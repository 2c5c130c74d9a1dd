"""What a runner does in its worktree before the first turn: run `--setup`, and note what the work starts from."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loopmode.attempt.setup import run_setup
from loopmode.core.errors import Stopped, UsageError
from loopmode.core.state import last_tree
from loopmode.core.text import plain, some
from loopmode.files.checkout import entry_on_disk
from loopmode.files.commits import stored_beginning
from loopmode.files.git import GitError
from loopmode.files.snapshots import Lost
from loopmode.runner.run import Run


def set_up(run: Run) -> None:
    """Make a worktree ready for work. One that had to be made again gets the run's files back."""
    worktree, setup = run.worktree, run.settings.setup
    if worktree is None:
        if setup:
            run.notice("--setup runs in a copy of the project, and this run works in the project itself.")
        return
    run.sandbox.require_isolation()
    try:
        if worktree.fresh_mark.exists():
            with suppress(GitError):  # Or each `git status` in the copy would read every file.
                run.git.output(worktree.top, "update-index", "-q", "--refresh")
            _commit_on(run, worktree.branch)
            _bring_back_work(run, worktree.fresh_mark)
        if setup and not (worktree.setup_mark.exists() and worktree.setup_mark.read_text() == setup):
            run.notice("Running --setup in the worktree.")
            run_setup(run.site, setup, run.settings.tool_timeout)
            worktree.setup_mark.write_text(setup)
    except Stopped as stopped:
        raise UsageError("stopped while the worktree was being set up. `loop resume` does that again.") from stopped


def _commit_on(run: Run, branch: str) -> None:
    """A run that began in the checkout, as with `prepare`, commits on the worktree's branch from now on."""
    if (beginning := stored_beginning(run.layout.site)).path.exists():
        beginning.write(replace(beginning.read(), branch=branch))


def _bring_back_work(run: Run, fresh_mark: Path) -> None:
    if run.layout.origin.exists():
        if tree := last_tree(run.state):
            run.site.workspace.restore(run.site.snapshot(), tree)
            run.notice("The worktree was gone. It was made again, with the files as the run last left them.")
        fresh_mark.unlink()


def compare_with_checkout(run: Run, paths: Iterable[str]) -> None:
    """Record a new worktree's files as the origin of its work. Later, tell of edits to these paths in the checkout."""
    if run.worktree is None:
        return
    if run.worktree.fresh_mark.exists():
        run.layout.origin.write_text(run.site.snapshot())
        run.worktree.fresh_mark.unlink()
    elif edited := _edited_in_checkout(run, paths):
        advice = f"Make it in {run.site.folder}, and then run `loop reload`."
        run.notice(plain(f"Your edit to {some(edited)} in the checkout does not reach this run. {advice}"))


def _edited_in_checkout(run: Run, paths: Iterable[str]) -> list[str]:
    with suppress(OSError, Lost):
        origin, snapshots = run.layout.origin.read_text(), run.site.workspace.snapshots
        known = {path: (snapshots.entry(origin, path), entry_on_disk(run.site.folder, path)) for path in paths}
        return sorted(path for path in known if entry_on_disk(run.layout.project, path) not in known[path])
    return []
