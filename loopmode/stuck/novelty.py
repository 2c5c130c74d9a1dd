"""Judges one step of a turn against the steps before it: did it bring anything new?

Where a step can be read two ways, the reading that raises no alarm wins. A call that succeeds and does not say whether
it wrote may have been an edit, and after an edit it is sensible to look at everything again.
"""

from collections import deque
from collections.abc import Hashable
from enum import Enum, auto

from rapidfuzz import fuzz

from loopmode.stuck.step import OPENING_CHARS, Step

MEMORY_STEPS = 64  # Twice the longest cycle.
LITTLE_NEW = 0.2  # Of a result's characters.
ALIKE_PERCENT = 80
ALIKE_STEPS = 4  # How far back a near-duplicate is looked for.
ROUTINE_STEPS = 5  # What is done for each file of many: edit, format, test, stage, commit.
TERSE_RESULT_CHARS, TERSE_CALL_CHARS = 40, 200

_NO_DIGITS = str.maketrans("", "", "0123456789")


class Novelty(Enum):
    """How much a step brought that was new."""

    NEW = auto()
    NEUTRAL = auto()  # It proves nothing either way, like a second look after an edit.
    UNMOVED = auto()  # The same failure, in spite of a new edit.
    WAITING = auto()  # Nothing changed during a deliberate wait.
    FRUITLESS = auto()  # Another short call, and again nothing or next to nothing: "no matches".
    ECHO = auto()  # Another call, and much the same result as an earlier one.
    REVISIT = auto()  # The same call and result as some time before.
    AGAIN = auto()  # The same call and result as the step before.


class StepMemory:
    """What the last 64 to 128 steps held, each thing with the number of the latest step that held it."""

    def __init__(self) -> None:
        self._now = 0
        self._seen: dict[Hashable, int] = {}
        self._seen_earlier: dict[Hashable, int] = {}
        self._recent: deque[Step] = deque(maxlen=ALIKE_STEPS)
        self._changed = 0  # The latest step that may have changed something, or saw it change.
        self._moved_on = 0  # The latest that named a new file, and succeeded.

    def judge(self, step: Step) -> Novelty:
        self._now += 1
        digest, files = step.call.digest, [("file", file) for file in step.call.files]
        if not step.call.name:
            novelty = self._judge_reply(step)
        elif self._last_seen(digest):
            novelty = self._judge_old_call(step)
            if novelty is Novelty.NEW or (step.wrote and not step.error):
                self._changed = self._now
        else:
            new_file = not all(map(self._last_seen, files))
            novelty = self._judge_new_call(step, new_file)
            if step.may_have_written:
                self._changed = self._now
            if new_file and not step.error:
                self._moved_on = self._now
        if self._now % MEMORY_STEPS == 0:
            self._seen_earlier, self._seen = self._seen, {}
        self._seen.update(dict.fromkeys((digest, (digest, step.lines), step.lines, *step.lines, *files), self._now))
        self._recent.append(step)
        return novelty

    def _last_seen(self, thing: Hashable) -> int:
        """The number of the latest step that held this, or 0."""
        return self._seen.get(thing) or self._seen_earlier.get(thing, 0)

    def _judge_reply(self, step: Step) -> Novelty:
        same_step = self._last_seen(step.call.digest)
        if not step.call.args:  # Some agents close a message twice, so one empty reply means nothing.
            return Novelty.REVISIT if same_step and same_step == self._now - 1 else Novelty.NEUTRAL
        if same_step > self._changed:
            return Novelty.REVISIT
        return (
            Novelty.ECHO if self._near_duplicates(step) and not self._differs_only_in_numbers(step) else Novelty.NEUTRAL
        )

    def _judge_old_call(self, step: Step) -> Novelty:
        same_step = self._last_seen((step.call.digest, step.lines))
        if not same_step:
            return Novelty.NEW if self._share_new(step, since=1) else Novelty.NEUTRAL
        if step.waits or self._recent[-1].waits:
            return Novelty.WAITING
        if same_step == self._now - 1:
            return Novelty.AGAIN
        if self._now - ROUTINE_STEPS <= same_step < self._moved_on and not step.error:
            return Novelty.NEUTRAL
        if same_step >= self._changed or step.wrote:
            return Novelty.REVISIT
        return Novelty.UNMOVED if step.error and same_step > self._moved_on else Novelty.NEUTRAL

    def _judge_new_call(self, step: Step, new_file: bool) -> Novelty:
        if not step.error and (new_file or step.wrote):
            return Novelty.NEW
        # To read a file again after an edit is to learn something. To meet an error again is not.
        if self._share_new(step, since=1 if step.error else self._changed or 1) > LITTLE_NEW:
            failures = [other for other in self._near_duplicates(step) if other.error] if step.error else []
            retried = not new_file and any(_alike(other.opening, step.opening) for other in failures)
            return Novelty.ECHO if retried else Novelty.NEW
        if new_file or step.may_have_written:
            return Novelty.NEUTRAL
        return self._judge_known_result(step)

    def _judge_known_result(self, step: Step) -> Novelty:
        terse = sum(map(len, step.lines)) < TERSE_RESULT_CHARS
        if not step.error and self._differs_only_in_numbers(step):
            return Novelty.FRUITLESS if self._last_seen(step.lines) and not terse else Novelty.NEUTRAL
        if not terse:
            return Novelty.ECHO
        if not self._last_seen(step.lines) or not (step.lines or self._near_duplicates(step)):
            return Novelty.NEUTRAL
        return Novelty.FRUITLESS if len(step.call.args) < TERSE_CALL_CHARS or not step.lines else Novelty.ECHO

    def _share_new(self, step: Step, since: int) -> float:
        new = sum(len(line) for line in step.lines if self._last_seen(line) < since)
        return new and new / sum(map(len, step.lines))

    def _near_duplicates(self, step: Step) -> list[Step]:
        call = step.call
        return [other for other in self._recent if other.call.name == call.name and _alike(other.call.args, call.args)]

    def _differs_only_in_numbers(self, step: Step) -> bool:
        """Whether only a number sets it apart from a recent step, as in working through pages or records."""
        shape = step.call.args.translate(_NO_DIGITS)
        return any(other.call.args.translate(_NO_DIGITS) == shape for other in self._recent)


def _alike(one: str, other: str) -> bool:
    return fuzz.ratio(one[:OPENING_CHARS], other[:OPENING_CHARS]) >= ALIKE_PERCENT
