"""How every view words times, money and results, so that they agree."""

import time
from typing import Literal

from loopmode.core.ranking import score_in_words
from loopmode.core.records import Check, Spend, TaskList
from loopmode.core.state import State, tokens
from loopmode.core.text import number, one_line, plain, some

Tone = Literal["plain", "quiet", "good", "warn", "bad"]

OUTCOME_TONES: dict[str, Tone] = {"progress": "good", "regression": "bad", "stuck": "warn", "no_change": "quiet"}
PHASE_TONES: dict[str, Tone] = {
    "new": "quiet",
    "preparing": "plain",
    "working": "good",
    "checking": "plain",
    "waiting": "warn",
    "paused": "warn",
    "stopped": "quiet",
    "interrupted": "bad",
    "done": "good",
}
STYLES: dict[Tone, str] = {"plain": "cyan", "quiet": "dim", "good": "green", "warn": "yellow", "bad": "red"}
_YEAR_9000 = 221_845_392_000
_VERDICTS = {"pass": "check passes", "fail": "check fails", "error": "check could not run"}


def joined(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)


def clamp_to_calendar(moment: float) -> float:
    """Limit a time to what dates can hold. A provider's reset, or a user's delay, can lie beyond that."""
    return min(max(moment, 0), _YEAR_9000)


def local(moment: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(form, time.localtime(clamp_to_calendar(moment)))


def clock(moment: float, now: float) -> str:
    """A local time, with its day unless that is today."""
    today = local(moment, "%F") == local(now, "%F")
    return local(moment, "%H:%M:%S" if today else "%a %d %b %H:%M")


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def compact(amount: int) -> str:
    """Shorten a count: 950, 12.3k, 4.1M."""
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if amount >= size:
            return f"{amount // size}.{amount % size * 10 // size}{suffix}"
    return str(amount)


def spent(spend: Spend) -> str:
    """Cost and tokens in words. Empty where the agent reports nothing."""
    used = tokens(spend)
    return joined(
        None if spend.cost_usd is None else dollars(spend.cost_usd),
        None if used is None else f"{compact(used)} tokens",
    )


def verdict(check: Check) -> str:
    """A check's result in words. Empty where the run has no check."""
    if check.check is None:
        return ""
    plain_exit = check.check != "error" and check.check_detail.removeprefix("exit ").isdigit()
    detail = f" ({one_line(check.check_detail)})" if check.check_detail and not plain_exit else ""
    return _VERDICTS[check.check] + detail


def scored(check: Check) -> str:
    """A result's score, and its counts in words."""
    has_own_score = check.score is not None and not check.is_counted
    return joined(
        f"score {score_in_words(check)}" if has_own_score else None, check.counts.words if check.counts else None
    )


def scores(state: State) -> str:
    """The latest score, the best and the baseline's."""
    if state.score is None or state.best_score is None:
        return ""
    latest = score_in_words(state.check)
    if state.check.score is None:
        latest = "no counts" if state.best.is_counted else f"{number(state.score)} (stale)"
    return joined(
        latest,
        f"best {score_in_words(state.best)} at #{state.best_iteration}",
        None if state.first_check.score is None else f"baseline {score_in_words(state.first_check)}",
    )


def tasks_done(tasks: TaskList) -> str:
    """As in "3 of 7". Empty where the run has no tasks."""
    return f"{tasks.done:,} of {tasks.total:,}" if tasks.total else ""


def failing(check: Check) -> str:
    return some(check.counts.failing, 5) if check.counts else ""


def caveat_of_best(state: State) -> str:
    """Says so if the best may owe something to a change in what the check runs."""
    if not state.best_changed_programs:
        return ""
    return f"the best was won after the agent changed {some(state.best_changed_programs)}, which the check runs"


def agent_label(agent: str, model: str | None) -> str:
    return one_line(agent, 40) + (f" ({one_line(model, 60)})" if model else "")


def where_the_work_is(worktree: str | None, archived: str | None = None) -> str:
    """Completes "The work is", and says what to do with it."""
    run = f" --run {archived}" if archived else ""
    if worktree:
        return (
            f"in {plain(worktree)}. `loop apply{run}` merges it into your files, and `loop ship{run}` makes a branch."
        )
    return f"in your files. `loop diff all{run}` shows it, and `loop ship{run}` makes a branch."


def next_step(phase: str, budget: str | None) -> str:
    """What to type when no runner is live."""
    if phase == "paused" and budget:
        return f"`loop resume` with a higher {budget} carries on, and `loop report` shows what happened."
    return {
        "new": "`loop run` starts it.",
        "done": "`loop report` writes it up, and `loop diff N` shows an iteration.",
    }.get(phase, "`loop resume` carries on, and `loop report` shows what happened.")
