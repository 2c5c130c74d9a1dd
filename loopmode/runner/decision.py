"""The second half of an iteration: check, decide, keep or revert, and record.

All that it starts from is in the log, so it can be repeated after a stop or a crash at any point.
"""

import random
import time
from dataclasses import replace

from loopmode.attempt.attempt import judge
from loopmode.attempt.job import Job, Result
from loopmode.check.unseen import changed_unseen
from loopmode.core import policy
from loopmode.core.backoff import FAILURES_TO_NOTIFY, respond
from loopmode.core.errors import Stopped
from loopmode.core.measuring import Measurement
from loopmode.core.records import Dropped, Failure, Iteration, TurnEnd, TurnStart
from loopmode.core.state import State
from loopmode.runner import baseline, commit, evidence, keep_best, tasks
from loopmode.runner.poll import poll_queue
from loopmode.runner.repeat_check import Readings, end_swap, tell_of_noise
from loopmode.runner.run import Run
from loopmode.specs import specs


def conclude_turn(run: Run, current: str | None = None) -> str | None:
    """Count, fail or drop the open turn. Takes and returns a snapshot of the files as they are, if one is at hand."""
    before = run.state
    turn, end = before.turn, before.turn_end
    if turn is None or end is None:
        return current
    run.delivery.settle(end)
    is_iteration = end.ran_its_course or end.after != turn.before
    if not is_iteration:  # It may still have edited a plan that no snapshot holds.
        tasks.after_kept_turn(run, turn, end, current)
    if is_iteration and before.iteration < turn.iteration:
        if run.requests.stopping:
            raise Stopped
        current = _count_iteration(run, turn, end, current)
    if end.failure and not run.state.check_downs:  # While the check is down, the turn stays open.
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
    elif failed.kind == "transient" and run.state.error_streak == FAILURES_TO_NOTIFY:
        run.notice(f"{FAILURES_TO_NOTIFY} turns in a row have failed, and it keeps trying: {failed.message}", "fatal")


def _count_iteration(run: Run, turn: TurnStart, end: TurnEnd, current: str | None) -> str:
    """Judge a turn and log its iteration, or log a wait if the check is down. Returns the files' snapshot."""
    settings, began = run.settings, time.time()
    end_swap(run)
    if run.state.check_downs:  # Nothing has run during the wait, so any edit is the operator's.
        run.site.checker.protection.refresh(settings)
        run.safeguards.take_operators_changes()
    agent = run.roles.for_turn(turn.role, fallback=turn.fallback)
    job = Job(start=turn, agent=agent, settings=settings, verify=specs.verify_commands(run.layout))
    result = judge(job, run.site, end, current)
    baseline.transcribe_check(run, turn.iteration, result.run)
    if baseline.scale_of(run) != run.state.scale:  # This result is the new check's own baseline.
        result = replace(result, run=replace(result.run, tree=baseline.start_scale(run, result.run)))

    undo = [] if evidence.undoes_doubtful_work(run, turn, end) else keep_best.changes_to_swap(run, turn, result)
    readings = Readings(run, turn.iteration, result.run.tree, undo)
    measurement = Measurement(run.state, settings, result.run.check, readings.candidate)
    measured = measurement.of_change(readings.incumbent if undo else None, evidence.circumstances(run, turn, result))
    if measured.is_down and run.state.check_downs < policy.WAITS_FOR_THE_CHECK:
        run.log.append(policy.wait_for_check(run.state, turn, measured.check, settings))
        return readings.tree

    findings = evidence.gather(run, turn, result, measured)
    is_gone = findings.is_undone or policy.is_reverted(run.state, findings.evidence, settings)
    _apply_spec_changes(run, turn, result, reverted=is_gone)
    poll_queue(run)
    if settings.check:  # It runs the project's code, and what that destroys must be back before a revert or a commit.
        run.safeguards.repair_folder()
    found = replace(findings.evidence, asked=evidence.requirements(run))
    iteration = _decide(run, turn, end, found, measurement, check_began=began)
    iteration = replace(
        iteration,
        checked=result.run.checked,
        tree=readings.tree,
        fingerprint=findings.fingerprint,
        check_writes=findings.check_writes,
        rewritten=findings.rewritten,
        needs_recheck=findings.needs_recheck,
    )
    iteration = evidence.with_changes(run, _keep_or_revert(run, turn, end, iteration), findings)
    if iteration.reverted and tasks.after_revert(run):
        iteration = replace(iteration, tree=run.site.snapshot())
    run.log.append(iteration)
    tasks.log_task_list(run)
    return iteration.tree


def _apply_spec_changes(run: Run, turn: TurnStart, result: Result, *, reverted: bool) -> None:
    """Take what a kept turn showed about specs. Of a reverted one, undo what its own commands did to them."""
    if reverted:
        specs.undo_turn(run.layout, turn.iteration)
    else:
        specs.close_claimed(run.layout, result.end.claims)
        specs.record_verified(run.layout, result.verified)
        tasks.after_kept_turn(run, turn, result.end, result.run.checked)


def _decide(
    run: Run, turn: TurnStart, end: TurnEnd, found: policy.Evidence, measurement: Measurement, *, check_began: float
) -> Iteration:
    """Have the policy decide. If that completes the run, look closer and have it decide again."""
    state, settings = run.state, run.settings
    iteration = policy.decide(state, turn, end, found, settings)
    if iteration.done and turn.role != "verify" and settings.review == "auto":
        unseen = changed_unseen(run.site.workspace, state.baseline_time, check_began)
        found = replace(found, doubtful=(*found.doubtful, *unseen))
        iteration = policy.decide(state, turn, end, found, settings)
    if iteration.done:
        found = replace(found, measured=measurement.confirm_goal(found.measured))
        iteration = policy.decide(state, turn, end, found, settings)
    tell_of_noise(run, found.measured)
    return iteration


def _keep_or_revert(run: Run, turn: TurnStart, end: TurnEnd, iteration: Iteration) -> Iteration:
    if end.cut == "crash":
        if run.settings.keep_best and iteration.regression:
            run.notice("Not reverted, since your own edits after the crash may be in it. See `loop restore best`.")
        return iteration
    commit.note_authors(run, iteration)
    if iteration.reverted:
        return keep_best.revert_iteration(run, turn, iteration)
    return (
        commit.commit_iteration(run, iteration)
        if run.settings.commit and iteration.outcome == "progress"
        else iteration
    )


def _escalate(run: Run, before: State, after: State) -> None:
    """Do what the step from one state to the next calls for: a checkpoint, or a word to the operator."""
    if why := policy.compaction_due(before, after):
        run.checkpoints.compact(run.settings, why)
    if before.stuck_streak < after.stuck_streak == policy.HOPELESS_AT:
        message = f"Stuck {after.stuck_streak} times with no progress. The waits grow; `loop steer` may help."
        run.notice(message, "stuck")
    if before.check_errors < after.check_errors == policy.CHECK_ERRORS_TO_NOTIFY:
        run.notice(f"The check could not run {after.check_errors} times in a row.", "check")
    if before.check_downs < after.check_downs == policy.CHECK_ERRORS_TO_NOTIFY:
        run.notice("The check is down, whatever the files. The last turn is judged when it is back.", "check")
    if before.blocked_streak < after.blocked_streak == policy.BLOCKED_TO_NOTIFY:
        run.notice(
            f"The agent is blocked, and needs a person: {after.leftovers.blocked or 'it gave no reason'}", "blocked"
        )
