from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopmode.core.events import Error
from loopmode.core.settings import Settings
from loopmode.turn import failures, wordings
from loopmode.turn.error_replies import provider_error
from loopmode.turn.failures import classify
from loopmode.turn.reset_times import read_reset

NOW = datetime(2026, 6, 10, 12, tzinfo=ZoneInfo("Europe/Berlin"))  # A Wednesday, 10:00 UTC.
HOUR, DAY = 3600, 86400

# A reset is seconds from now, or a time in UTC.
LIMITS = {
    "Claude AI usage limit reached|1781100000": "06-10 14:00",
    "You've hit your limit · resets 5pm (Europe/Vilnius)": "06-10 14:00",
    "You've hit your session limit · resets 3:45pm": "06-10 13:45",
    "You've hit your Opus limit · resets 3:45pm": "06-10 13:45",
    "You've hit your weekly limit · resets Mon 12:00am": "06-14 22:00",
    "You've hit your weekly limit · resets Oct 3, 9am": "10-03 07:00",
    "You've hit your weekly limit · resets Jul 20 at 2am (America/New_York)": "07-20 06:00",
    "5-hour limit reached · resets 2pm (Pacific/Auckland)": "06-11 02:00",
    "Limit reached · resets 11:30am (Asia/Calcutta)": "06-11 06:00",
    "You're out of extra usage · resets 3am (UTC)": "06-11 03:00",
    "Your limit will reset at 1pm (Etc/GMT+5)": "06-10 18:00",
    "You’ve hit your usage limit. Upgrade to Pro, or try again at 3:15 PM.": "06-10 13:15",
    "You’ve hit your usage limit. try again at Jun 11th, 2026 12:27 AM.": "06-10 22:27",
    "You’ve hit your usage limit. try again in 5 days 22 hours 11 minutes.": 5 * DAY + 22 * HOUR + 660,
    "You’ve hit your usage limit. try again at Aug 20, 2026, 7:38 AM": "08-20 05:38",
    "You have hit your ChatGPT usage limit (plus plan). Try again in ~4293 min.": 4293 * 60,
    "You have exhausted your capacity on this model. Your quota will reset after 8h44m7s.": 8 * HOUR + 44 * 60 + 7,
    "You have exhausted your capacity on this model. Your quota will reset after 0s.": 0,
    "You exceeded your current quota, check your plan and billing details. Please retry in 53.812100167s.": 53.812,
    "You exceeded your current quota. Please retry in 19h2m3.5s": 19 * HOUR + 123.5,
    "Weekly usage limit reached. Resets in 5hr 41min.": 5 * HOUR + 41 * 60,
    "Monthly usage limit reached. Resets in 9 days.": 9 * DAY,
    "Usage limit reached for 5 hour. Your limit will reset at 2026-09-09 05:38:28": "09-08 21:38:28",
    "Rate limit reached for model `llama`. Please try again in 40.135999999s.": 40.136,
    "\x1b[31mYou've hit your\n  weekly limit\x1b[0m · resets\n5pm": "06-10 15:00",
    "Team allowance spent; it renews tomorrow at 09:00 UTC": "06-11 09:00",
    "You've reached your API usage limits. You will regain access on 2026-07-01 at 00:00 UTC.": "07-01 00:00",
    "Plan limit hit — quota returns on Friday at 9am (Europe/Paris)": "06-12 07:00",
    "You've reached your usage cap. Access resumes in 2 hours 30 minutes.": 2.5 * HOUR,
    "Daily request limit exceeded. Come back at 14:30 UTC.": "06-10 14:30",
    "Your quota is used up until 5pm.": "06-10 15:00",
    "You are out of messages until 3 PM": "06-10 13:00",
    "You've hit your usage limit at 2026-06-10T09:59:58Z": None,
    "You've hit your individual spend limit": None,
    "You’ve hit your usage limit. Try again later.": None,
    "You have exhausted your daily quota on this model.": None,
    "Too many tokens per day": None,
}
TRANSIENT = [
    "Server is temporarily limiting requests (not your usage limit)",
    "Request rejected (429)",
    "Repeated 529 Overloaded errors",
    "overloaded_error",
    "API Error: 500",
    "Request timed out",
    "Unable to connect to API (ECONNRESET)",
    "fetch failed",
    "Error: No messages returned",
    "stream disconnected before completion",
    "Selected model is at capacity.",
    "No capacity available for model",
    "RESOURCE_EXHAUSTED",
    "Too many tokens, please wait before trying again.",
    "Tokens per minute limit exceeded",
    "litellm.RateLimitError",
    "litellm.InternalServerError",
    "APIConnectionError",
    "Rate limit reached for model `llama`. Please try again in 120ms.",
    "429 Too Many Requests. Retry after 2 seconds",
    "Error: 503 Service Unavailable, try again in 5 minutes",
]
FATAL = {
    wordings.LOGIN_FIX: [
        "Not logged in · Please run /login",
        "Invalid API key",
        "OAuth token has expired",
        "OAuth session expired",
        "your refresh token was already used",
        "401 Unauthorized",
        "Please set an Auth method",
        "Incorrect API key provided",
        "No auth credentials found",
        "AuthenticationError",
        "stream disconnected before completion: 401 Unauthorized",
        "API Error: 403 {}",
        "Your API key has expired",
        "Error: exited with code 1: 401 {}",
    ],
    wordings.BILLING_FIX: [
        "Credit balance is too low",
        "insufficient_quota",
        "429 You exceeded your current quota, please check your plan and billing details. (insufficient_quota)",
        "429 Extra usage is required for long context requests.",
    ],
    wordings.MODEL_FIX: ["There's an issue with the selected model", "Error: The model `gpt-9.1` does not exist"],
    wordings.ROOT_FIX: ["Error: this option cannot be used with root/sudo privileges"],
    wordings.NESTED_FIX: ["Error: Claude Code cannot be launched inside another Claude Code session"],
    wordings.TRUST_FIX: ["Not inside a trusted directory", "not running in a trusted directory"],
}
OVERFLOW = [
    "Prompt is too long",
    "Conversation too long",
    "Request too large",
    "Codex ran out of room in the model's context window",
    "context_length_exceeded",
    "Your input exceeds the context window",
    "API Error: The input token count exceeds the maximum number of tokens allowed",
    "Error: prompt token count of 129923 exceeds the limit of 128000",
    "the request exceeds the available context size",
    "Error: 9000 tokens is greater than the context length",
    "This model's maximum context length is 8192 tokens",
    "ContextWindowExceededError",
    "Context limit reached",
]
FATAL_MESSAGES = [message for messages in FATAL.values() for message in messages]


