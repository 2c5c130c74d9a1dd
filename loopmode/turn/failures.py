"""Sorts a failed turn into a class: `transient`, `limit`, `overflow` or `fatal`.

The user's patterns come first, then the agent's typed fields, then the message. The order among the messages matters,
because they borrow each other's words: a throttle says "too many tokens", and an empty account says "quota".
"""

import re
from datetime import datetime

from loopmode.core.events import Error, FailureClass
from loopmode.core.records import Failure
from loopmode.core.settings import Settings
from loopmode.core.text import head, plain, tail
from loopmode.turn.reset_times import FURTHEST_SECONDS, read_reset

LONG_THROTTLE_SECONDS = 30  # A shorter one is only waited out: it needs no margin, fallback or alert.
READ_CHARACTERS = 4_000  # From each end of a message.
MESSAGE_CHARACTERS = 600
ERROR_ONLY_CHARACTERS = 2_000

LOGIN_FIX = "Log in to the agent again, or set a valid API key."
BILLING_FIX = "Add credit to the account, or choose another with --model or --agent."
MODEL_FIX = "Choose a model that this account can use with --model."
ROOT_FIX = "Run it as an ordinary user, or in a container."
NESTED_FIX = "Start `loop` from an ordinary terminal, outside any agent."
TRUST_FIX = "Run the agent once by hand in this folder, and trust the folder."
COMMAND_FIX = "Check the command that --agent gives."
GENERAL_FIX = "Run the agent by hand in this folder to see what it needs."


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_NOT_A_LIMIT = _any(r"not your usage limit|disk quota|you've used \d\d?% of your")
_NO_CREDIT = _any(r"insufficient_quota", r"exceeded your current quota.{0,200}platform\.openai\.com")
_PERIOD = r"(?:usage|session|spend(?:ing)?|hourly|daily|weekly|monthly|plan|\d{1,3}[- ]hour)"
_WAS = r"(?:(?:has been|has|was|is) )?"
_SPENT = r"(?:exceeded|exhausted|used up)"
_LIMIT = _any(
    r"(?:hit|reached|exceeded) your (?:(?!rate|context)[\w'-]{1,20} ){0,3}(?:limits?|cap\b|quota)",
    rf"{_PERIOD}[ _](?:(?:request|token|message) )?(?:limit|quota|cap|allowance)[ _]{_WAS}(?:reached|hit\b|{_SPENT})",
    r"(?<![\w-] )\blimit reached(?! for)",
    r"out of (?:extra usage|usage|messages)",
    r"limit will reset",
    r"exhausted your (?:\w{1,20} )?(?:capacity|quota)",
    r"exceeded your current quota",
    rf"quota {_WAS}{_SPENT}(?!.{{0,120}}per ?min)",
    r"too many (?:tokens|requests) per day",
    r"(?:tokens|requests|models)[- ]per[- ]day",
    r"usage_?limit_?(?:reached|exceeded)",
)
_FATAL = {
    BILLING_FIX: _any(
        _NO_CREDIT.pattern,
        r"credit balance is too low",
        r"insufficient[ _](?:credits?|balance|funds)",
        r"(?:out of|requires more|no remaining) credits",
        r"payment required|billing_(?:error|not_active|hard_limit)",
        rf"extra usage is required|(?:account|organization) {_WAS}(?:suspended|disabled|deactivated)",
    ),
    LOGIN_FIX: _any(
        r"not (?:logged|signed) in|please (?:run /login|(?:log|sign) ?in)",
        r"(?:invalid|incorrect|missing|no)[ _](?:x-)?api[ _-]?key",
        rf"api[ _]key {_WAS}(?:not (?:valid|found|set)|invalid|missing|expired)",
        r"(?:oauth|access|refresh) (?:token|session) (?:has |was |is )?(?:been )?(?:expired|revoked|already used)",
        r"401 unauthori[sz]ed|unauthenticated",
        r"set an auth method|no auth credentials",
        r"authentication[ _]?(?:error|failed|required)",
    ),
    MODEL_FIX: _any(
        r"issue with the selected model",
        r"(?:unknown|invalid|unsupported|no such) model\b|model_?not_?found|not a valid model",
        r"model\b.{0,80}\b(?:not found|does not exist|is not supported)",
    ),
    COMMAND_FIX: _any(r"^the agent exited with code (?:12[67]\b|2: \S{1,200}: (?:can't open file|0: cannot open))"),
    ROOT_FIX: _any(r"cannot be used with root"),
    NESTED_FIX: _any(r"cannot be launched inside another"),
    TRUST_FIX: _any(r"not (?:inside|running in) a trusted directory"),
}
_THROTTLE = _any(
    r"rate[ _-]?limit|throttl|too many requests|resource[ _]exhausted|temporarily limiting requests",
    r"too many tokens, please wait|(?:tokens|requests) per min",
)
_TOO_LARGE = _any(r"request[ _]too[ _]large")  # Even against a rate limit, the same input will never fit.
_OVERFLOW = _any(
    r"(?:prompt|conversation|input) (?:is )?too long",
    r"(?:\b\w{1,20} )?ran out of room",
    rf"context[ _]?(?:length|window|size|limit)[ _]?{_WAS}(?:exceeded|reached|full)",
    r"(?:exceed(?:s|ed)?|(?:greater|longer|larger) than) (?:the )?(?:[\w']{1,20} ){0,3}context",
    r"exceeds the maximum number of tokens|token count of \d{1,12} exceeds",
    r"maximum (?:context|prompt) length",
)
_OUTAGE = _any(
    r"repeated 529 overloaded errors|overloaded|at capacity|no capacity available|request rejected \(429\)",
    r"internal ?server ?error|service unavailable|bad gateway|gateway time-?out",
    r"request timed out|unable to connect|fetch failed|socket hang up|stream disconnected|no messages returned",
    r"connection ?(?:error|reset|refused)|\bE(?:CONNRESET|CONNREFUSED|TIMEDOUT|NOTFOUND|AI_AGAIN)\b",
)
_STATUS = _any(
    r"(?:^|code \d{1,3}: |\b(?:error|status|code|http(?:/[\d.]{1,3})?|rejected)[\"':= (]{1,4})([45]\d\d)(?![\w-]|\.\d)"
)
_STATUS_FIXES = {401: LOGIN_FIX, 402: BILLING_FIX, 403: LOGIN_FIX, 404: MODEL_FIX}
_RATIONED = _any(r"limit|quota|allowance|usage|credits|budget|(?:tokens|requests|messages) (?:left|remaining)|\bcap\b")


