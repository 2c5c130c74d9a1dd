"""`--keep-best`: what it needs before a turn, and reverting an iteration that made things worse."""

from dataclasses import replace

from loopmode.attempt.job import Result
from loopmode.core.paths import Change
from loopmode.core.records import Iteration, TurnStart
from loopmode.core.text import some
from loopmode.files.revert import TurnFiles, changes_to_undo, mark_turn_start, revert
from loopmode.runner.run import Run


def before_turn(run: Run) -> str | None:
    """Note what a revert will need, and return the user's HEAD for the turn's record."""
    if not run.settings.keep_best:
        return None
    mark_turn_start(run.site.workspace)
    return run.site.workspace.head()


def changes_to_swap(run: Run, turn: TurnStart, result: Result) -> list[Change]:
    """What to undo in order to measure the files from before a turn. Nothing, unless the turn could be reverted."""
    if not run.settings.keep_best or result.end.cut == "crash":
        return []
    files = _turn_files(turn, after=result.end.after, checked=result.run.checked, present=result.run.tree)
    protected = run.site.checker.protection.paths()
    return changes_to_undo(run.site.workspace, files, protected=protected, notes=run.settings.notes)


def revert_iteration(run: Run, turn: TurnStart, iteration: Iteration) -> Iteration:
    """Undo an iteration's changes, and return its record with the files that are left."""
    # A turn's file that changes during the check is taken for the user's edit, and is spared. When that happens after
    # a second turn as well, it is a formatter in the check, and must not defeat the revert.
    is_formatted = iteration.rewritten and run.state.has_rewritten
    present = iteration.tree if is_formatted else iteration.after
    files = _turn_files(turn, after=iteration.after, checked=iteration.checked, present=present)
    protected = run.site.checker.protection.paths()
    paths = revert(run.site.workspace, run.commits, files, protected=protected, notes=run.settings.notes)
    run.notice(f"Reverted iteration {turn.iteration}: {some(paths)}. To undo that: loop restore {turn.iteration}")
    return replace(iteration, tree=run.site.snapshot())


def _turn_files(turn: TurnStart, *, after: str, checked: str, present: str) -> TurnFiles:
    return TurnFiles(
        iteration=turn.iteration, head=turn.head, before=turn.before, after=after, checked=checked, present=present
    )
