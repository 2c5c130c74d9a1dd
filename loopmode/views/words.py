"""How every view words times, money and results, so that they agree."""

import time
from typing import Literal

from loopmode.core.records import Check, Spend
from loopmode.core.state import State, tokens
from loopmode.core.text import number, one_line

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
    return "" if check.score is None else f"score {number(check.score)}"


def scores(state: State) -> str:
    if state.score is None or state.best_score is None:
        return ""
    stale = " (stale)" if state.check.score is None else ""
    first = state.first_check.score
    return joined(
        number(state.score) + stale,
        f"best {number(state.best_score)} at #{state.best_iteration}",
        None if first is None else f"baseline {number(first)}",
    )


def agent_label(agent: str, model: str | None) -> str:
    return one_line(agent, 40) + (f" ({one_line(model, 60)})" if model else "")


def next_step(phase: str, budget: str | None) -> str:
    """What to type when no runner is live."""
    if phase == "paused" and budget:
        return f"`loop resume` with a higher {budget} carries on, and `loop report` shows what happened."
    return {
        "new": "`loop run` starts it.",
        "done": "`loop report` writes it up, and `loop diff N` shows an iteration.",
    }.get(phase, "`loop resume` carries on, and `loop report` shows what happened.")
