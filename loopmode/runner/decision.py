"""Settling a turn that has ended: check, decide, keep or revert, and record.

All that it starts from is in the log, so it can be repeated after a stop or a crash at any point.
"""

import os
import random
import time
from collections.abc import Sequence
from dataclasses import replace

from loopmode.check.edited_tests import may_concern_tests
from loopmode.core import policy
from loopmode.core.backoff import respond
from loopmode.core.paths import Change
from loopmode.core.records import Compaction, Dropped, Failure, Iteration, Recheck, TurnEnd, TurnStart
from loopmode.core.state import State
from loopmode.core.text import one_line, some
from loopmode.files import fingerprint
from loopmode.runner import baseline
from loopmode.runner.run import Run
from loopmode.specs import feedback, specs
from loopmode.steering.delivery import settle_rows


def settle(run: Run) -> None:
    before = run.state
    turn, end = before.turn, before.turn_end
    if turn is None or end is None:
        return
    settle_rows(run, end)
    counts = end.ran_its_course or end.after != turn.before
    if counts and before.iteration < turn.iteration:
        if run.control.stopping:
            raise baseline.Stopped
        _count(run, turn, end)
    if end.failure:
        fail(run, end.failure, turn.iteration)
    elif not counts:
        run.log(Dropped(iteration=turn.iteration))
    _escalate(run, before, run.state)


def fail(run: Run, failure: Failure, iteration: int) -> None:
    state = run.state
    failed = respond(state, failure, run.settings, iteration=iteration, now=time.time(), jitter=random.random())
    run.log(failed)
    if failed.kind == "fatal" and state.worked and not (state.failure and state.failure.kind == "fatal"):
        run.notice(f"This needs a person, and will be retried meanwhile: {failed.message} {failed.fix}", alert="fatal")


def compact(run: Run, why: str, focus: str = "") -> None:
    run.log(Compaction(why=why))
    run.checkpoint_started = run.state.iteration
    run.checkpointer.start(run.state, focus)


def _count(run: Run, turn: TurnStart, end: TurnEnd) -> None:
    workspace, settings = run.workspace, run.settings  # A reload during the check takes effect after it.
    checked = run.snapshot(or_the_last=True)
    check = baseline.check_and_record(run, turn.iteration)
    baseline.judge_specs(run, turn.iteration)
    tree = run.snapshot(or_the_last=True)
    if (scale := baseline.scale_of(settings)) != run.state.scale:  # This result is the new check's own baseline.
        run.log(Recheck(**vars(check), tree=tree, scale=scale))

    state = run.state
    by_turn = workspace.changes(turn.before, end.after)
    writes = fingerprint.check_writes(workspace.changes(checked, tree), by_turn, state.check_writes)
    overruled = [change.path for change in workspace.changes(end.after, checked)]  # Put back, or the user's since.
    work = fingerprint.work(by_turn, {*writes, *overruled})
    reached = fingerprint.advance(state.fingerprint, work)
    first_seen = workspace.first_seen(reached, turn.iteration) if work else None
    found = policy.Evidence(
        check=check,
        files=tuple(change.path for change in by_turn),
        new_state=first_seen == turn.iteration,
        returned_to=None if first_seen == turn.iteration else first_seen,
        # After a crash, the agent's edits cannot be told from those that the user has made since.
        revertible=bool(fingerprint.work(by_turn, overruled)) and end.cut != "crash",
        edited_tests=_edited_tests(run, turn, by_turn, tree, writes),
        open_musts=run.settings.has_end and bool(specs.open_musts(run.layout)),
        open_feedback=run.settings.has_end and bool(feedback.open_items(run.layout)),
        queued_rows=not run.queue.paused and any(not row.command for row in run.queue.pending()),
    )
    decided = policy.decide(state, turn, end, found, settings)
    iteration = replace(decided, checked=checked, tree=tree, fingerprint=reached, check_writes=writes)
    if end.cut != "crash":
        workspace.note_iteration(turn.before, end.after, checked=checked, tree=tree)
    if iteration.reverted:
        iteration = _revert(run, turn, iteration, checked)
    elif run.settings.commit and iteration.outcome == "progress" and end.cut != "crash":
        iteration = _commit(run, iteration)
    run.log(iteration)
    if run.settings.keep_best and iteration.regression and end.cut == "crash":
        run.notice("Not reverted, since your own edits after the crash may be in it. See `loop restore best`.")


def _edited_tests(
    run: Run, turn: TurnStart, by_turn: list[Change], tree: str, writes: Sequence[str]
) -> tuple[str, ...]:
    """Since the baseline. That whole diff grows with the run, so it is read only when a test may have changed."""
    state, folder = run.state, run.environment.folder
    goal_file = os.path.relpath(folder / run.settings.file, folder)
    since_last = run.workspace.changes(state.judged_tree, turn.before) + by_turn
    is_due = state.edited_tests or any(may_concern_tests(change.path, goal_file) for change in since_last)
    if state.baseline is None or not is_due:
        return state.doubtful
    checks_alone = set(writes) - {change.path for change in by_turn} - set(state.edited_tests)
    edited = run.workspace.edited_tests(state.baseline.tree, tree, goal_file)
    return tuple(sorted({*edited, *state.doubtful} - checks_alone))


def _revert(run: Run, turn: TurnStart, iteration: Iteration, checked: str) -> Iteration:
    number = iteration.iteration
    paths = run.workspace.revert(turn.before, iteration.after, checked=checked, head_before=turn.head, iteration=number)
    run.notice(f"Reverted iteration {number}: {some(paths)}. To undo that: loop restore {number}")
    return replace(iteration, tree=run.snapshot(), edited_tests=run.state.edited_tests)


def _commit(run: Run, iteration: Iteration) -> Iteration:
    message = f"{one_line(iteration.summary, 70) or 'Work on the goal'}\n\nloop iteration {iteration.iteration}"
    committed = run.workspace.commit(message, lambda argv: baseline.run_with_hooks(run, argv))
    if committed.refused:
        run.notice(f"The commit was refused, and the work is kept: {one_line(committed.refused[-300:], 300)}")
    return replace(
        iteration, commit=committed.id, commit_refused=committed.refused, tree=run.snapshot(or_the_last=True)
    )


def _escalate(run: Run, before: State, after: State) -> None:
    if why := policy.compaction_due(before, after):
        compact(run, why)
    if before.stuck_streak < after.stuck_streak == policy.HOPELESS_AT:
        run.notice(
            f"Stuck {after.stuck_streak} times with no progress. The waits grow; `loop steer` may help.", "stuck"
        )
    if before.check_errors < after.check_errors == policy.CHECK_ERRORS_TO_NOTIFY:
        run.notice(f"The check could not run {after.check_errors} times in a row.", "check")