def failure(message, settings=None, **fields):
    return classify(Error(message, **fields), NOW, settings or Settings())


def moment(reset):
    if isinstance(reset, str):
        return datetime.fromisoformat(f"2026-{reset}Z").timestamp()
    return None if reset is None else pytest.approx(NOW.timestamp() + reset, abs=0.01)


@pytest.mark.parametrize(("message", "reset"), LIMITS.items())
def test_limits(message, reset):
    assert (failure(message).kind, failure(message).reset_at) == ("limit", moment(reset))


@pytest.mark.parametrize(
    "message",
    [
        *TRANSIENT,
        "",
        "You've used 75% of your weekly limit",
        "You've used 75% of your weekly limit · resets 5pm",
        "OSError: [Errno 122] Disk quota exceeded",
        "Attempt 1 failed:",
        'File "agent.py", line 401, in main\nKeyError: 4013',
        "Rate limit reached",
        "Connection reset by peer after 45s",
        "Recursion limit reached",
    ],
)
def test_transient(message):
    assert failure(message).kind == "transient"


def test_a_short_throttle_keeps_its_hint_and_a_crash_has_none():
    assert failure("429 Too Many Requests. Retry after 2 seconds").reset_at == moment(2)
    assert failure("TimeoutError in wait(5 minutes)").reset_at is None


@pytest.mark.parametrize(("fix", "message"), [(fix, message) for fix in FATAL for message in FATAL[fix]])
def test_fatal_names_the_fix(fix, message):
    assert (failure(message).kind, failure(message).fix) == ("fatal", fix)


@pytest.mark.parametrize("message", OVERFLOW)
def test_overflow(message):
    assert failure(message).kind == "overflow"


