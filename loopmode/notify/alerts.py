"""Which log entries are worth telling someone who is not watching."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from loopmode.core import records
from loopmode.core.text import number


class AlertPicker:
    """Turns log entries into alerts. It sees all in order, so that a limit is announced once, not at each probe."""

    def __init__(self) -> None:
        self._on_fallback = False
        self._limited: set[bool] = set()  # By `_on_fallback`: the two agents have their own limits.

    def pick(self, entry: records.Entry) -> list[dict[str, Any]]:
        """The alerts for an entry. Each is the entry's fields, with the alert's name as `event`, and a `message`."""
        found = self._names_and_messages(entry.record)
        return [{**records.to_fields(entry), "event": name, "message": message} for name, message in found]

    def _names_and_messages(self, record: records.Record) -> Iterator[tuple[str, str]]:
        match record:
            case records.TurnStart():
                self._on_fallback = record.fallback
            case records.TurnEnd(ran_its_course=True):
                self._limited.discard(self._on_fallback)
            case records.Failed(kind="limit") if self._on_fallback not in self._limited:
                self._limited.add(self._on_fallback)
                yield "limit", record.message + _until(record.reset_at)
            case records.Iteration(new_best=True, score=int() | float() as score):
                yield "new-best", f"Iteration {record.iteration} scored {number(score)}."
            case records.Notice(alert=str()):
                yield "stuck" if record.alert == "stuck" else "fatal", record.message
            case records.Stop():
                if record.is_fault:
                    yield "fatal", record.reason
                if record.phase != "new":  # The end of `loop prepare`.
                    yield "done" if record.phase == "done" else "stopped", record.reason


def _until(reset_at: float | None) -> str:
    return f" (until {datetime.fromtimestamp(reset_at).astimezone():%a %d %b %H:%M %Z})" if reset_at else ""
