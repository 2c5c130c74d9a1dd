"""Settling a turn that has ended: check, decide, keep or revert, and record.

All that it starts from is in the log, so it can be repeated after a stop or a crash at any point.
"""

import random
import time
from dataclasses import replace

from loopmode.core import policy, progress
from loopmode.core.backoff import respond
from loopmode.core.paths import Change, edited_tests
from loopmode.core.records import Compaction, Dropped, Failure, Iteration, TurnEnd, TurnStart
from loopmode.core.state import State
from loopmode.core.text import one_line, some
from loopmode.memory import feedback, specs
from loopmode.run import checks
from loopmode.run.context import Run
from loopmode.run.turns import put_back_protected
from loopmode.system import inbox


def settle(run: Run) -> None:
    before = run.state
    turn, end = before.turn, before.turn_end
    if turn is None or end is None:
        return
    settle_rows(run, end)
    counts = end.ran_its_course or end.after != turn.before
    if counts and before.iteration < turn.iteration:
        if run.control.stopping:
            raise checks.Stopped
        _count(run, turn, end)
    if end.failure:
        fail(run, end.failure, turn.iteration)
    elif not counts:
        run.log(Dropped(iteration=turn.iteration))
    _escalate(run, before, run.state)


def recover(run: Run) -> None:
    """After a crash, nobody can say who edited a protected file, so it goes back."""
    close_crashed_turn(run)
    if paths := put_back_protected(run):
        run.notice(f"Put back {some(paths)}, which is protected. `loop reload` makes your own edit count.")


def close_crashed_turn(run: Run) -> None:
    """Supply the end of a turn whose runner died, from the files as they are and the last that was seen of it."""
    turn = run.state.turn
    if turn is None or run.state.turn_end:
        return
    seen = inbox.last_activity(run.layout)
    seen = seen if seen.iteration == turn.iteration else inbox.Activity()
    after = run.snapshot()
    put_back = () if turn.role == "prepare" else put_back_protected(run)
    seconds = round(max(0, seen.time - seen.started_at), 3)
    run.log(
        TurnEnd(
            **vars(seen.spend), iteration=turn.iteration, after=after, seconds=seconds, cut="crash", put_back=put_back
        )
    )


def settle_rows(run: Run, end: TurnEnd | None) -> None:
    if any(row.status == "sent" for row in run.queue.rows):
        with run.editing_queue() as queue:
            queue.settle(delivered=bool(end and end.ran_its_course), heard=bool(end and end.cut == "steer"))


def fail(run: Run, failure: Failure, iteration: int) -> None:
    state = run.state
    failed = respond(state, failure, run.settings, iteration=iteration, now=time.time(), luck=random.random())
    run.log(failed)
    if failed.kind == "fatal" and state.worked and not (state.failure and state.failure.kind == "fatal"):
        run.notice(f"This needs a person, and will be retried meanwhile: {failed.message} {failed.fix}", alert="fatal")


def compact(run: Run, why: str, focus: str = "") -> None:
    run.log(Compaction(why=why))
    run.checkpoint_started = run.state.iteration
    run.checkpointer.start(run.state, focus)


def _count(run: Run, turn: TurnStart, end: TurnEnd) -> None:
    workspace = run.workspace
    checked = run.snapshot(or_the_last=True)
    check = checks.check_and_record(run, turn.iteration)
    checks.judge_specs(run, turn.iteration)
    tree = run.snapshot(or_the_last=True)

    state = run.state
    by_turn = workspace.changes(turn.before, end.after)
    writes = progress.check_writes(workspace.changes(checked, tree), by_turn, state.check_writes)
    overruled = [change.path for change in workspace.changes(end.after, checked)]  # Put back, or the user's since.
    work = progress.work(by_turn, {*writes, *overruled})
    fingerprint = progress.advance(state.fingerprint, work)
    first_seen = workspace.first_seen(fingerprint, turn.iteration) if work else None
    found = policy.Evidence(
        check=check,
        files=tuple(change.path for change in by_turn),
        new_state=first_seen == turn.iteration,
        returned_to=None if first_seen == turn.iteration else first_seen,
        # After a crash, the agent's edits cannot be told from those that the user has made since.
        revertible=bool(work) and end.cut != "crash",
        edited_tests=_edited_tests(run, by_turn, tree, writes),
        open_musts=run.settings.has_end and bool(specs.open_musts(run.layout)),
        open_feedback=run.settings.has_end and bool(feedback.open_items(run.layout)),
        queued_rows=bool(run.queue.pending()) and not run.queue.paused,
    )
    decided = policy.decide(state, turn, end, found, run.settings)
    iteration = replace(decided, tree=tree, fingerprint=fingerprint, check_writes=writes)
    if end.cut != "crash":
        workspace.note_iteration(turn.before, end.after, checked=checked, tree=tree)
    if iteration.reverted:
        iteration = _revert(run, turn, iteration, checked)
    elif run.settings.commit and iteration.outcome == "progress" and end.cut != "crash":
        iteration = _commit(run, iteration)
    run.log(iteration)
    if run.settings.keep_best and iteration.regression and end.cut == "crash":
        run.notice("Not reverted, since your own edits after the crash may be in it. See `loop restore best`.")


def _edited_tests(run: Run, by_turn: list[Change], tree: str, check_writes: tuple[str, ...]) -> tuple[str, ...]:
    """Since the baseline. That whole diff grows with the run, so it is read only after a turn that touched a test."""
    state, goal_file = run.state, run.settings.file
    as_edits = (replace(change, old=change.old or "") for change in by_turn)
    if state.baseline is None or not (state.edited_tests or edited_tests(as_edits, goal_file)):
        return ()
    edited = edited_tests(run.workspace.changes(state.baseline.tree, tree), goal_file)
    return tuple(path for path in edited if path not in check_writes)


def _revert(run: Run, turn: TurnStart, iteration: Iteration, checked: str) -> Iteration:
    number = iteration.iteration
    paths = run.workspace.revert(turn.before, iteration.after, checked=checked, head_before=turn.head, iteration=number)
    run.notice(f"Reverted iteration {number}: {some(paths)}. To undo that: loop restore {number}")
    return replace(iteration, tree=run.snapshot(), edited_tests=run.state.edited_tests)


def _commit(run: Run, iteration: Iteration) -> Iteration:
    message = f"{one_line(iteration.summary, 70) or 'Work on the goal'}\n\nloop iteration {iteration.iteration}"
    committed = run.workspace.commit(message, lambda argv: checks.run_with_hooks(run, argv))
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
