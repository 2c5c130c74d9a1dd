"""A `--keep-best` run against a check with known noise, through the real measuring and the real policy."""

import math
import random
from collections import Counter
from dataclasses import replace

from loopmode.core import policy, ranking
from loopmode.core.measuring import Measured, Measurement, best_needs_remeasuring
from loopmode.core.records import Baseline, Check, Entry, Goal, Recheck, Start, TurnEnd, TurnStart
from loopmode.core.settings import Settings
from loopmode.core.state import State, fold

KINDS = ("steady", "noise", "drift", "flaky")
TURN_SECONDS, CHECK_SECONDS = 120, 2
USUAL_CHANGE = 3  # In standard deviations of the noise.


class NoisyRun:
    """A tenth of the turns gain, half do harm, and the rest change nothing that matters. `value` is the truth."""

    def __init__(self, kind, seed, *, measuring=True, check_seconds=CHECK_SECONDS, **settings):
        self.kind, self.measuring, self.check_seconds = kind, measuring, check_seconds
        self.ideas, self.chance = random.Random(seed), random.Random(f"noise {seed}")
        self.settings = Settings(**{"check": "check", "keep_best": True} | settings)
        self.state, self.now, self.load = State(), 0.0, 0.0
        self.value = self.best_value = 0.0
        self.tally = Counter()
        self.log(Goal(goal="Raise it", run="r"))
        self.log(Start(pid=1, agent="a"))
        measured = self.measure(self.value, Measurement.of_baseline)
        self.log(Baseline(**vars(measured.check), noise=measured.noise, tree="0"))

    def play(self, turns):
        for _ in range(turns):
            self.turn()
        self.tally["kept"] = self.value
        return self.tally

    def turn(self):
        if self.measuring and best_needs_remeasuring(self.state, self.settings):
            measured = self.measure(self.value, Measurement.of_best)
            new_best = not ranking.is_broken(measured.check, self.state)
            self.log(
                Recheck(**vars(measured.check), noise=measured.noise, tree="0", new_best=new_best, remeasured=True)
            )
        number, change = self.state.iteration + 1, self.idea()
        start = self.log(TurnStart(iteration=number, agent="a", reasons=("continue",)))
        self.now += TURN_SECONDS
        end = self.log(TurnEnd(iteration=number))
        incumbent = (lambda: self.read(self.value)) if self.settings.keep_best else None
        measured = self.measure(self.value + change, lambda measurement: measurement.of_change(incumbent))
        found = policy.Evidence(measured=measured, new_state=True, revertible=True)
        iteration = self.log(replace(policy.decide(self.state, start, end, found, self.settings), tree="0"))
        is_undone = iteration.reverted if self.settings.keep_best else iteration.regression  # Then by the agent.
        self.value += 0 if is_undone else change
        self.tally.update(turns=1, available=max(change, 0))
        if iteration.new_best:
            self.tally.update(bests=1, false_bests=self.value <= self.best_value)
            self.best_value = self.value

    def idea(self):
        draw, size = self.ideas.random(), self.ideas.expovariate(1 / USUAL_CHANGE)
        if self.kind == "flaky":
            size = math.ceil(size / USUAL_CHANGE)  # Whole tests.
        return size if draw < 0.1 else 0 if draw < 0.5 else -size

    def measure(self, value, how):
        first = self.read(value)
        if not self.measuring:
            return Measured(first)
        return how(Measurement(self.state, self.settings, first, lambda: self.read(value)))

    def read(self, value):
        self.now += self.check_seconds
        self.tally["checks"] += 1
        if self.kind == "drift":  # Other work on the machine comes and goes.
            self.load = 0.98 * self.load + self.chance.gauss(0, 0.6)
        if self.kind in ("noise", "drift"):
            value += self.load + self.chance.gauss(0, 1)
        if self.kind == "flaky":  # Three tests each fail one time in ten.
            value -= sum(self.chance.random() < 0.1 for _ in range(3))
        return Check(check="fail", score=value, score_source="SCORE", check_seconds=self.check_seconds)

    def log(self, record):
        self.state = fold(self.state, Entry(self.now, record))
        return record


def totals(kind, seeds, turns, **how):
    total = Counter()
    for seed in seeds:
        total.update(NoisyRun(kind, seed, **how).play(turns))
    return total
