"""Sorts a failed turn into a class: `transient`, `limit`, `overflow` or `fatal`.

The first of these that says anything decides: the user's patterns, the agent's typed fields, the provider's words, and
the bare HTTP status. What none of them explains, or what the words explain in two ways, is retried, and `core.backoff`
judges it by whether it repeats.
"""

import re
from dataclasses import replace
from datetime import datetime

from loopmode.core.events import Error, FailureClass
from loopmode.core.records import Failure
from loopmode.core.settings import Settings
from loopmode.core.text import head, plain, tail
from loopmode.turn import wordings
from loopmode.turn.error_json import without_json
from loopmode.turn.reset_times import FURTHEST_SECONDS, read_reset

LONG_THROTTLE_SECONDS = 30  # A shorter one is only waited out: it needs no margin, fallback or alert.
READ_CHARACTERS = 4_000  # From each end of a message.
MESSAGE_CHARACTERS = 600

GENERAL_FIX = "Run the agent by hand in this folder to see what it needs."
_STATUS_FIXES = {401: wordings.LOGIN_FIX, 402: wordings.BILLING_FIX, 403: wordings.LOGIN_FIX, 404: wordings.MODEL_FIX}


def classify(error: Error, now: datetime, settings: Settings) -> Failure:
    """Classify an error. `now` is in the local zone, which is what a reset time without a zone means."""
    message = flatten(error.message)
    text = message.replace("’", "'")
    status = error.status or (int(found[1]) if (found := wordings.STATUS.search(text)) else None)
    reset_at = _typed_reset(error, now) or read_reset(text, now)
    is_long = reset_at is not None and reset_at - now.timestamp() >= LONG_THROTTLE_SECONDS
    kind = _by_users_patterns(message, settings) or error.kind
    is_doubtful = False
    if kind is None and (status or not wordings.BROKEN_PROGRAM.search(text)):
        kind = (
            _by_words(text, status, is_long=is_long)
            or _by_status(status, is_long=is_long)
            or _by_hints(text, status, error)
        )
        is_doubtful = kind == "fatal" and _may_also_pass(text, status)
    # Any other time in a message, such as a crash's, is not about when to come back.
    is_throttle = status == 429 or wordings.THROTTLE.search(text)
    is_hint = (kind == "transient" or is_doubtful) and (error.retry_seconds is not None or is_throttle)
    failure = Failure(
        kind or "transient",
        _shorten(flatten(without_json(message)), MESSAGE_CHARACTERS) or "the agent failed and gave no reason",
        reset_at=reset_at if kind == "limit" or is_hint else None,
        fix=(_fix(text) or _STATUS_FIXES.get(status or 0, GENERAL_FIX)) if kind == "fatal" else "",
        unexplained=kind is None,
    )
    return fatal_if_repeated(failure) if is_doubtful else failure


def fatal_if_repeated(failure: Failure) -> Failure:
    """Leave it to repetition to confirm a fatal failure. It keeps its fix for then."""
    return replace(failure, kind="transient", unexplained=True) if failure.kind == "fatal" else failure


def flatten(message: str) -> str:
    """Reduce a message to one plain line of bounded length."""
    return " ".join(plain(_shorten(message, 2 * READ_CHARACTERS)).split())


def _shorten(text: str, limit: int) -> str:
    """Keep both ends of a text. A provider leads with the cause, and a crash ends with it."""
    return text if len(text) <= limit else head(text, limit // 2) + tail(text, limit // 2)[1:]


def _typed_reset(error: Error, now: datetime) -> float | None:
    reset_at = error.reset_at or (None if error.retry_seconds is None else now.timestamp() + error.retry_seconds)
    return reset_at if reset_at and abs(reset_at - now.timestamp()) < FURTHEST_SECONDS else None


def _by_users_patterns(message: str, settings: Settings) -> FailureClass | None:
    patterns: dict[FailureClass, tuple[str, ...]] = {
        "limit": settings.limit_patterns,
        "fatal": settings.fatal_patterns,
        "overflow": settings.overflow_patterns,
    }
    return next((kind for kind in patterns if any(re.search(p, message, re.IGNORECASE) for p in patterns[kind])), None)


def _by_words(text: str, status: int | None, *, is_long: bool) -> FailureClass | None:
    """Class a message by its words. The order matters: a throttle says "too many tokens", an empty account "quota"."""
    if wordings.NOT_A_LIMIT.search(text):
        return "transient"
    if wordings.LIMIT.search(text) and not wordings.NO_CREDIT.search(text):
        return "limit"
    if _fix(text):
        return "fatal"
    if wordings.TOO_LARGE.search(text):
        return "overflow"
    if wordings.THROTTLE.search(text):
        return "limit" if is_long else "transient"
    if wordings.OVERFLOW.search(text) and status != 429:  # Token throttles are worded much like overflows.
        return "overflow"
    if is_long and wordings.RATIONED.search(text):
        return "limit"
    return "transient" if wordings.OUTAGE.search(text) and status != 429 else None


def _may_also_pass(text: str, status: int | None) -> bool:
    """Whether a message with fatal words also shows a throttle or an outage, as "Rate limit, please top up" does."""
    if _fix(text) in (None, wordings.SERVER_FIX) or wordings.NO_CREDIT.search(text):
        return False
    words = wordings.NAME_OF_429.sub("", text)
    return (status or 0) >= 500 or any(
        it.search(words) for it in (wordings.THROTTLE, wordings.OUTAGE, wordings.NETWORK)
    )


def _by_status(status: int | None, *, is_long: bool) -> FailureClass | None:
    if status is None:
        return None
    if status == 429:
        return "limit" if is_long else "transient"
    if status == 413:
        return "overflow"
    if status in _STATUS_FIXES:
        return "fatal"
    return "transient" if status >= 500 or status in (408, 409, 425) else None


def _by_hints(text: str, status: int | None, error: Error) -> FailureClass | None:
    """Recognise a passing fault by weaker signs: a word about the network, or a time to come back.

    Any 4xx that is left by now shows that the provider was reached and refused the request, so these do not explain it.
    """
    if status and status >= 400:
        return None
    is_named = wordings.NETWORK.search(text) or wordings.WRAPPER.search(text)
    is_hinted = error.retry_seconds is not None or wordings.PASSING.search(wordings.NAMES.sub("", text))
    return "transient" if is_named or is_hinted else None


def _fix(text: str) -> str | None:
    return next((fix for fix, pattern in wordings.FATAL.items() if pattern.search(text)), None)
