"""Recovering from a runner that died or a step that failed, and logging the end of a run."""

from dataclasses import replace

from loopmode.attempt.attempt import PUT_BACK_NAMED
from loopmode.core import endings
from loopmode.core.records import Notice, Record, Stop, TurnEnd
from loopmode.core.text import count, some
from loopmode.runner.repair import repair
from loopmode.runner.repeat_check import end_swap
from loopmode.runner.run import Display, Run, open_run
from loopmode.store import config, inbox
from loopmode.store.layout import Layout


def recover(run: Run) -> list[Record]:
    """Put protected files back, since nobody can say who edited them, and return the records that the log lacks.

    The end of an open turn is supplied from the files as they are, and the last that was seen of it.
    """
    end_swap(run)
    turn, after = run.state.turn, run.site.snapshot()
    put_back = () if turn and turn.role == "prepare" else tuple(run.site.put_back_protected()[:PUT_BACK_NAMED])
    if turn is None or run.state.turn_end:
        message = f"Put back {some(put_back)}, which is protected. `loop reload` makes your own edit count."
        return [Notice(message=message)] if put_back else []
    seen = inbox.last_activity(run.layout)
    seen = seen if seen.iteration == turn.iteration else inbox.Activity()
    end = TurnEnd(**vars(seen.spend), iteration=turn.iteration, after=after, cut="crash", put_back=put_back)
    return [replace(end, seconds=round(max(0, seen.time - seen.started_at), 3))]


def log_missing_records(run: Run, missing: list[Record]) -> None:
    for record in missing:
        run.log.append(record)
    run.delivery.settle(run.state.turn_end)


def recover_from_fault(run: Run) -> None:
    """Tidy up after a step that a fault cut short."""
    repair(run)
    run.safeguards.repair_folder()
    log_missing_records(run, recover(run) if run.state.phase == "working" else [])


def log_stop(run: Run, stop: Stop, *, pause_queue: bool) -> None:
    """Log the end of this runner's work, and where that is."""
    if pause_queue:
        run.delivery.pause()
    if stop.phase == "done" and (rows := run.delivery.queue.pending()):
        paused = "`loop queue resume`, then " if run.delivery.queue.paused else ""
        run.notice(f"The queue still holds {count(len(rows), 'row')}: {paused}`loop resume` reopens the run.")
    run.safeguards.end()
    worktree = str(run.site.folder) if run.worktree else None
    run.log.append(replace(stop, edited_tests=run.state.edited_tests, worktree=worktree))


def stop_interrupted(layout: Layout, display: Display | None = None) -> None:
    """Leave a run as a clean stop would have, so that no restart picks it up and the user's edits are their own."""
    with open_run(layout, config.load_settings(layout), display) as run:
        if run.state.crashed:
            log_missing_records(run, recover(run))
        log_stop(run, endings.by_operator("stop", run.settings), pause_queue=True)
