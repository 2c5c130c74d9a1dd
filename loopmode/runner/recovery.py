"""Picking up after a runner that died, and laying a run down."""

from contextlib import suppress
from dataclasses import replace

from loopmode.core import endings
from loopmode.core.records import Notice, Record, Stop, TurnEnd
from loopmode.core.text import some
from loopmode.files.merge_advice import how_to_merge
from loopmode.runner.iteration import put_back_protected
from loopmode.runner.run import Display, Run, open_run
from loopmode.steering.delivery import settle_rows
from loopmode.store import config, inbox
from loopmode.store.layout import Layout


def salvage(run: Run) -> list[Record]:
    """Put protected files back, since nobody can say who edited them, and return what the log is missing.

    The end of an open turn is supplied from the files as they are, and the last that was seen of it.
    """
    turn, after = run.state.turn, run.snapshot()
    put_back = () if turn and turn.role == "prepare" else put_back_protected(run)
    if turn is None or run.state.turn_end:
        message = f"Put back {some(put_back)}, which is protected. `loop reload` makes your own edit count."
        return [Notice(message=run.mask(message))] if put_back else []
    seen = inbox.last_activity(run.layout)
    seen = seen if seen.iteration == turn.iteration else inbox.Activity()
    end = TurnEnd(**vars(seen.spend), iteration=turn.iteration, after=after, cut="crash", put_back=put_back)
    return [replace(end, seconds=round(max(0, seen.time - seen.started_at), 3))]


def log_missing_records(run: Run, missing: list[Record]) -> None:
    for record in missing:
        run.log(record)
    settle_rows(run, run.state.turn_end)


def log_stop(run: Run, stop: Stop, *, pause_queue: bool) -> None:
    """An operator who stops a run may no longer want what they had queued, so it comes back paused."""
    if pause_queue and run.queue.pending():
        with run.editing_queue() as queue:
            queue.paused = True
    if run.settings.worktree:
        with suppress(OSError):  # Nothing may keep the stop out of the log.
            run.notice(how_to_merge(run.layout, run.environment.folder, run.snapshot()))
    run.log(replace(stop, edited_tests=run.state.edited_tests))


def stop_interrupted(layout: Layout, display: Display) -> None:
    """Leave the run as a clean stop would have, so that no restart picks it up and the user's edits are their own."""
    with open_run(layout, config.load_settings(layout), display) as run:
        if run.state.crashed:
            log_missing_records(run, salvage(run))
        log_stop(run, endings.by_operator("stop", run.settings), pause_queue=True)
