"""The operator's messages: steering and follow-ups, first in, first out."""

from dataclasses import dataclass, field
from typing import Literal

from loopmode.core.errors import UsageError
from loopmode.core.records import Lane

COMMANDS = ("/compact", "/reload", "/model")
MAX_TEXT = 100_000


@dataclass
class Row:
    id: int
    lane: Lane
    text: str
    attachments: tuple[str, ...] = ()
    now: bool = False  # Interrupt the running turn.
    # A `sent` row is with a turn whose result is not known yet. Steering then stands, and a follow-up is dropped.
    status: Literal["pending", "sent", "standing"] = "pending"
    iteration: int | None = None  # The one that it was sent to.
    attempts: int = 0

    @property
    def is_repeat(self) -> bool:
        """Whether it was sent to an earlier turn, which did not finish."""
        return self.attempts > (1 if self.status == "sent" else 0)

    @property
    def command(self) -> tuple[str, str] | None:
        """The name and the argument of a row that is carried out by `loop` and never reaches the model."""
        name, *rest = self.text.split(maxsplit=1)
        return (name, "".join(rest).strip()) if name in COMMANDS else None


@dataclass
class Queue:
    rows: list[Row] = field(default_factory=list)
    paused: bool = False
    last_id: int = 0

    def add(self, lane: Lane, text: str, attachments: tuple[str, ...] = (), *, now: bool = False) -> Row:
        self.last_id += 1
        row = _checked(Row(self.last_id, lane, text, attachments, now))
        self.rows.append(row)
        return row

    def edit(self, row_id: int, text: str) -> None:
        row = self._find(row_id, "pending")
        row.text = text
        _checked(row)

    def remove(self, row_id: int) -> None:
        self.rows.remove(self._find(row_id, "pending", "sent", "standing"))

    def move(self, row_id: int, position: int) -> None:
        """Put a row at a place in its own lane, counted from 1."""
        row = self._find(row_id, "pending")
        self.rows.remove(row)
        behind = [other for other in self.pending() if other.lane == row.lane][position - 1 :]
        self.rows.insert(self.rows.index(behind[0]) if behind else len(self.rows), row)

    def pending(self) -> list[Row]:
        """The rows that wait, in the order of delivery."""
        return sorted((row for row in self.rows if row.status == "pending"), key=lambda row: row.lane != "steer")

    def standing(self) -> list[Row]:
        return [row for row in self.rows if row.status == "standing"]

    def next_command(self) -> Row | None:
        return next((row for row in self.pending()[:1] if row.command and not self.paused), None)

    def next_messages(self, *, all_at_once: bool, mid_turn: bool = False) -> list[Row]:
        """The rows that can go to the agent now. Those behind a command wait for it."""
        ready: list[Row] = []
        for row in [] if self.paused else self.pending():
            if row.command or (mid_turn and row.lane != "steer"):
                break
            ready.append(row)
        urgent = max((place for place, row in enumerate(ready) if row.now), default=0)
        return ready if all_at_once else ready[: urgent + 1]

    def interrupts(self) -> bool:
        return any(row.now for row in self.pending()) and not self.paused

    def mark_sent(self, rows: list[Row], iteration: int) -> None:
        for row in rows:
            row.status, row.iteration, row.now = "sent", iteration, False
            row.attempts += 1

    def settle(self, *, delivered: bool, heard: bool = False) -> None:
        """Settle the rows that a turn was sent. Rows whose turn failed keep their place at the front.

        A turn that was only interrupted has `heard` its steering, but has not carried out its follow-up.
        """
        for row in [row for row in self.rows if row.status == "sent"]:
            if row.lane == "steer" and (delivered or heard):
                row.status = "standing"
            elif delivered:
                self.rows.remove(row)
            else:
                row.status = "pending"

    def _find(self, row_id: int, *statuses: str) -> Row:
        row = next((row for row in self.rows if row.id == row_id), None)
        if row is None:
            raise UsageError(f"there is no row {row_id}. `loop queue list` shows the rows.")
        if row.status not in statuses:
            raise UsageError(f"row {row_id} was already delivered. Remove it and add a new one.")
        return row


def _checked(row: Row) -> Row:
    if not row.text.strip():
        raise UsageError("the message is blank. Give the text in quotes.")
    if len(row.text) > MAX_TEXT:
        raise UsageError(f"the message is over {MAX_TEXT:,} characters. Put it in a file and use --attach.")
    if row.command == ("/model", ""):
        raise UsageError("/model needs a model, as in `/model provider/id`.")
    return row