@pytest.mark.parametrize(
    ("fields", "kind", "reset"),
    [
        ({"kind": "limit", "reset_at": NOW.timestamp() + 90}, "limit", 90),
        ({"kind": "limit", "reset_at": 1e300}, "limit", None),
        ({"status": 429, "retry_seconds": 2}, "transient", 2),
        ({"status": 429, "retry_seconds": 600}, "limit", 600),
        ({"status": 503, "retry_seconds": 600}, "transient", 600),
        ({"status": 401}, "fatal", None),
        ({"status": 413}, "overflow", None),
    ],
)
def test_typed_fields(fields, kind, reset):
    assert (failure("no", **fields).kind, failure("no", **fields).reset_at) == (kind, moment(reset))


def test_typed_fields_outrank_the_message():
    assert failure("Invalid API key", kind="transient").kind == "transient"
    assert failure("Limit reached · resets 5pm", retry_seconds=5).reset_at == moment(5)
    assert failure("no", kind="fatal").fix == failures.GENERAL_FIX


def test_the_users_patterns_outrank_everything():
    settings = Settings(limit_patterns=("kontingent",), fatal_patterns=("^fetch",), overflow_patterns=("zu lang",))
    kinds = [failure(text, settings, kind="transient").kind for text in ("Kontingent leer", "fetch failed", "zu lang")]
    assert kinds == ["limit", "fatal", "overflow"]


def test_the_cause_survives_at_the_end_of_a_long_message():
    found = failure("noise " * 1_000_000 + "Invalid API key")
    assert (found.kind, len(found.message) <= 600, found.message.endswith("Invalid API key")) == ("fatal", True, True)


@pytest.mark.parametrize(
    ("wording", "reset"),
    [
        ("resets 11:55am", "06-10 09:55"),
        ("resets 11am", "06-11 09:00"),
        ("resets 3:13 AM", "06-11 01:13"),
        ("resets 12pm", "06-10 10:00"),
        ("resets at 5 p.m. PT", "06-11 00:00"),
        ("resets at midnight Pacific time", "06-11 07:00"),
        ("resets at 18:30 UTC+5:30", "06-10 13:00"),
        ("resets Wednesday 9am", "06-17 07:00"),
        ("resets on Friday", "06-11 22:00"),
        ("resets Dec. 1 at 9am", "12-01 08:00"),
        ("resets 9am on 3 July", "07-03 07:00"),
        ("resets 7/3/2026, 9:00:00 AM", "07-03 07:00"),
        ("blocked until 2026-06-12T08:00:00.123Z", "06-12 08:00"),
        ("available again 2026-06-12 08:00:00-07:00", "06-12 15:00"),
        ("Retry-After: Fri, 12 Jun 2026 08:00:00 GMT", "06-12 08:00"),
        ("Retry-After: 120", 120),
        ("retry-after-ms: 1500", 1.5),
        ('{"retryDelay": "53s"}', 53),
        ('{"resets_in_seconds":7200}', 7200),
        ('{"resetsAt":1781100000}', "06-10 14:00"),
        ('"X-RateLimit-Reset":"1781100000000"', "06-10 14:00"),
        ("come back in an hour", HOUR),
        ("please wait 2 hours, and 5 minutes", 2 * HOUR + 300),
        ("resets in 01:30:00", 1.5 * HOUR),
        ("resets 5pm (Mars/Olympus)", "06-10 15:00"),
        ("resets at 5pm, for your 5 hour window", "06-10 15:00"),
        ("resets Friday; the window is 5 hours", "06-11 22:00"),
        ("Try again later. The request took 30s", None),
        ("resets soon", None),
        ("resets Feb 31", None),
        ("resets 25:61", None),
        ("resets in 999999999 weeks", None),
        ("resets 0001-01-01 00:00 +23:59", None),
    ],
)
def test_reset_times_are_read_by_their_parts(wording, reset):
    assert read_reset(wording, NOW) == moment(reset)


@pytest.mark.parametrize(
    ("now", "wording", "reset"),
    [
        ("2026-06-11 00:02", "resets 11:58pm", "2026-06-10 23:58"),
        ("2026-12-30 12:00", "resets Jan 2, 9am", "2027-01-02 09:00"),
        ("2027-01-01 00:02", "resets Dec 31, 11:58pm", "2026-12-31 23:58"),
        ("2026-03-28 12:00", "resets 9am", "2026-03-29 09:00"),
    ],
)
def test_midnight_new_year_and_summer_time(now, wording, reset):
    now, reset = (datetime.fromisoformat(text).replace(tzinfo=NOW.tzinfo) for text in (now, reset))
    assert read_reset(wording, now) == reset.timestamp()


