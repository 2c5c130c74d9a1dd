"""Which log entries are worth telling someone who is not watching."""

from datetime import datetime
from typing import Any

from loopmode.core import records
from loopmode.core.text import number


class AlertPicker:
    """Hears every entry in order, so that a limit is announced once and not at each probe."""

    def __init__(self) -> None:
        self._on_fallback = False
        self._limited: set[bool] = set()  # By `_on_fallback`: the two agents have their own limits.

    def pick(self, entry: records.Entry) -> dict[str, Any] | None:
        """The entry's fields, with the alert's name as `event`, and a `message`."""
        if alert := self._name_and_message(entry.record):
            return {**records.to_fields(entry), "event": alert[0], "message": alert[1]}
        return None

    def _name_and_message(self, record: records.Record) -> tuple[str, str] | None:
        match record:
            case records.TurnStart():
                self._on_fallback = record.fallback
            case records.TurnEnd(failure=None) if record.cut not in ("steer", "stop", "crash"):
                self._limited.discard(self._on_fallback)
            case records.Failed(kind="limit") if self._on_fallback not in self._limited:
                self._limited.add(self._on_fallback)
                return "limit", record.message + _until(record.reset_at)
            case records.Iteration(new_best=True, score=int() | float() as score):
                return "new-best", f"Iteration {record.iteration} scored {number(score)}."
            case records.Notice(alert=str()):
                return "stuck" if record.alert == "stuck" else "fatal", record.message
            case records.Stop() if record.phase != "new":
                return "done" if record.phase == "done" else "stopped", record.reason
        return None


def _until(reset_at: float | None) -> str:
    return f" (until {datetime.fromtimestamp(reset_at).astimezone():%a %d %b %H:%M %Z})" if reset_at else ""
