"""Sums a log up in one pass, in memory that does not grow with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, get_args

from loopmode.core.records import Outcome, Spend, timestamp
from loopmode.views.stats.log_rows import INTERVENTIONS, Row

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
class Work:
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

    def charge(self, row: Row) -> None:
        if (tokens := row.get("input_tokens")) is not None:
            self.input_tokens = (self.input_tokens or 0) + tokens
        if (tokens := row.get("output_tokens")) is not None:
            self.output_tokens = (self.output_tokens or 0) + tokens
        if (cost := row.get("cost_usd")) is not None:
            self.cost_usd = (self.cost_usd or 0) + cost


def _together(works: Iterable[Work]) -> Work:
    total = Work()
    for work in works:
        for name in Work.__slots__:
            if (amount := getattr(work, name)) is not None:
                setattr(total, name, (getattr(total, name) or 0) + amount)
    return total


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
    records: int = 0
    damaged_lines: int = 0
    reverted: int = 0
    outcomes: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(get_args(Outcome), 0)))
    errors: Counter[str] = field(default_factory=Counter)
    interventions: Counter[str] = field(default_factory=Counter)
    models: defaultdict[str, Work] = field(default_factory=lambda: defaultdict(Work))
    seconds: float = 0  # Running time: waits count, and downtime does not.
    check_seconds: float = 0
    wait_seconds: float = 0
    score: Scores = field(default_factory=Scores)
    curve: Curve = field(default_factory=Curve)

    @property
    def total(self) -> Work:
        return _together(self.models.values())

    @property
    def time(self) -> dict[str, float]:
        """Where the running time went."""
        known = {"agent": self.total.seconds, "check": self.check_seconds, "waiting": self.wait_seconds}
        return {**known, "other": max(0, self.seconds - sum(known.values()))}

    @property
    def productive_per_hour(self) -> float | None:
        return self.outcomes["progress"] * 3600 / self.seconds if self.seconds else None


class _Tally:
    """What has to be remembered between rows."""

    def __init__(self) -> None:
        self.stats = Stats()
        self._iterations = 0
        self._model = "unknown"  # Of the open turn.
        self._charged = False  # The open turn's spend was in its `turn_end`, which its `iteration` repeats.
        self._since: Row | None = None  # Where the present stretch of running time began.
        self._wait: Row | None = None  # The record that announced the present wait.
        self._last: Row | None = None
        self._scale: str | None = None

    def add(self, row: Row) -> None:
        event = row["event"]
        if event == "turn":
            self._model, self._charged = row.get("model") or row.get("agent") or "unknown", False
            self._end_wait(row)
        elif event == "turn_end":
            self._turn_end(row)
        elif event == "iteration":
            self._iteration(row)
        else:
            self._rare(row)
        if self._last is None:
            self.stats.began = row["ts"].timestamp()
            self._since = None if event in ("goal", "stop") else row
        self._last = row

    def end_stretch(self) -> None:
        if self._since and self._last:
            self.stats.seconds += _between(self._since, self._last)
            self._end_wait(self._last)
        self._since = None

    def _turn_end(self, row: Row) -> None:
        self._model, self._charged = row.get("model") or self._model, True
        work = self.stats.models[self._model]
        work.charge(row)
        work.seconds += row.get("seconds", 0)
        if row.get("alarms"):
            self.stats.interventions["guardian"] += 1

    def _iteration(self, row: Row) -> None:
        stats, check_seconds = self.stats, row.get("check_seconds", 0)
        if not self._charged:
            self._model = row.get("model") or row.get("agent") or "unknown"
            stats.models[self._model].charge(row)
            stats.models[self._model].seconds += max(0, row.get("seconds", 0) - check_seconds)
        self._charged = False
        self._since = self._since or row
        self._iterations += 1
        work = stats.models[self._model]
        work.iterations += 1
        work.progress += row["outcome"] == "progress"
        stats.outcomes[row["outcome"]] += 1
        stats.reverted += row.get("reverted", False)
        stats.check_seconds += check_seconds
        if row.get("reason") in INTERVENTIONS:
            stats.interventions[row["reason"]] += 1
        self._begin_wait(row)
        self._score(row)

    def _rare(self, row: Row) -> None:
        stats = self.stats
        match row["event"]:
            case "goal":
                stats.run, stats.goal = row.get("run"), row.get("goal")
            case "start":
                self.end_stretch()  # Still open after a crash.
                self._since = row
                stats.score.minimize = row.get("minimize", False)
            case "stop":
                self._last = self._last and row
                self.end_stretch()
            case "baseline" | "recheck":
                stats.check_seconds += row.get("check_seconds", 0)
                if self._scale not in (None, row.get("scale")):
                    stats.score.best = stats.score.best_iteration = None
                    stats.score.rescaled_at = self._iterations
                self._scale = row.get("scale")
                self._score(row)
            case "error":
                stats.errors[row.get("kind", "unknown")] += 1
                stats.models[self._model].errors += 1
                self._begin_wait(row)
            case "checkpoint" if any(map(row.get, ("cost_usd", "input_tokens", "output_tokens"))):
                stats.models[row.get("model") or "checkpoint writer"].charge(row)

    def _score(self, row: Row) -> None:
        score, scores = row.get("score"), self.stats.score
        if score is None:
            return
        iteration = row.get("iteration", self._iterations)
        self.stats.curve.add((max(iteration, self._iterations), score))  # pi-loop-mode numbers each run from 1.
        scores.first, scores.last = score if scores.first is None else scores.first, score
        better = scores.best is None or (score < scores.best if scores.minimize else score > scores.best)
        # The runner's own verdict comes first, since it knows the tolerance.
        if scores.best is None or row.get("new_best", better and row["event"] != "recheck"):
            scores.best, scores.best_iteration = score, iteration

    def _begin_wait(self, row: Row) -> None:
        self._end_wait(row)
        self._wait = row if row.get("wait_seconds") else None

    def _end_wait(self, row: Row) -> None:
        if self._wait:
            self.stats.wait_seconds += min(self._wait["wait_seconds"], _between(self._wait, row))
            self._wait = None


def _between(a: Row, b: Row) -> float:
    return max(0, b["ts"].timestamp() - a["ts"].timestamp())


def summarise(rows: Iterable[Row | None]) -> Stats:
    tally = _Tally()
    for row in rows:
        if row is None:
            tally.stats.damaged_lines += 1
        else:
            tally.stats.records += 1
            tally.add(row)
    tally.end_stretch()
    return tally.stats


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
            total.models[model] = _together((total.models[model], work))
    return total


def to_fields(stats: Stats) -> dict[str, Any]:
    rate = stats.productive_per_hour
    return {
        "run": stats.run,
        "goal": stats.goal,
        "began": stats.began and timestamp(stats.began),
        "iterations": stats.total.iterations,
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
        "models": {
            model: _rounded({name: getattr(work, name) for name in Work.__slots__})
            for model, work in stats.models.items()
        },
        "damaged_lines": stats.damaged_lines,
    }


def _rounded(amounts: dict[str, Any]) -> dict[str, Any]:
    """Without the noise that adding floats leaves."""
    return {name: amount and round(amount, 6) for name, amount in amounts.items()}
