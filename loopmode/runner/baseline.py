"""The check outside an iteration: before the first turn, and when the files or the check changed between turns."""

import hashlib
from dataclasses import replace

from loopmode.check.checker import CheckRun
from loopmode.core import ranking
from loopmode.core.durations import show_duration
from loopmode.core.errors import UsageError
from loopmode.core.measuring import Measured, Measurement, best_needs_remeasuring
from loopmode.core.records import Baseline, Check, Noise, Recheck
from loopmode.core.settings import Settings
from loopmode.core.text import some, tail
from loopmode.files import fingerprint
from loopmode.files.snapshots import ID_DIGITS
from loopmode.runner.repeat_check import Readings, tell_of_noise
from loopmode.runner.run import Run


def scale_of(run: Run) -> str:
    """Names all that a score depends on besides the work: the check's settings, and the protected files' contents."""
    settings, contents_id = run.settings, run.site.checker.protection.contents_id
    more = [part for part in (settings.metric, contents_id) if part]
    described = repr((settings.check, settings.score_regex, settings.minimize, *more))
    return hashlib.sha256(described.encode()).hexdigest()[:12]


def take_baseline(run: Run) -> str:
    """Run the check before the first turn, and return the snapshot that it leaves."""
    if run.commits:
        run.commits.note_uncommitted()
    with run.safeguards.around_check():
        first = run.site.checker.check(run.settings, 0)
    transcribe_check(run, 0, first)
    _require_usable(first.check, run.settings)
    readings = Readings(run, 0, first.tree)
    measured = Measurement(run.state, run.settings, first.check, readings.candidate).of_baseline()
    check, tree = measured.check, readings.tree
    writes = fingerprint.baseline_writes(run.site.workspace.changes(first.checked, tree))
    fingerprint.first_seen(run.layout.fingerprints, fingerprint.UNTOUCHED, 0)
    tell_of_noise(run, measured)
    run.log.append(Baseline(**vars(check), noise=measured.noise, tree=tree, scale=scale_of(run), check_writes=writes))
    offer_undo(run, "The check", first.checked, tree)
    if check.check == "error":
        run.notice(f"Warning: the check cannot run ({check.check_detail}). Going on, in case the goal is to write it.")
    elif run.settings.target is not None and check.score is None:
        run.notice("Warning: the check printed no `SCORE: <number>` line, and --target needs one.")
    return tree


def _require_usable(check: Check, settings: Settings) -> None:
    """Refuse a check with which the run could never do what it was asked to."""
    if check.check == "error" and check.check_seconds >= settings.check_timeout:
        limit = show_duration(settings.check_timeout)
        raise UsageError(f"the check timed out after {limit}, before any turn. Raise --check-timeout, or speed it up.")
    if check.check == "pass" and check.score is None and (settings.minimize or settings.target is not None):
        printed = f"It printed:\n{tail(check.check_output, 600)}" if check.check_output else "It printed nothing."
        problem = f" ({check.check_detail})" if check.check_detail else ""
        raise UsageError(
            f"{'--minimize' if settings.minimize else '--target'} needs a score, and the check passed with no score"
            f"{problem}. Have it print `SCORE: <number>`, or add --score-regex. {printed}"
        )


def recheck_if_changed(run: Run, tree: str) -> str:
    """Run the check again if it or the files changed since the last iteration, and return the files' snapshot.

    The coming turn then gets neither the credit nor the blame. `tree` is the files as they are.
    """
    state, settings = run.state, run.settings
    edited = tree != state.tree
    if run.commits:
        run.commits.catch_up(is_committing=settings.commit)
    if edited:  # By the operator, since nothing else has run: protected files too.
        run.site.checker.protection.refresh(settings)
        tree = run.site.snapshot()
        if run.commits:
            run.commits.note_between_turns(state.tree, tree)
    if scale_of(run) != state.scale:
        return start_scale(run, _check_between_turns(run, tree))
    is_changed = bool(settings.check) and (edited or state.check_is_stale)
    is_back_at_the_best = tree == state.best_tree and state.best.score is not None
    if is_changed and not is_back_at_the_best:
        return _measure_edit(run, _check_between_turns(run, tree))
    if is_changed or best_needs_remeasuring(state, settings):
        return _measure_best(run, _check_between_turns(run, tree))
    return tree


def start_scale(run: Run, first: CheckRun) -> str:
    """Take a result for the baseline of a check that has changed, and return the snapshot that is left."""
    readings = Readings(run, run.state.iteration + 1, first.tree)
    unmeasured = replace(run.state, noise=Noise(), best=Check())
    measured = Measurement(unmeasured, run.settings, first.check, readings.candidate).of_baseline()
    return _log_recheck(run, measured, readings.tree)


def _measure_edit(run: Run, first: CheckRun) -> str:
    state, readings = run.state, Readings(run, run.state.iteration + 1, first.tree)
    measured = Measurement(state, run.settings, first.check, readings.candidate).of_change()
    new_best = ranking.is_new_best(measured.check, measured.applied_to(state), run.settings)
    return _log_recheck(run, measured, readings.tree, new_best=new_best)


def _measure_best(run: Run, first: CheckRun) -> str:
    state, readings = run.state, Readings(run, run.state.iteration + 1, first.tree)
    measured = Measurement(state, run.settings, first.check, readings.candidate).of_best()
    new_best = not ranking.is_broken(measured.check, state)
    return _log_recheck(run, measured, readings.tree, new_best=new_best, remeasured=True)


def _check_between_turns(run: Run, tree: str) -> CheckRun:
    with run.safeguards.around_check():
        result = run.site.checker.check(run.settings, run.state.iteration + 1, tree)
    transcribe_check(run, run.state.iteration + 1, result)
    return result


def _log_recheck(run: Run, measured: Measured, tree: str, *, new_best: bool = False, remeasured: bool = False) -> str:
    tell_of_noise(run, measured)
    run.log.append(
        Recheck(
            **vars(measured.check),
            noise=measured.noise,
            tree=tree,
            scale=scale_of(run),
            new_best=new_best,
            remeasured=remeasured,
        )
    )
    return tree


def transcribe_check(run: Run, iteration: int, result: CheckRun) -> None:
    if result.check.check:
        run.transcripts.begin(iteration)
        run.transcripts.add("check", f"{result.check.check} ({result.check.check_detail})\n{result.output}")
        run.transcripts.flush()


def offer_undo(run: Run, who: str, before: str, after: str) -> None:
    """Say how to undo changes to existing files that came before the baseline, which `loop restore 0` does not."""
    if existing := [change.path for change in run.site.workspace.changes(before, after) if change.old]:
        run.notice(f"{who} changed your {some(existing)}. To undo that: loop restore {before[:ID_DIGITS]}")
