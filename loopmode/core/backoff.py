"""How long to wait after a failed turn. The answer is never "give up"."""

from loopmode.core.records import Failed, Failure
from loopmode.core.settings import Settings
from loopmode.core.state import State

JITTER = 0.2
RESET_MARGIN_SECONDS = 60  # A reset stated as 3:13 may come at any time in that minute.
UNKNOWN_RESET_FACTOR = 12  # With no time to go by, the first probe waits this many times `backoff_base`.
OVERFLOWS_TO_FATAL = 3
_TOO_LARGE = "Shorten the goal, the goal file or the standing steering, or use a model with a larger context."


def doubled(base: float, times: int, ceiling: float) -> float:
    return min(base * 2.0 ** min(times, 40), max(base, ceiling))


def respond(state: State, failure: Failure, settings: Settings, *, iteration: int, now: float, jitter: float) -> Failed:
    """Decide how long to wait after a failure. `jitter` is a random number from 0 to 1."""
    kind, fix, fallback_for = failure.kind, failure.fix, None
    if kind == "overflow" and state.overflow_streak + 1 >= OVERFLOWS_TO_FATAL:
        kind, fix = "fatal", _TOO_LARGE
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
        fix=fix,
    )


def _limit_wait(state: State, failure: Failure, settings: Settings, now: float) -> float:
    """Return the wait for a limit. Stated times can be wrong, so it is never longer than `limit_probe`."""
    if failure.reset_at is None:
        wait = doubled(settings.backoff_base * UNKNOWN_RESET_FACTOR, state.limit_streak, settings.limit_probe)
    elif (wait := failure.reset_at + RESET_MARGIN_SECONDS - now) <= 0:
        wait = doubled(settings.backoff_base, state.limit_streak, settings.limit_probe)
    return min(max(wait, settings.backoff_base), settings.limit_probe)
