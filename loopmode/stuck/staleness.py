"""Adds up the novelty of a turn's steps, and raises an alarm when too few of them bring anything new."""

from textwrap import shorten

from loopmode.core.events import ToolCall, ToolResult
from loopmode.core.records import Alarm
from loopmode.core.text import plain
from loopmode.stuck.novelty import Novelty, StepMemory
from loopmode.stuck.step import Call, Step, read_call, read_reply, read_result

# What a step does to the staleness: the share of it that stays, and how much is added.
EFFECTS = {
    Novelty.NEW: (0.8, 0.0),
    Novelty.NEUTRAL: (0.9, 0.0),
    Novelty.UNMOVED: (1.0, 0.0),
    Novelty.WAITING: (1.0, 0.06),
    Novelty.FRUITLESS: (1.0, 0.5),
    Novelty.ECHO: (1.0, 0.9),
    Novelty.REVISIT: (1.0, 1.0),
    Novelty.AGAIN: (1.0, 1.6),
}
STALE = 2.6
UNMOVED_EDITS = 4
RECOVERY_STEPS = 3  # New results in a row.
MAX_PENDING = 256


class Staleness:
    """Tracks how stale one turn's steps are. `scale` multiplies the threshold; the benchmark varies it."""

    def __init__(self, scale: float = 1.0) -> None:
        self._threshold = STALE * scale
        self._memory = StepMemory()
        self._pending: dict[str, Call] = {}
        self._staleness = 0.0
        self._new_in_a_row = 0
        self._failing_call, self._unmoved = 0, 0

    @property
    def recovered(self) -> bool:
        return self._new_in_a_row >= RECOVERY_STEPS

    def call(self, call: ToolCall) -> None:
        self._pending[call.id] = read_call(call)
        if len(self._pending) > MAX_PENDING:
            del self._pending[next(iter(self._pending))]

    def result(self, result: ToolResult) -> Alarm | None:
        call = self._pending.pop(result.id, None)
        return self._take(read_result(call, result)) if call else None

    def reply(self, opening: str) -> Alarm | None:
        return self._take(read_reply(opening))

    def _take(self, step: Step) -> Alarm | None:
        novelty = self._memory.judge(step)
        kept, added = EFFECTS[novelty]
        # The ceiling lets a few new results clear even a long episode.
        self._staleness = min(self._staleness * kept + added, self._threshold)
        if novelty is Novelty.NEW:
            self._new_in_a_row += 1
        elif novelty is not Novelty.NEUTRAL:
            self._new_in_a_row = 0
        if novelty is Novelty.UNMOVED:
            self._unmoved = self._unmoved + 1 if step.call.digest == self._failing_call else 1
            self._failing_call = step.call.digest
            return _alarm(step, novelty) if self._unmoved >= UNMOVED_EDITS else None
        if step.call.digest == self._failing_call and not added:
            self._unmoved = 0
        return _alarm(step, novelty) if added and self._staleness >= self._threshold else None


def _alarm(step: Step, novelty: Novelty) -> Alarm:
    if not step.call.name:
        return Alarm("no_tool", "much the same reply keeps coming, and it calls no tool")
    # Cut between words, since half of a secret would get past the mask.
    call = f"`{shorten(plain(f'{step.call.name} {step.call.args}'), 120, placeholder=' …', break_on_hyphens=False)}`"
    if novelty is Novelty.UNMOVED:
        return Alarm("failing_edits", f"edit after edit leaves this failing in exactly the same way: {call}")
    if novelty is Novelty.WAITING:
        return Alarm("endless_wait", f"a long wait has changed nothing: {call}")
    if novelty is Novelty.AGAIN:
        return Alarm("repeated_call", f"the same call keeps giving the same result: {call}")
    if novelty is Novelty.REVISIT and step.wrote and not step.error:
        return Alarm("undone_edits", f"an edit that was made before is being made again: {call}")
    if novelty is Novelty.REVISIT:
        return Alarm("cycle", f"earlier calls keep coming round with the same results, most recently {call}")
    if step.error:
        return Alarm("failing_calls", f"one attempt after another fails in much the same way, most recently {call}")
    return Alarm("nothing_new", f"different calls keep giving results that were seen before, most recently {call}")
