"""Plays the policy with no I/O: the same records that the runner would log, on a clock of its own."""

from dataclasses import replace

from loopmode.core import policy
from loopmode.core.backoff import respond
from loopmode.core.completion import Requirements
from loopmode.core.counts import Counts
from loopmode.core.endings import ending
from loopmode.core.measuring import Measured
from loopmode.core.records import Baseline, Check, Entry, Goal, Start, TurnEnd, TurnStart
from loopmode.core.settings import Settings
from loopmode.core.state import State, fold

WORDS = [
    "parser",
    "lexer",
    "cache",
    "index",
    "router",
    "schema",
    "buffer",
    "socket",
    "matrix",
    "ledger",
    "kernel",
    "widget",
]


def check(status="fail", score=None):
    return Check(check=status, score=score)


class Simulation:
    def __init__(self, baseline=None, **settings):
        self.settings = Settings(**settings)
        self.state, self.now = State(), 1_800_000_000.0
        self.baseline = baseline or Check()
        self.compactions = 0
        self.log(Goal(goal="Do it", run="r"))
        self.log(Start(pid=1, agent="a"))
        self.log(Baseline(**vars(self.baseline), tree="t"))

    def log(self, record):
        self.state = fold(self.state, Entry(self.now, record))
        return record

    @property
    def plan(self):
        return policy.plan(self.state, self.settings, max(self.now, self.state.wake_at or 0))

    @property
    def ending(self):
        return ending(self.state, self.settings, self.now)

    def turn(self, reply=None, *, marker=None, end=None, **found):
        """One counted turn. Unless told otherwise it uses a tool, changes nothing, and says something new."""
        before, number = self.state, self.state.iteration + 1
        fields = {"tool_calls": 1, "markers": {marker: ""} if marker else {}} | (end or {})
        start, end = self._play(reply=WORDS[number % len(WORDS)] * 3 if reply is None else reply, **fields)
        asked = Requirements(**{name: found.pop(name) for name in list(found) if name in vars(Requirements())})
        evidence = policy.Evidence(measured=Measured(found.pop("check", self.baseline)), asked=asked, **found)
        iteration = self.log(policy.decide(self.state, start, end, evidence, self.settings))
        if end.failure:
            self._respond(end.failure, 0)
        self.compactions += bool(policy.compaction_due(before, self.state))
        return iteration

    def work(self, result, **more):
        return self.turn(**{"check": result, "new_state": True, "revertible": True} | more)

    def fail(self, failure, jitter=0.0):
        self._play(failure=failure)
        return self._respond(failure, jitter)

    def _respond(self, failure, jitter):
        return self.log(respond(self.state, failure, self.settings, iteration=0, now=self.now, jitter=jitter))

    def _play(self, **fields):
        self.now = max(self.now, self.state.wake_at or 0)
        plan, number = self.plan, self.state.iteration + 1
        start = self.log(TurnStart(iteration=number, agent="a", **vars(plan)))
        self.now += 0.01
        return start, self.log(replace(TurnEnd(iteration=number), **fields))


def counted(status, passed, failed=0, **more):
    """A result whose score is a count of tests."""
    counts = Counts(passed=passed, failed=failed, has_tests=True, **more)
    return Check(check=status, score=passed, counts=counts, score_source="counts")