def classify(error: Error, now: datetime, settings: Settings) -> Failure:
    """`now` is in the local zone, which is what a reset time without a zone means."""
    message = _flatten(error.message)
    text = message.replace("’", "'")
    status = error.status or (int(found[1]) if (found := _STATUS.search(text)) else None)
    reset_at = _typed_reset(error, now) or read_reset(text, now)
    wait_seconds = None if reset_at is None else reset_at - now.timestamp()
    kind = _users_class(message, settings) or error.kind or _class_of(text, status, wait_seconds)
    # Any other time in a message, such as a crash's, is not about when to come back.
    is_hint = kind == "transient" and (error.retry_seconds is not None or _is_throttle(text, status))
    return Failure(
        kind,
        _shorten(message, MESSAGE_CHARACTERS) or "the agent failed and gave no reason",
        reset_at=reset_at if kind == "limit" or is_hint else None,
        fix=(_fix(text) or _STATUS_FIXES.get(status or 0, GENERAL_FIX)) if kind == "fatal" else "",
    )


def _flatten(message: str) -> str:
    return " ".join(plain(_shorten(message, 2 * READ_CHARACTERS)).split())


def _shorten(text: str, limit: int) -> str:
    """The cause may be at either end: a provider leads with it, and a crash ends with it."""
    return text if len(text) <= limit else head(text, limit // 2) + tail(text, limit // 2)[1:]


def _typed_reset(error: Error, now: datetime) -> float | None:
    reset_at = error.reset_at or (None if error.retry_seconds is None else now.timestamp() + error.retry_seconds)
    return reset_at if reset_at and abs(reset_at - now.timestamp()) < FURTHEST_SECONDS else None


def _users_class(message: str, settings: Settings) -> FailureClass | None:
    patterns: dict[FailureClass, tuple[str, ...]] = {
        "limit": settings.limit_patterns,
        "fatal": settings.fatal_patterns,
        "overflow": settings.overflow_patterns,
    }
    return next((kind for kind in patterns if any(re.search(p, message, re.IGNORECASE) for p in patterns[kind])), None)


def _class_of(text: str, status: int | None, wait_seconds: float | None) -> FailureClass:
    is_long = wait_seconds is not None and wait_seconds >= LONG_THROTTLE_SECONDS
    if _NOT_A_LIMIT.search(text):
        return "transient"
    if _LIMIT.search(text) and not _NO_CREDIT.search(text):
        return "limit"
    if _fix(text):
        return "fatal"
    if _TOO_LARGE.search(text):
        return "overflow"
    if _is_throttle(text, status):
        return "limit" if is_long else "transient"
    if status == 413 or _OVERFLOW.search(text):
        return "overflow"
    if is_long and _RATIONED.search(text):
        return "limit"
    return "fatal" if status in _STATUS_FIXES else "transient"


def _is_throttle(text: str, status: int | None) -> bool:
    return status == 429 or bool(_THROTTLE.search(text))


def _fix(text: str) -> str | None:
    return next((fix for fix, pattern in _FATAL.items() if pattern.search(text)), None)


_KNOWN = (_LIMIT, *_FATAL.values(), _THROTTLE, _TOO_LARGE, _OVERFLOW, _OUTAGE)
_LABELLED = _any(
    r"\W{0,4}(?:(?:api |fatal |http )?error\b ?(?:code ?)?[:\]({\d]|[\w.]{1,60}(?:Error|Exception)(?::|$))"
)
# The words that providers put before a known phrase. An agent that reports on its work starts otherwise.
_LEAD_IN = _any(
    r"\W{0,4}(?:(?:you|you've|you're|your|have|are|the|this|there's|an|server|is|selected|model|model's"
    r"|\w{1,20} ai|api|please|input|request|litellm|weekly|monthly|daily|[45]\d\d)\W{1,3}){0,4}"
)
_NARRATIVE = _any(
    r"\b(?:I|we|now|added|fixed|handle[sd]|handling|implemented|tests?|works|done|already (?!used))\b",
    r"LOOP_[A-Z]{1,20}:|```|\w\.(?:py|js|ts|go|rs|md)\b",
)
_PHRASE_GOES_ON = _any(r"(?:ing|er|ers|s)\b| (?:errors?|responses?|logic|middleware|is|are|was|were|looks|should)\b")


def provider_error(output: str) -> str | None:
    """For an agent with no error channel: the provider's error, if that is all that it printed."""
    if len(output) > 2 * ERROR_ONLY_CHARACTERS or len(message := _flatten(output)) > ERROR_ONLY_CHARACTERS:
        return None
    text = message.replace("’", "'")
    phrases = [found for pattern in _KNOWN if (found := pattern.search(text))]
    if _LABELLED.match(text):
        is_error = bool(phrases or _STATUS.search(text)) and "LOOP_" not in text
    else:
        is_error = not _NARRATIVE.search(text) and any(
            _LEAD_IN.fullmatch(text, 0, phrase.start()) and not _is_topic(text, phrase) for phrase in phrases
        )
    return message if is_error else None


def _is_topic(text: str, phrase: re.Match[str]) -> bool:
    """As in "Rate limiting is next". What follows a statement of the maximum is its value."""
    return bool(_PHRASE_GOES_ON.match(text, phrase.end())) and "maximum" not in phrase[0].lower()
