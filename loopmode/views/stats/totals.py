"""Sums a log up in one pass, in memory that does not grow with it.

This is a second fold beside `core.state.fold`, because it reads only a few fields and also reads pi-loop-mode's logs.
A test holds the two to the same spend, time and best score.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from typing import Any, get_args

from loopmode.core.records import Outcome, Spend, TaskList, timestamp
from loopmode.core.state import add_spend
from loopmode.views.stats.log_fields import INTERVENTIONS, LogFields

Point = tuple[int, float]  # Iteration, score.
MAX_BUCKETS = 400


class Curve:
    """The scores, thinned for a chart. Each stretch keeps its lowest and its highest, so that no spike is lost."""

    def __init__(self) -> None:
        self._width = 1
        self._buckets: dict[int, tuple[Point, Point]] = {}
        self._ends: list[Point] = []

    def add(self, point: Point) -> None:
        self._ends[1:] = [point]
        self._put(point)
        while len(self._buckets) > MAX_BUCKETS:
            points, self._buckets, self._width = self.points(), {}, self._width * 2
            for kept in points:
                self._put(kept)

    def points(self) -> list[Point]:
        return sorted({point for pair in self._buckets.values() for point in pair}.union(self._ends))

    def _put(self, point: Point) -> None:
        key = point[0] // self._width
        low, high = self._buckets.get(key) or (point, point)
        self._buckets[key] = (point if point[1] < low[1] else low, point if point[1] > high[1] else high)


@dataclass(slots=True)
class ModelTotals:
    """What one model did, or all of them. None is unknown, not zero."""

    iterations: int = 0
    progress: int = 0
    errors: int = 0
    seconds: float = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def spend(self) -> Spend:
        return Spend(input_tokens=self.input_tokens, output_tokens=self.output_tokens, cost_usd=self.cost_usd)

    def charge(self, fields: LogFields) -> None:
        """Add a line's spend, in place. This runs for every turn, so it builds no `Spend` as `add_spend` does."""
        if (tokens := fields.get("input_tokens")) is not None:
            self.input_tokens = (self.input_tokens or 0) + tokens
        if (tokens := fields.get("output_tokens")) is not None:
            self.output_tokens = (self.output_tokens or 0) + tokens
        if (cost := fields.get("cost_usd")) is not None:
            self.cost_usd = (self.cost_usd or 0) + cost


def _add_up(works: Iterable[ModelTotals]) -> ModelTotals:
    total, spend = ModelTotals(), Spend()
    for work in works:
        total.iterations += work.iterations
        total.progress += work.progress
        total.errors += work.errors
        total.seconds += work.seconds
        spend = add_spend(spend, work.spend)
    return replace(total, **vars(spend))


@dataclass
class Scores:
    first: float | None = None
    best: float | None = None
    last: float | None = None
    best_iteration: int | None = None
    minimize: bool = False
    rescaled_at: int | None = None  # The check changed after this iteration, so earlier scores do not compare.


@dataclass
class Stats:
    run: str | None = None
    goal: str | None = None
    began: float | None = None
    tasks: TaskList = field(default_factory=TaskList)
    records: int = 0
    damaged_lines: int = 0
    reverted: int = 0
    outcomes: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(get_args(Outcome), 0)))
    errors: Counter[str] = field(default_factory=Counter)
    interventions: Counter[str] = field(default_factory=Counter)
    models: defaultdict[str, ModelTotals] = field(default_factory=lambda: defaultdict(ModelTotals))
    seconds: float = 0  # Running time: waits count, and downtime does not.
    check_seconds: float = 0
    wait_seconds: float = 0
    score: Scores = field(default_factory=Scores)
    curve: Curve = field(default_factory=Curve)

    @property
    def total(self) -> ModelTotals:
        return _add_up(self.models.values())

    @property
    def time(self) -> dict[str, float]:
        """Where the running time went."""
        known = {"agent": self.total.seconds, "check": self.check_seconds, "waiting": self.wait_seconds}
        return {**known, "other": max(0, self.seconds - sum(known.values()))}

    @property
    def productive_per_hour(self) -> float | None:
        return self.outcomes["progress"] * 3600 / self.seconds if self.seconds else None