@pytest.mark.parametrize(
    "message", [*(m for m in LIMITS if "allowance" not in m), *TRANSIENT, *FATAL_MESSAGES, *OVERFLOW]
)
def test_a_reply_that_is_only_a_providers_error(message):
    assert provider_error(f"\n{message}\n")


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "You've used 75% of your weekly limit",
        "Attempt 1 failed: overloaded. Retrying.\nAll finished.",
        "Added @upstash/ratelimit to the API.",
        "The 5-hour limit is documented in lines 418-429.",
        "Rate limiting is next.",
        "Rate limit middleware looks fine.",
        "Invalid API key errors now give a 401.",
        "Handled 401 Unauthorized in the client.",
        "The server says Invalid API key when the header is absent.",
        "Error: rate limit in the fixture\nLOOP_BLOCKED: which limit?",
        "Invalid API key returns 401, as specified. Nothing to change.",
        "Not logged in users get redirected to /login.",
        "Insufficient funds check is correct.",
        "Error 404 page restyled.",
        "HTTP 404 Not Found is what a missing user gets.",
        "Connection refused on port 5432: the database is not running.",
        "Daily limit reached message reworded.",
        '{"summary": "Rate limit exceeded", "error": null}',
        "API Error: 500\n" + "and a long story " * 500,
    ],
)
def test_a_healthy_reply_is_no_error(reply):
    assert provider_error(reply) is None


WORDS = sorted({word for message in [*LIMITS, *TRANSIENT, *OVERFLOW] for word in message.split()})


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=4) | st.integers(0, 9999).map(str)), st.floats())
def test_any_message_is_classified(words, retry_seconds):
    found = failure(" ".join(words), retry_seconds=retry_seconds)
    assert found.message
    assert found.unexplained or bool(found.fix) == (found.kind == "fatal")
    assert found.reset_at is None or abs(found.reset_at - NOW.timestamp()) < 400 * DAY


@pytest.mark.parametrize(
    ("message", "status", "kind"),
    [
        ("You've reached your weekly (7-day) usage limit.", 403, "limit"),
        ("Key limit exceeded (total limit).", 403, "limit"),
        ("Too many concurrent requests", 403, "transient"),
        ("The service is temporarily unavailable", 404, "transient"),
        ("余额不足或无可用资源包,请充值。", 429, "fatal"),
        ("您的账户已达到速率限制", 429, "transient"),
        ("Your prepayment credits are depleted.", 429, "fatal"),
        ("Quota exceeded for metric: free_tier_requests, limit: 0. Please retry in 53s.", 429, "fatal"),
        ("Usage credits required for 1M context", 429, "fatal"),
        ("model requires more system memory (20 GiB) than is available", 500, "fatal"),
        ("tools param requires --jinja flag", 500, "fatal"),
        ("Your request exceeded model token limit: 262144 (requested: 290000)", 400, "overflow"),
        ("invalid params, context window exceeds limit", 400, "overflow"),
        ("Range of input length should be [1, 258048]", 400, "overflow"),
        ("Prompt exceeds max length", 400, "overflow"),
        ("Please reduce the length of the messages or completion", 400, "overflow"),
        ("Input length 300000 exceeds the maximum allowed input length of 262144 tokens.", 400, "overflow"),
        ("Prompt has 9,000 tokens, but the configured context size is 8,192 tokens", 400, "overflow"),
        ("decoded body exceeds 1048576 bytes", 400, "overflow"),
        ("The prompt (9000) is longer than the maximum model length of 8192", 400, "overflow"),
        ("Input tokens exceed the configured limit of 272000 tokens.", 400, "overflow"),
    ],
)
def test_the_providers_words_outrank_a_bare_status(message, status, kind):
    assert (failure(message, status=status).kind, failure(message, status=status).unexplained) == (kind, False)


@pytest.mark.parametrize(
    ("message", "reset"),
    [
        ("429 已达到 5 小时的使用上限。您的限额将在 2026-06-10 19:00:00 重置。", "06-10 11:00"),
        ("429 Kontingent erschöpft, verfügbar ab 2026-06-10 15:00 UTC", "06-10 15:00"),
    ],
)
def test_a_limit_in_any_language_is_known_by_its_time(message, reset):
    assert (failure(message).kind, failure(message).reset_at) == ("limit", moment(reset))


