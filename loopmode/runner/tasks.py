"""Keeps a run's tasks, its goal file and its log in step, around each turn."""

import os
from contextlib import suppress
from dataclasses import replace

from loopmode.core.errors import UsageError
from loopmode.core.records import TaskList, TurnEnd, TurnStart
from loopmode.core.text import some
from loopmode.plan import tasks
from loopmode.plan.file import PlanFile, may_write_ticks, plan_of
from loopmode.plan.task_list import stored_tasks, summary, update
from loopmode.prompt.goal_file import as_plan
from loopmode.runner.run import Run
from loopmode.specs import specs


def before_turn(run: Run) -> bool:
    """Take the operator's edits to the plan and to its specs. Says whether that changed the file."""
    wrote = _update(run, "operator")
    log_task_list(run)
    return wrote


def tick_claimed(run: Run, start: TurnStart, end: TurnEnd) -> TurnEnd:
    """Tick what a turn says that it has done, as a part of that turn: so it is checked, kept or reverted with it."""
    if start.role == "prepare" or not (known := stored_tasks(run.layout)):
        return end
    end = replace(end, claims=tuple(tasks.addressed(claim, known, start.task_id) for claim in end.claims))
    claimed = {specs.split_claim(claim)[0] for claim in end.claims if claim.marker == "SPEC_MET"}
    with suppress(UsageError):
        if (plan := _plan(run)) and _may_write(run):
            pairs = tasks.pair(specs.Specs(known), plan.items)
            if plan.write_ticks(tasks.ticks_due(pairs, claimed)):
                return replace(end, after=run.site.snapshot())
    return end


def after_kept_turn(run: Run, turn: TurnStart, end: TurnEnd, later: str | None) -> None:
    """Take a turn's edits to the plan, and then the operator's up to the snapshot `later`, as after a stop."""
    listed = {task.id for task in stored_tasks(run.layout) if task.ticked is not None}
    with suppress(UsageError):
        plan = _plan(run)
        earlier = _before_the_operators_edit(run, end.after, later) if plan and listed else None
        update(run.layout, earlier or plan, "agent", turn=turn.iteration, may_write=False)
        if earlier:
            update(run.layout, plan, "operator", may_write=False)
    deleted = [task for task in stored_tasks(run.layout) if task.is_open and task.ticked is None and task.id in listed]
    if deleted:
        run.notice(
            f"Gone from {run.settings.file} in iteration {turn.iteration}, and still open: "
            f"{some([f'{task.id} {task.text}' for task in deleted])}. "
            f"If that was you: `loop spec set {deleted[0].id} met --evidence dropped`."
        )


def _before_the_operators_edit(run: Run, after: str, later: str | None) -> PlanFile | None:
    """The plan as a turn left it, if it has been edited since. A protected one was only put back."""
    folder, snapshots = run.site.folder, run.site.workspace.snapshots
    file = folder / run.settings.file
    path = os.path.relpath(file.resolve(), folder.resolve())
    is_edited = path in snapshots.changed_paths(after, later or run.site.snapshot())
    if not is_edited or path in run.site.checker.protection.paths():
        return None
    with suppress(UsageError):
        return plan_of(file, snapshots.read_text(snapshots.entry(after, path)), run.mask)
    return None


def after_revert(run: Run) -> bool:
    """Take back a reverted turn's ticks where the revert did not, as in an ignored file. Says whether it had to."""
    return _update(run, "reverted")


def task_list(run: Run) -> TaskList:
    try:
        return summary(run.layout, _plan(run), run.state.tasks)
    except UsageError as error:
        return replace(summary(run.layout, None, run.state.tasks), problem=str(error))


def log_task_list(run: Run) -> None:
    if (now := task_list(run)) != run.state.tasks:
        run.log.append(now)


def likely_after(run: Run, start: TurnStart) -> list[str]:
    """The texts of the tasks that the next turn may get: if this turn closes its own, and if it does not."""
    known, setbacks = stored_tasks(run.layout), run.state.task_setbacks
    if_closed = tasks.next_task(known, setbacks, taken=[start.task_id or ""])
    return [text for text in (if_closed and if_closed.text, start.task) if text] or [""]


def _update(run: Run, editor: tasks.Editor) -> bool:
    with suppress(UsageError):  # The task list reports it, and the tasks stay as they were.
        plan = _plan(run)
        return update(run.layout, plan, editor, may_write=plan is not None and _may_write(run))
    return False


def _plan(run: Run) -> PlanFile | None:
    return as_plan(run.layout, run.state.goal, run.site.folder / run.settings.file, run.mask)


def _may_write(run: Run) -> bool:
    return may_write_ticks(run.settings, run.site.folder, run.layout.project)