class _Accumulator:
    """Adds log lines to a `Stats`, remembering the open turn and wait between them."""

    def __init__(self) -> None:
        self.stats = Stats()
        self._iterations = 0
        self._model = "unknown"  # Of the open turn.
        self._charged = False  # The open turn's spend was in its `turn_end`, which its `iteration` repeats.
        self._since: LogFields | None = None  # Where the present stretch of running time began.
        self._wait: LogFields | None = None  # The record that announced the present wait.
        self._last: LogFields | None = None
        self._scale: str | None = None

    def add(self, fields: LogFields) -> None:
        event = fields["event"]
        if event == "turn":
            self._model, self._charged = fields.get("model") or fields.get("agent") or "unknown", False
            self._end_wait(fields)
        elif event == "turn_end":
            self._turn_end(fields)
        elif event == "iteration":
            self._iteration(fields)
        else:
            self._other_event(fields)
        if self._last is None:
            self.stats.began = fields["ts"].timestamp()
            self._since = None if event in ("goal", "stop") else fields
        self._last = fields

    def end_stretch(self) -> None:
        if self._since and self._last:
            self.stats.seconds += _between(self._since, self._last)
            self._end_wait(self._last)
        self._since = None

    def _turn_end(self, fields: LogFields) -> None:
        self._model, self._charged = fields.get("model") or self._model, True
        work = self.stats.models[self._model]
        work.charge(fields)
        work.seconds += fields.get("seconds", 0)
        if fields.get("alarms"):
            self.stats.interventions["guardian"] += 1

    def _iteration(self, fields: LogFields) -> None:
        stats, check_seconds = self.stats, fields.get("check_seconds", 0)
        if not self._charged:
            self._model = fields.get("model") or fields.get("agent") or "unknown"
            stats.models[self._model].charge(fields)
            stats.models[self._model].seconds += max(0, fields.get("seconds", 0) - check_seconds)
        self._charged = False
        self._since = self._since or fields
        self._iterations += 1
        work = stats.models[self._model]
        work.iterations += 1
        work.progress += fields["outcome"] == "progress"
        stats.outcomes[fields["outcome"]] += 1
        stats.reverted += fields.get("reverted", False)
        stats.check_seconds += check_seconds
        if fields.get("reason") in INTERVENTIONS:
            stats.interventions[fields["reason"]] += 1
        self._begin_wait(fields)
        self._score(fields)

    def _other_event(self, fields: LogFields) -> None:
        stats = self.stats
        match fields["event"]:
            case "goal":
                stats.run, stats.goal = fields.get("run"), fields.get("goal")
            case "amended":
                stats.goal = fields.get("goal")
            case "tasks":
                stats.tasks = TaskList(done=fields.get("done", 0), total=fields.get("total", 0))
            case "start":
                self.end_stretch()  # Still open after a crash.
                self._since = fields
                stats.score.minimize = fields.get("minimize", False)
            case "stop":
                if self._last:
                    self._last = fields
                self.end_stretch()
            case "baseline" | "recheck":
                stats.check_seconds += fields.get("check_seconds", 0)
                if self._scale not in (None, fields.get("scale")):
                    stats.score.best = stats.score.best_iteration = None
                    stats.score.rescaled_at = self._iterations
                self._scale = fields.get("scale")
                self._score(fields)
            case "clock" if self._since:
                jump = timedelta(seconds=fields.get("jump_seconds", 0))
                with suppress(OverflowError):
                    self._since = {"event": "start", "ts": self._since["ts"] + jump}
            case "error":
                stats.errors[fields.get("kind", "unknown")] += 1
                stats.models[self._model].errors += 1
                self._begin_wait(fields)
            case "checkpoint" if any(map(fields.get, ("cost_usd", "input_tokens", "output_tokens"))):
                stats.models[fields.get("model") or "checkpoint writer"].charge(fields)

    def _score(self, fields: LogFields) -> None:
        score, scores = fields.get("score"), self.stats.score
        if score is None:
            return
        iteration = fields.get("iteration", self._iterations)
        self.stats.curve.add((max(iteration, self._iterations), score))  # pi-loop-mode numbers each run from 1.
        if scores.first is None:
            scores.first = score
        scores.last = score
        better = scores.best is None or (score < scores.best if scores.minimize else score > scores.best)
        # The runner's own verdict comes first, since it knows the tolerance.
        if scores.best is None or fields.get("new_best", better and fields["event"] != "recheck"):
            scores.best, scores.best_iteration = score, iteration

    def _begin_wait(self, fields: LogFields) -> None:
        self._end_wait(fields)
        self._wait = fields if fields.get("wait_seconds") else None

    def _end_wait(self, fields: LogFields) -> None:
        if self._wait:
            self.stats.wait_seconds += min(self._wait["wait_seconds"], _between(self._wait, fields))
            self._wait = None


def _between(a: LogFields, b: LogFields) -> float:
    return max(0, b["ts"].timestamp() - a["ts"].timestamp())


def summarise(records: Iterable[LogFields | None]) -> Stats:
    accumulator = _Accumulator()
    for fields in records:
        if fields is None:
            accumulator.stats.damaged_lines += 1
        else:
            accumulator.stats.records += 1
            accumulator.add(fields)
    accumulator.end_stretch()
    return accumulator.stats


def combine(runs: list[Stats]) -> Stats:
    """Totals over several runs. Their scores are on different scales, so the result has none."""
    total = Stats()
    for name in ("records", "damaged_lines", "reverted", "seconds", "check_seconds", "wait_seconds"):
        setattr(total, name, sum(getattr(run, name) for run in runs))
    for run in runs:
        total.outcomes.update(run.outcomes)
        total.errors.update(run.errors)
        total.interventions.update(run.interventions)
        for model, work in run.models.items():
            total.models[model] = _add_up((total.models[model], work))
    return total


def to_fields(stats: Stats) -> dict[str, Any]:
    rate = stats.productive_per_hour
    return {
        "run": stats.run,
        "goal": stats.goal,
        "began": stats.began and timestamp(stats.began),
        "iterations": stats.total.iterations,
        "tasks": {"done": stats.tasks.done, "total": stats.tasks.total} if stats.tasks.total else None,
        "outcomes": dict(stats.outcomes),
        "reverted": stats.reverted,
        "errors": stats.errors.total(),
        "errors_by_class": dict(stats.errors),
        "interventions": stats.interventions.total(),
        "interventions_by_kind": dict(stats.interventions),
        "productive_per_hour": rate and round(rate, 3),
        "score": vars(stats.score),
        **_rounded(vars(stats.total.spend)),
        "seconds": round(stats.seconds, 3),
        "time": _rounded(stats.time),
        "models": {model: _rounded(asdict(work)) for model, work in stats.models.items()},
        "damaged_lines": stats.damaged_lines,
    }


def _rounded(amounts: dict[str, Any]) -> dict[str, Any]:
    """Round away the noise that adding floats leaves."""
    return {name: amount and round(amount, 6) for name, amount in amounts.items()}
