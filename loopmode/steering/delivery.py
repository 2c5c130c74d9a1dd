"""Handing queued rows to a turn, once."""

from loopmode.core.records import Steering, TurnEnd
from loopmode.runner.run import Run
from loopmode.steering.messages import wording
from loopmode.steering.queue import Row


def take_rows(run: Run, iteration: int, *, mid_turn: bool = False) -> list[Row]:
    all_at_once = run.settings.queue_delivery == "all"
    if not run.queue.next_messages(all_at_once=all_at_once, mid_turn=mid_turn):
        return []
    with run.editing_queue() as queue:
        rows = queue.next_messages(all_at_once=all_at_once, mid_turn=mid_turn)
        for row in rows:
            row.text = run.mask(wording(run.layout, row))
        queue.mark_sent(rows, iteration)
    return rows


def record_rows(run: Run, rows: list[Row], iteration: int) -> None:
    for row in rows:
        run.log(Steering(iteration=iteration, row=row.id, lane=row.lane, text=row.text))
        run.transcripts.add("operator" if row.lane == "steer" else "follow_up", row.text, row=row.id)


def settle_rows(run: Run, end: TurnEnd | None) -> None:
    if any(row.status == "sent" for row in run.queue.rows):
        with run.editing_queue() as queue:
            queue.settle(delivered=bool(end and end.ran_its_course), heard=bool(end and not end.failure))
