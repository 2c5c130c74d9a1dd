"""Why a run ends, and with which exit code."""

import signal
from dataclasses import dataclass, replace

from loopmode.core import text
from loopmode.core.durations import show_duration
from loopmode.core.policy import no_better_for
from loopmode.core.records import FAULT, SETUP_FAULT, UNFINISHED, Spend, Stop
from loopmode.core.settings import Settings
from loopmode.core.state import State, add_spend, running_seconds, tokens


@dataclass(frozen=True)
class UsedUp:
    """A budget that is used up: its flag, and its amount as the user wrote it."""

    flag: str
    amount: str

    def __str__(self) -> str:
        return f"{self.flag} {self.amount} is used up"


def ending(state: State, settings: Settings, now: float) -> Stop | None:
    """The end that the run has reached by itself, if any."""
    if state.done:
        return Stop(phase="done", reason=_how_it_was_verified(state, settings))
    if stop := failed_setup(state) or out_of_budget(state, settings, now):
        return stop
    if settings.max and state.iteration >= settings.max:
        return _pause(f"--max {settings.max} is reached", settings)
    if out_of_patience(state, settings):
        return _pause(f"--patience ran out: no better in {text.count(no_better_for(state), 'iteration')}", settings)
    return None


def failed_setup(state: State) -> Stop | None:
    """End the run on a fatal failure before any turn has worked, while the operator is still there to fix it."""
    if state.error_streak and state.failure and state.failure.kind == "fatal" and not state.worked:
        return setup_fault(f"{state.failure.message.rstrip('.')}. {state.failure.fix}".strip())
    return None


def out_of_budget(state: State, settings: Settings, now: float) -> Stop | None:
    used_up = used_up_budget(state, settings, now)
    return replace(_pause(str(used_up), settings), budget=used_up.flag) if used_up else None


def used_up_budget(state: State, settings: Settings, now: float, unlogged: Spend | None = None) -> UsedUp | None:
    """The first budget that is used up. `unlogged` is what a running turn has spent."""
    spend = add_spend(state.spend, unlogged) if unlogged else state.spend
    if settings.max_time and time_left(state, settings, now) <= 0:
        return UsedUp("--max-time", show_duration(settings.max_time))
    if settings.max_cost and (spend.cost_usd or 0) >= settings.max_cost * (1 - 1e-9):
        return UsedUp("--max-cost", text.number(settings.max_cost))
    if settings.max_tokens and (tokens(spend) or 0) >= settings.max_tokens:
        return UsedUp("--max-tokens", str(settings.max_tokens))
    return None


def time_left(state: State, settings: Settings, now: float) -> float:
    return (settings.max_time or float("inf")) - running_seconds(state, now)


def out_of_patience(state: State, settings: Settings) -> bool:
    waited = min(no_better_for(state), state.iteration - state.patient_since)
    return settings.patience is not None and waited >= settings.patience


def by_operator(command: str, settings: Settings) -> Stop:
    return Stop(phase="stopped", reason=f"the operator asked to {command}", exit_code=_unfinished(settings))


def by_signal(number: int) -> Stop:
    if number == signal.SIGINT:
        return Stop(phase="stopped", reason="Ctrl-C (SIGINT)", exit_code=128 + number)
    return Stop(phase="interrupted", reason=signal.Signals(number).name, exit_code=128 + number)


def by_crash() -> Stop:
    return Stop(phase="interrupted", reason="the runner died", exit_code=FAULT)


def setup_fault(message: str) -> Stop:
    return Stop(phase="stopped", reason=message, exit_code=SETUP_FAULT)


def _pause(reason: str, settings: Settings) -> Stop:
    return Stop(phase="paused", reason=reason, exit_code=_unfinished(settings))


def _unfinished(settings: Settings) -> int:
    return UNFINISHED if settings.has_end else 0


def _how_it_was_verified(state: State, settings: Settings) -> str:
    proofs = ["a review confirmed the work"] if state.recent and state.recent[-1].review else []
    if state.tasks.total:
        proofs.insert(0, "every task is done")
    if settings.target is not None:
        proofs.insert(0, f"the score reached the target of {text.number(settings.target)}")
    elif settings.check:
        proofs.insert(0, "the check passes")
    return ", and ".join(filter(None, [", ".join(proofs[:-1]), *proofs[-1:]]))
