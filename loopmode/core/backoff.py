"""How long to wait after a failed turn, and when repetition shows that a failure is permanent."""

import re

from loopmode.core.records import Failed, Failure
from loopmode.core.settings import Settings
from loopmode.core.state import State

JITTER = 0.2
RESET_MARGIN_SECONDS = 60  # A reset stated as 3:13 may come at any time in that minute.
UNKNOWN_RESET_FACTOR = 12  # With no time to go by, the first probe waits this many times `backoff_base`.
OVERFLOWS_TO_FATAL = 3
REPEATS_TO_FATAL = 3
FAILURES_TO_NOTIFY = 8  # In a row. With the default waits that is about ten minutes.
SAME_SHARE = 0.8  # Of their words, for two messages to be the same refusal.
_TOO_LARGE = "Use a model with a larger context, or shorten the goal, the goal file or the standing steering."
_REPEATED = f"It failed in the same way {REPEATS_TO_FATAL} times. Run the agent by hand here to see what it needs."


def doubled(base: float, times: int, ceiling: float) -> float:
    return min(base * 2.0 ** min(times, 40), max(base, ceiling))


def respond(state: State, failure: Failure, settings: Settings, *, iteration: int, now: float, jitter: float) -> Failed:
    """Decide how long to wait after a failure. `jitter` is a random number from 0 to 1."""
    kind, fix, fallback_for = failure.kind, failure.fix, None
    if kind == "overflow" and state.overflow_streak + 1 >= OVERFLOWS_TO_FATAL:
        kind, fix = "fatal", _TOO_LARGE
    repeats = _repeats(state.failure, failure) if state.error_streak else int(failure.unexplained)
    if repeats >= REPEATS_TO_FATAL and not state.worked:
        kind, fix = "fatal", fix or _REPEATED
    wait = min(doubled(settings.backoff_base, state.error_streak, settings.backoff_max), settings.backoff_max)
    wait *= 1 + JITTER * jitter
    if state.turn and state.turn.role == "rescue":
        pass  # The normal model goes next, and need not wait out the rescuer's limit.
    elif kind == "overflow":
        wait = wait if state.failure else 0  # The next input is a different one.
    elif kind != "limit":
        wait = max(wait, min((failure.reset_at or now) - now, settings.limit_probe))
    elif state.turn and state.turn.fallback:  # Both are out: wait for whichever is back first.
        main_is_back = max(wait, (state.fallback_until or now) - now)
        has_time = (failure.reset_at or now) > now
        wait = min(main_is_back, _limit_wait(state, failure, settings, now)) if has_time else main_is_back
    elif state.turn and (settings.fallback_model or settings.fallback_agent):
        wait, fallback_for = 0, _limit_wait(state, failure, settings, now)
    else:
        wait = _limit_wait(state, failure, settings, now)
    return Failed(
        iteration=iteration,
        kind=kind,
        message=failure.message,
        wait_seconds=round(wait, 3),
        reset_at=failure.reset_at if kind == "limit" else None,
        fallback_for=fallback_for,
        fix=fix if kind == "fatal" else "",
        repeats=repeats,
    )


def _repeats(last: Failed | None, failure: Failure) -> int:
    """Count the times in a row that an unexplained failure has come. Its ids and times differ each time."""
    if not failure.unexplained or last is None:
        return int(failure.unexplained)
    earlier, later = (set(re.findall(r"\b[^\W\d]+\b", it.message)) for it in (last, failure))
    is_same = len(earlier & later) >= SAME_SHARE * max(len(earlier), len(later))
    return last.repeats + 1 if is_same else 1


def _limit_wait(state: State, failure: Failure, settings: Settings, now: float) -> float:
    """Return the wait for a limit. Stated times can be wrong, so it is never longer than `limit_probe`."""
    if failure.reset_at is None:
        wait = doubled(settings.backoff_base * UNKNOWN_RESET_FACTOR, state.limit_streak, settings.limit_probe)
    elif (wait := failure.reset_at + RESET_MARGIN_SECONDS - now) <= 0:
        wait = doubled(settings.backoff_base, state.limit_streak, settings.limit_probe)
    return min(max(wait, settings.backoff_base), settings.limit_probe)
