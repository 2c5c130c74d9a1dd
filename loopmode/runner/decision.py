"""The second half of an iteration: check, decide, keep or revert, and record.

All that it starts from is in the log, so it can be repeated after a stop or a crash at any point.
"""

import os
import random
import time
from collections.abc import Sequence
from dataclasses import replace

from loopmode.attempt.attempt import judge
from loopmode.attempt.job import Job, Result
from loopmode.check.edited_tests import edited_tests, may_concern_tests
from loopmode.core import policy
from loopmode.core.backoff import respond
from loopmode.core.errors import Stopped
from loopmode.core.paths import Change
from loopmode.core.records import Dropped, Failure, Iteration, Recheck, TurnEnd, TurnStart
from loopmode.core.state import State
from loopmode.core.text import one_line, tail
from loopmode.files import fingerprint
from loopmode.runner import baseline, keep_best
from loopmode.runner.poll import poll_queue
from loopmode.runner.run import Run
from loopmode.specs import feedback, specs

REFUSAL_CHARACTERS = 2000


def conclude_turn(run: Run, current: str | None = None) -> str | None:
    """Count, fail or drop the open turn. Takes and returns a snapshot of the files as they are, if one is at hand."""
    before = run.state
    turn, end = before.turn, before.turn_end
    if turn is None or end is None:
        return current
    run.delivery.settle(end)
    is_iteration = end.ran_its_course or end.after != turn.before
    if is_iteration and before.iteration < turn.iteration:
        if run.requests.stopping:
            raise Stopped
        current = _count_iteration(run, turn, end, current).tree
    if end.failure:
        log_failure(run, end.failure, turn.iteration)
    elif not is_iteration:
        run.log.append(Dropped(iteration=turn.iteration))
    _escalate(run, before, run.state)
    return current


def log_failure(run: Run, failure: Failure, iteration: int) -> None:
    state = run.state
    failed = respond(state, failure, run.settings, iteration=iteration, now=time.time(), jitter=random.random())
    run.log.append(failed)
    if failed.kind == "fatal" and state.worked and not (state.failure and state.failure.kind == "fatal"):
        run.notice(f"This needs a person, and will be retried meanwhile: {failed.message} {failed.fix}", alert="fatal")


def _count_iteration(run: Run, turn: TurnStart, end: TurnEnd, current: str | None) -> Iteration:
    settings = run.settings
    agent = run.roles.for_turn(turn.role, fallback=turn.fallback)
    job = Job(start=turn, agent=agent, settings=settings, verify=specs.verify_commands(run.layout))
    result = judge(job, run.site, end, current)
    baseline.transcribe_check(run, turn.iteration, result.run)
    poll_queue(run)
    specs.close_claimed(run.layout, end.claims)
    specs.record_verified(run.layout, result.verified)
    if (scale := baseline.scale_of(settings)) != run.state.scale:  # This result is the new check's own baseline.
        run.log.append(Recheck(**vars(result.run.check), tree=result.run.tree, scale=scale))
    iteration = _decide(run, turn, result)
    if end.cut != "crash":
        _note_authors(run, iteration)
    if iteration.reverted:
        iteration = keep_best.revert_iteration(run, turn, iteration)
    elif settings.commit and iteration.outcome == "progress" and end.cut != "crash":
        iteration = _commit(run, iteration)
    run.log.append(iteration)
    if settings.keep_best and iteration.regression and end.cut == "crash":
        run.notice("Not reverted, since your own edits after the crash may be in it. See `loop restore best`.")
    return iteration


