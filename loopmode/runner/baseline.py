"""The check outside an iteration: before the first turn, and when the files or the check changed between turns."""

import hashlib

from loopmode.check.checker import CheckRun
from loopmode.core import policy
from loopmode.core.durations import show_duration
from loopmode.core.errors import UsageError
from loopmode.core.records import Baseline, Recheck
from loopmode.core.settings import Settings
from loopmode.core.text import some
from loopmode.files import fingerprint
from loopmode.files.snapshots import ID_DIGITS
from loopmode.runner.run import Run


def scale_of(settings: Settings) -> str:
    return hashlib.sha256(repr((settings.check, settings.score_regex, settings.minimize)).encode()).hexdigest()[:12]


def take_baseline(run: Run) -> str:
    """Run the check before the first turn, and return the snapshot that it leaves."""
    settings = run.settings
    if run.commits:
        run.commits.note_uncommitted()
    result = run.site.checker.check(settings, 0)
    transcribe_check(run, 0, result)
    check = result.check
    if check.check == "error" and check.check_seconds >= settings.check_timeout:
        limit = show_duration(settings.check_timeout)
        raise UsageError(f"the check timed out after {limit}, before any turn. Raise --check-timeout, or speed it up.")
    writes = fingerprint.baseline_writes(run.site.workspace.changes(result.checked, result.tree))
    fingerprint.first_seen(run.layout.fingerprints, fingerprint.UNTOUCHED, 0)
    run.log.append(Baseline(**vars(check), tree=result.tree, scale=scale_of(settings), check_writes=writes))
    offer_undo(run, "The check", result.checked, result.tree)
    if check.check == "error":
        run.notice(f"Warning: the check cannot run ({check.check_detail}). Going on, in case the goal is to write it.")
    elif settings.target is not None and check.score is None:
        run.notice("Warning: the check printed no `SCORE: <number>` line, and --target needs one.")
    return result.tree


def recheck_if_changed(run: Run, tree: str) -> str:
    """Run the check again if it or the files changed since the last iteration, and return the files' snapshot.

    The coming turn then gets neither the credit nor the blame. `tree` is the files as they are.
    """
    state, settings = run.state, run.settings
    edited = tree != state.tree
    if run.commits:
        run.commits.catch_up(is_committing=settings.commit)
        if edited:
            run.commits.note_between_turns(state.tree, tree)
    if scale_of(settings) == state.scale and not (edited and settings.check):
        return tree
    result = run.site.checker.check(settings, state.iteration + 1, tree)
    transcribe_check(run, state.iteration + 1, result)
    new_best = policy.is_new_best(result.check, state, settings)
    run.log.append(Recheck(**vars(result.check), tree=result.tree, scale=scale_of(settings), new_best=new_best))
    return result.tree


def transcribe_check(run: Run, iteration: int, result: CheckRun) -> None:
    if result.check.check:
        run.transcripts.begin(iteration)
        run.transcripts.add("check", f"{result.check.check} ({result.check.check_detail})\n{result.output}")
        run.transcripts.flush()


def offer_undo(run: Run, who: str, before: str, after: str) -> None:
    """Say how to undo changes to existing files that came before the baseline, which `loop restore 0` does not."""
    if existing := [change.path for change in run.site.workspace.changes(before, after) if change.old]:
        run.notice(f"{who} changed your {some(existing)}. To undo that: loop restore {before[:ID_DIGITS]}")
