"""The runner's side of the queue: hands each row to one turn, and settles it when that turn has ended."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from loopmode.core.errors import UsageError
from loopmode.core.records import Steering, TurnEnd
from loopmode.core.settings import Settings
from loopmode.core.state import State
from loopmode.steering.messages import wording
from loopmode.steering.queue import Queue, Row
from loopmode.steering.queue_file import stored_queue
from loopmode.store.layout import Layout
from loopmode.store.log import Log


class Delivery:
    """Holds the queue as it was last read. `transcribe` records a delivered row in the transcript."""

    def __init__(self, layout: Layout, log: Log, mask: Callable[[str], str], transcribe: Callable[[Row], None]) -> None:
        self._layout, self._log, self._mask, self._transcribe = layout, log, mask, transcribe
        self.queue = stored_queue(layout).read()

    def reread(self) -> None:
        try:
            self.queue = stored_queue(self._layout).read()
        except UsageError as error:
            self._log.notice(str(error))

    def recreate(self) -> None:
        """Write the queue's file again, after it was deleted."""
        stored_queue(self._layout).write(self.queue)

    def take(self, iteration: int, settings: Settings, *, mid_turn: bool = False) -> list[Row]:
        """The rows that go to an iteration now, in their final wording and marked as sent."""
        all_at_once = settings.queue_delivery == "all"
        if not self.queue.next_messages(all_at_once=all_at_once, mid_turn=mid_turn):
            return []
        with self._editing() as queue:
            rows = queue.next_messages(all_at_once=all_at_once, mid_turn=mid_turn)
            for row in rows:
                row.text = self._mask(wording(self._layout, row))
            queue.mark_sent(rows, iteration)
        return rows

    def record(self, rows: Sequence[Row], iteration: int) -> None:
        """Put rows that were taken into the log and the transcript."""
        for row in rows:
            self._log.append(Steering(iteration=iteration, row=row.id, lane=row.lane, text=row.text))
            self._transcribe(row)

    def settle(self, end: TurnEnd | None) -> None:
        """Settle the rows that were sent to a turn, by how it ended."""
        if any(row.status == "sent" for row in self.queue.rows):
            with self._editing() as queue:
                queue.settle(delivered=bool(end and end.ran_its_course), heard=bool(end and not end.failure))

    def finish_command(self, row: Row) -> None:
        """Remove a command row that was carried out, and log it."""
        with self._editing() as queue:
            queue.rows = [other for other in queue.rows if other.id != row.id]
        self._log.append(Steering(iteration=self._log.state.iteration, row=row.id, lane="command", text=row.text))

    def pause(self) -> None:
        """Pause the queue if rows are waiting: an operator who stops a run may no longer want them."""
        if self.queue.pending():
            with self._editing() as queue:
                queue.paused = True

    def has_messages(self) -> bool:
        """Whether a message is waiting for the agent, which holds back completion."""
        return not self.queue.paused and any(not row.command for row in self.queue.pending())

    def ends_wait(self, state: State) -> bool:
        """Whether a new message should end the present wait. It ends a stuck wait, but not a failure wait."""
        helps_stuck_agent = bool(state.stuck_streak or state.blocked_streak) and bool(
            self.queue.next_messages(all_at_once=False)
        )
        return not state.failure and (self.queue.interrupts() or helps_stuck_agent)

    @contextmanager
    def _editing(self) -> Iterator[Queue]:
        with stored_queue(self._layout).edit() as self.queue:
            yield self.queue