def _decide(run: Run, turn: TurnStart, result: Result) -> Iteration:
    """Gather the evidence, and have the policy decide."""
    state, settings, changes = run.state, run.settings, run.site.workspace.changes
    end, checked, tree = result.end, result.run.checked, result.run.tree
    by_turn, by_check = changes(turn.before, end.after), changes(checked, tree)
    writes = fingerprint.check_writes(by_check, by_turn, state.check_writes)
    overruled = [change.path for change in changes(end.after, checked)]  # Put back, or the user's since.
    work = fingerprint.work(by_turn, {*writes, *overruled})
    reached = fingerprint.advance(state.fingerprint, work)
    first_seen = fingerprint.first_seen(run.layout.fingerprints, reached, turn.iteration) if work else None
    found = policy.Evidence(
        check=result.run.check,
        files=tuple(change.path for change in by_turn),
        new_state=first_seen == turn.iteration,
        returned_to=None if first_seen == turn.iteration else first_seen,
        # After a crash, the agent's edits cannot be told from those that the user has made since.
        revertible=bool(fingerprint.work(by_turn, overruled)) and end.cut != "crash",
        edited_tests=_edited_tests(run, turn, by_turn, tree, writes),
        open_musts=settings.has_end and bool(specs.open_musts(run.layout)),
        open_feedback=settings.has_end and bool(feedback.open_items(run.layout)),
        queued_rows=run.delivery.has_messages(),
    )
    rewritten = end.cut != "crash" and not {change.path for change in by_check}.isdisjoint(found.files)
    decided = policy.decide(state, turn, end, found, settings)
    return replace(decided, checked=checked, tree=tree, fingerprint=reached, check_writes=writes, rewritten=rewritten)


def _edited_tests(
    run: Run, turn: TurnStart, by_turn: list[Change], tree: str, writes: Sequence[str]
) -> tuple[str, ...]:
    """The tests that were edited since the baseline. That diff grows with the run, so it is read only when needed."""
    state, folder, snapshots = run.state, run.site.folder, run.site.workspace.snapshots
    goal_file = os.path.relpath(folder / run.settings.file, folder)
    since_last = snapshots.changes(state.judged_tree, turn.before) + by_turn
    is_due = state.edited_tests or any(may_concern_tests(change.path, goal_file) for change in since_last)
    if state.baseline is None or not is_due:
        return state.doubtful
    checks_alone = set(writes) - {change.path for change in by_turn} - set(state.edited_tests)
    edited = edited_tests(snapshots.changes(state.baseline.tree, tree), goal_file, snapshots.read_text)
    return tuple(sorted({*edited, *state.doubtful} - checks_alone))


def _note_authors(run: Run, iteration: Iteration) -> None:
    """Record whose changes are whose, so that --commit takes only the agent's."""
    if run.commits:
        run.commits.catch_up(is_committing=run.settings.commit)
        run.commits.note_between_turns(iteration.after, iteration.checked)
        if run.settings.commit:
            run.commits.note_turn(iteration.before, iteration.after, checked=iteration.checked, tree=iteration.tree)


def _commit(run: Run, iteration: Iteration) -> Iteration:
    if run.commits is None:
        return replace(iteration, commit_refused="the folder is in no git repository")
    subject = one_line(iteration.summary, 70) or "Work on the goal"
    committed = run.commits.commit(f"{subject}\n\nloop iteration {iteration.iteration}")
    refused = committed.refused and tail(run.mask(committed.refused), REFUSAL_CHARACTERS)
    if refused:
        run.notice(f"The commit was refused, and the work is kept: {one_line(refused[-300:], 300)}")
    return replace(iteration, commit=committed.id, commit_refused=refused, tree=run.site.snapshot())


def _escalate(run: Run, before: State, after: State) -> None:
    """Do what the step from one state to the next calls for: a checkpoint, or a word to the operator."""
    if why := policy.compaction_due(before, after):
        run.checkpoints.compact(run.settings, why)
    if before.stuck_streak < after.stuck_streak == policy.HOPELESS_AT:
        message = f"Stuck {after.stuck_streak} times with no progress. The waits grow; `loop steer` may help."
        run.notice(message, "stuck")
    if before.check_errors < after.check_errors == policy.CHECK_ERRORS_TO_NOTIFY:
        run.notice(f"The check could not run {after.check_errors} times in a row.", "check")