def test_only_a_failure_that_nothing_explains_is_unexplained():
    unknown = [failure("The moon is in the wrong phase", status=400), failure("the agent exited with code 1: boom")]
    known = [*map(failure, TRANSIENT), failure("?", status=503), failure("?", kind="transient"), failure("dns error")]

    assert {(it.kind, it.unexplained) for it in unknown} == {("transient", True)}
    assert [it.message for it in known if it.unexplained] == []


def test_after_work_only_a_labelled_and_known_error_counts():
    replies = ["Error: 429 The usage limit has been reached", "Rate limit exceeded", "Error: 404 page is in place"]

    assert [bool(provider_error(reply, after_work=True)) for reply in replies] == [True, False, False]
    assert provider_error("✗ Sorry, you've hit a rate limit that restricts your requests. Try again in 2 hours.")
    assert provider_error("You've hit your usage limit. Upgrade now to continue or try again in 3 hours.")


@pytest.mark.parametrize(
    "subject",
    [
        "RateLimitError: retry with exponential backoff",
        "TimeoutError: retry with backoff on rate limit",
        "Error: return 401 Unauthorized for a missing API key",
        "Catch RateLimitError: rate limit exceeded",
    ],
)
def test_a_commit_subject_that_names_an_error_is_none(subject):
    assert provider_error(subject, after_work=True) is None


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ('{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}', "transient"),
        ('{"error":{"message":"Incorrect API key provided"}}', "fatal"),
        ("Ran into this error: Rate limit exceeded: Too many requests.\n\nPlease retry.", "transient"),
        ("Failed to authenticate. API Error: 401 Invalid bearer token", "fatal"),
        ("Request failed with status code 429", "transient"),
        ("HTTP 429 Too Many Requests", "transient"),
        ("429 status code (no body)", "transient"),
        ("Execution failed: CAPIError: 429 quota exceeded", "limit"),
        ("⚠️ Provider error: 503 Service Unavailable", "transient"),
    ],
)
def test_a_clearly_labelled_error_counts_even_after_work(reply, kind):
    assert provider_error(reply) and provider_error(reply, after_work=True)
    assert (failure(reply).kind, failure(reply).unexplained) == (kind, False)


@pytest.mark.parametrize(
    ("message", "status"),
    [
        *(("Provider returned error", status) for status in (400, 401, 404)),
        ("Your account has been terminated", 400),
        ("Unsupported parameter: 'timeout'", 400),
        ("Your network policy does not allow this model", 400),
        ("You have no credits remaining", 429),
        ("The agent exited with code 1: Error: Cannot find module 'websocket'", None),
        ("The agent exited with code 1: File \"/x/network/client.py\", line 3 KeyError: 'TIMEOUT'", None),
        ("The agent exited with code 2: usage: tool [--timeout N] [--rate-limit N] unrecognized arguments: -x", None),
    ],
)
def test_a_common_word_does_not_make_a_permanent_fault_a_passing_one(message, status):
    found = failure(message, status=status)
    assert found.kind == "fatal" or found.unexplained


@pytest.mark.parametrize(
    "message",
    [
        "httpx.RemoteProtocolError: Server disconnected without sending a response.",
        "Premature close",
        "unexpected EOF",
        "EHOSTUNREACH",
        "Name or service not known",
        "context deadline exceeded",
        "no healthy upstream",
        "Request failed with 503",
        "The server had an error while processing your request",
        "Provider returned error",
        "terminated",
    ],
)
def test_a_passing_fault_never_ends_a_start(message):
    assert (failure(message).kind, failure(message).unexplained) == ("transient", False)


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("Rate limit exceeded, please top up to raise your limit", 429),
        ("Rate limit reached. Please sign in for higher limits", 429),
        ("Authentication failed: upstream auth service temporarily unavailable", 503),
        ("authentication failed: connect ECONNREFUSED", None),
    ],
)
def test_words_that_point_both_ways_are_left_to_repetition(message, status):
    found = failure(message, status=status)
    assert (found.kind, found.unexplained, bool(found.fix)) == ("transient", True, True)


def test_the_name_of_a_429_casts_no_doubt_on_an_empty_account():
    assert failure("litellm.RateLimitError: Insufficient balance", status=429).kind == "fatal"
