"""Decides how often to run the check, so that no verdict rests on one lucky or unlucky reading.

While the same files give the same result, one reading decides, and every tenth is repeated to make sure. Once they have
not, a turn's files (the candidate) are measured against those from before it (the incumbent), alternately, so that a
change in the machine's load meets both. Where files may not be swapped, the candidate alone is measured again.

The readings come from functions that are handed in, so a simulation runs the same decisions as the runner.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cmp_to_key, partial
from typing import Literal

from loopmode.core import ranking
from loopmode.core.records import Check, Noise
from loopmode.core.settings import Settings
from loopmode.core.state import State

Rank = Literal["better", "same", "worse"]
Reading = Callable[[], Check]

REPEATS_TO_TRUST = 2  # Before a check counts as steady. The baseline makes them, if it is quick.
REPEAT_EVERY = 10  # Iterations.
DIFFERENCES_KEPT = 20
PASSES_NEEDED, PASSES_NEEDED_IF_FLAKY = 2, 6  # In a row.
READINGS_ALONE = 5
FEWEST_PAIRS, MOST_PAIRS = 2, 12
Z_TO_WIN = 2.5
REVERTS_TO_REMEASURE_THE_BEST = 3
FREE_SECONDS, SHARE_OF_THE_RUN = 30, 1 / 3  # What repeats may cost. Confirming a pass is done whatever it costs.


@dataclass(frozen=True)
class Measured:
    check: Check  # The reading that stands for the files, with the time of all of them.
    noise: Noise | None = None  # If anything was learnt about it.
    rank: Rank | None = None  # Against the incumbent, if they were measured side by side.
    is_down: bool = False  # The check is broken on the incumbent too.

    def applied_to(self, state: State) -> State:
        """The state, knowing what was learnt about the noise."""
        return replace(state, noise=self.noise) if self.noise else state


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """What is known of a change besides its readings."""

    same_files: bool = False  # As at the last check, so that another result is noise.
    edited_since: bool = False  # By someone else, between the turn and its check. The fault may be theirs.
    has_other_purpose: bool = False  # Than a better score, so that being no better is no cause to revert it.


def best_needs_remeasuring(state: State, settings: Settings) -> bool:
    """Whether so many turns have lost to the best that it may have been luck. Once for each best."""
    files_are_the_best = ranking.compare(state.check, state.best, settings) == 0
    return (
        state.reverts_since_best >= REVERTS_TO_REMEASURE_THE_BEST
        and not state.best_remeasured
        and state.best.score is not None
        and files_are_the_best
        and not ranking.is_noise_overridden(settings)
        and _can_afford(state, state.noise, state.best.check_seconds)
    )


class Measurement:
    """The readings of one state of the files. `first` is the one that was taken already."""

    def __init__(self, state: State, settings: Settings, first: Check, candidate: Reading) -> None:
        self._state, self._settings, self._candidate = state, settings, candidate
        self._noise = state.noise
        self._readings = [ranking.on_scale(first, state)]
        self._seconds = first.check_seconds
        self._is_automatic = first.check is not None and not ranking.is_noise_overridden(settings)

    def of_baseline(self) -> Measured:
        while self._wants_repeat() and len(self._noise.differences) < REPEATS_TO_TRUST:
            if self._read_candidate().score is None:
                break
        return self._result(self._middle(self._readings))

    def of_best(self) -> Measured:
        """Measure the best's files again. If they now give another result, a few more readings settle it."""
        self._compare_repeat(self._state.best, self._readings[0])
        while self._noise.is_noisy and len(self._readings) < READINGS_ALONE and self._can_afford(1):
            self._read_candidate()
        return self._result(self._middle(self._readings))

    def of_change(self, incumbent: Reading | None = None, known: Circumstances | None = None) -> Measured:
        """Measure the files after a turn or an edit. `incumbent` reads those from before, if they may be swapped in."""
        state, known = self._state, known or Circumstances()
        if incumbent and known.edited_since and self._is_no_worse_than(incumbent):
            return self._result(self._readings[0], "same")
        if incumbent and self._is_down(incumbent):
            return replace(self._result(self._readings[0]), is_down=True)
        first = self._readings[0]
        if known.same_files and {first.check, state.check.check} == {"pass", "fail"}:
            self._noise = replace(self._noise, flaky=True)
        if first.check == "pass" and not state.has_passed:
            first = self._confirmed()
            if first.check == "pass":
                return self._result(first)
        is_unexplained = known.same_files and first.score != state.check.score
        if self._wants_repeat() and (is_unexplained or self._is_repeat_due()):
            self._read_candidate()
        if not self._needs_more(first):
            return self._result(first)
        return (incumbent and self._against(incumbent, known)) or self._result(self._remeasured())

    def confirm_goal(self, measured: Measured) -> Measured:
        """Repeat a result that would complete the run. If it does not hold, the result is one that shows that."""
        confirmed = self._confirmed()
        if ranking.reaches_the_goal(confirmed, self._state, self._settings):
            return self._result(measured.check, measured.rank)
        return self._result(confirmed, "same")  # The files have just met the goal once, which is no cause to revert.

    def _confirmed(self) -> Check:
        """Read until the first result has held often enough, and return the middle reading or the first failure."""
        must_pass = self._readings[0].check == "pass" or self._settings.target is None
        while True:
            failure = next((reading for reading in self._readings if reading.check != "pass"), None)
            if must_pass and failure and failure.check:
                return failure
            needed = PASSES_NEEDED_IF_FLAKY if self._needs_many_passes() else PASSES_NEEDED
            if self._readings[0].check is None or len(self._readings) * self._settings.check_runs >= needed:
                return self._middle(self._readings)
            self._read_candidate()

    def _needs_many_passes(self) -> bool:
        return self._noise.flaky or (self._settings.target is not None and self._noise.is_noisy)

    def _is_no_worse_than(self, incumbent: Reading) -> bool:
        """Whether a result that seems to be the turn's fault is just as bad without the turn's changes."""
        first = self._readings[0]
        if not ranking.made_worse(first, self._state, self._settings):
            return False
        margin = ranking.tolerance(self._noise, self._settings)
        return ranking.compare(first, self._take(incumbent), self._settings, margin) >= 0

    def _is_down(self, incumbent: Reading) -> bool:
        """Whether a broken result is the check's own doing. If it has come back meanwhile, its reading is replaced."""
        state, first = self._state, self._readings[0]
        if not ranking.is_broken(first, state) or ranking.is_broken(state.check, state):
            return False
        earlier = self._take(incumbent)
        if ranking.is_broken(earlier, state):
            return not (self._noise.flaky and earlier.check == first.check == "fail")
        if first.score is None or state.check_downs:
            self._readings[0] = self._take(self._candidate)
        return False

    def _needs_more(self, first: Check) -> bool:
        if not (self._is_automatic and self._noise.is_noisy):
            return False
        if ranking.is_broken(first, self._state) and not self._noise.flaky:
            return False
        known = (self._state.best, self._state.check)
        return any(ranking.compare(reading, other, self._settings) for reading in self._readings for other in known)

    def _against(self, incumbent: Reading, known: Circumstances) -> Measured | None:
        """A sequential rank test on fresh readings. None if the time for repeats runs out before it is decided.

        A candidate that is not ahead is dropped after two or three pairs, and one that is barely ahead a little later.
        """
        new: list[Check] = []
        old: list[Check] = []
        for pairs in range(1, MOST_PAIRS + 1):
            if not self._can_afford(2):
                return None
            old.append(self._read(incumbent, old[-1] if old else None))
            new.append(self._read_candidate())
            lead = sum(ranking.compare(a, b, self._settings) for a in new for b in old)
            z = lead / math.sqrt(pairs * pairs * (2 * pairs + 1) / 3)
            if z >= Z_TO_WIN:
                return self._result(self._middle(new), "better")
            if pairs >= FEWEST_PAIRS and z < Z_TO_WIN * (pairs - 3) / (MOST_PAIRS - 3):
                break
        if self._ties(new, old):
            return self._result(self._in_order(new)[-1], "same")
        middle = self._middle(new)
        margin = 2 * ranking.tolerance(self._noise, self._settings)
        is_spared = known.has_other_purpose and ranking.compare(middle, self._middle(old), self._settings, margin) >= 0
        return self._result(middle, "same" if is_spared or not ranking.can_regress(middle, self._state) else "worse")

    def _ties(self, new: Sequence[Check], old: Sequence[Check]) -> bool:
        """Whether a candidate that did not win is as good as the incumbent.

        This is for scores such as counts, which repeat exactly except when a flaky test lowers one: each side's best
        reading is then its true one.
        """
        settings, top = self._settings, self._in_order(new)[-1]
        has_steps = any(ranking.compare(a, b, settings) == 0 for a in new for b in old)
        return has_steps and all(ranking.compare(top, other, settings) >= 0 for other in (*old, self._state.check))

    def _remeasured(self) -> Check:
        """Read the candidate again for as long as it seems to differ from the best."""
        while len(self._readings) < READINGS_ALONE and self._can_afford(1):
            margin = ranking.tolerance(self._noise, self._settings)
            if not ranking.compare(self._middle(self._readings), self._state.best, self._settings, margin):
                break
            self._read_candidate()
        return self._middle(self._readings)

    def _wants_repeat(self) -> bool:
        return self._is_automatic and self._readings[0].score is not None and self._can_afford(1)

    def _is_repeat_due(self) -> bool:
        is_untested = len(self._noise.differences) < REPEATS_TO_TRUST
        is_stale = self._state.iteration + 1 - self._noise.repeated_at >= REPEAT_EVERY
        return len(self._readings) == 1 and (is_untested or is_stale)

    def _can_afford(self, readings: int) -> bool:
        return _can_afford(self._state, self._noise, readings * self._readings[0].check_seconds)

    def _read_candidate(self) -> Check:
        self._readings.append(self._read(self._candidate, self._readings[-1]))
        return self._readings[-1]

    def _read(self, reading: Reading, previous: Check | None) -> Check:
        """Take one more reading of some files, and learn from how it differs from the previous one of them."""
        check = self._take(reading)
        self._noise = replace(self._noise, seconds=round(self._noise.seconds + check.check_seconds, 3))
        if previous:
            self._compare_repeat(previous, check)
        return check

    def _take(self, reading: Reading) -> Check:
        check = ranking.on_scale(reading(), self._state)
        self._seconds += check.check_seconds
        return check

    def _compare_repeat(self, a: Check, b: Check) -> None:
        differences = self._noise.differences
        if a.score is not None and b.score is not None and math.isfinite(a.score - b.score):
            differences = (*differences, float(f"{abs(a.score - b.score):.4g}"))[-DIFFERENCES_KEPT:]
        flaky = self._noise.flaky or (a.check == "pass") != (b.check == "pass")
        self._noise = replace(self._noise, differences=differences, flaky=flaky, repeated_at=self._state.iteration + 1)

    def _in_order(self, readings: Sequence[Check]) -> list[Check]:
        return sorted(readings, key=cmp_to_key(partial(ranking.compare, settings=self._settings)))

    def _middle(self, readings: Sequence[Check]) -> Check:
        """The median reading, or the worse of the two in the middle."""
        return self._in_order(readings)[(len(readings) - 1) // 2]

    def _result(self, check: Check, rank: Rank | None = None) -> Measured:
        noise = None if self._noise == self._state.noise else self._noise
        return Measured(replace(check, check_seconds=round(self._seconds, 3)), noise, rank)


def _can_afford(state: State, noise: Noise, seconds: float) -> bool:
    return noise.seconds + seconds <= FREE_SECONDS + SHARE_OF_THE_RUN * state.seconds
