"""Recognises a reply that is nothing but a provider's error. Many agents pass one on as if the model had said it."""

import json
import re

from loopmode.agents.base import Adapter
from loopmode.turn import wordings
from loopmode.turn.failures import flatten
from loopmode.turn.tally import Tally
from loopmode.turn.wordings import any_of

ERROR_ONLY_CHARACTERS = 2_000

_KNOWN = (
    *(wordings.LIMIT, *wordings.FATAL.values(), wordings.THROTTLE),
    *(wordings.TOO_LARGE, wordings.OVERFLOW, wordings.OUTAGE, wordings.NETWORK, wordings.WRAPPER),
)
_SOURCE = r"(?:(?:api|http|llm|provider|model|fatal|execution|request|ran into this|failed to \w{1,20}\.) ){0,3}"
_LABEL = rf"\W{{0,4}}{_SOURCE}(?:[\w.]{{0,60}}(?:error|exception)(?: code)?|(?<=\w )failed) ?(?:[:\](]|- |(?=\{{)|$) ?"
_LABELS = any_of(rf"(?:{_LABEL}){{1,4}}")
_STATUS_FIRST = re.compile(r"[45]\d\d(?:$|\W\W|[.)]| [A-Z]| status code)|\[? ?\{ ?\"")  # Not "404 page is in place".
_STATUS_ALONE = any_of(
    rf"\W{{0,4}}{_SOURCE}(?:http(?:/[\d.]{{1,3}})?|error(?: code)?|failed with(?: status)?(?: code)?) ?"
    r"[45]\d\d(?-i:(?: [A-Z]\w{1,20}){0,4})(?:$| ?[^\w ])",
    r"\W{0,4}[45]\d\d(?::? \{\"| status code \()",
)
# The words that providers put before a known phrase. An agent that reports on its work starts otherwise.
_LEAD_IN = any_of(
    r"\W{0,4}(?:(?:you|you've|you're|your|have|are|the|this|there's|an?|server|is|selected|model|model's"
    r"|sorry|hit|reached|exceeded|run|\w{1,20} ai|api|please|input|request|litellm|weekly|monthly|daily|[45]\d\d)"
    r"\W{1,3}){0,5}"
)
# What providers put after one. In a report the phrase is the topic, and other words follow.
_LEAD_OUT = any_of(
    r"(?!ing\b|ers?\b|s\b)\w{0,20}(?: (?:limit|reached|exceeded|hit|provided|found|window|size)){0,2}"
    r"(?:$| ?[^\w ]| (?:for|to|in|of|at|due|before|until|that|by peer|on this model)\b)",
    r"(?<=length) is \d",
)
_NARRATIVE = any_of(
    r"\b(?:I|added|fixed|handle[sd]|handling|implemented|tests?|works|done|already (?!used))\b",
    r"\b(?:no|nothing to) change|\bnow (?!to |or |for )\w",
    r"```|\w\.(?:py|js|ts|go|rs|md)\b",
)


def is_models_own(tally: Tally, adapter: Adapter, *, changed_files: bool) -> bool:
    """Whether the turn's events show that the model wrote the reply, whatever it says."""
    if not (adapter.plain_text or adapter.replies_with_errors):
        return bool(tally.spend.output_tokens or tally.tool_calls or changed_files)
    # Such an agent's tokens may be those of earlier responses, or of a request that broke off.
    return not tally.tool_calls and (tally.last_output_tokens or 0) >= max(1, len(tally.reply.split()))


def provider_error(reply: str, *, after_work: bool = False) -> str | None:
    """Return the provider's error if the reply holds nothing else.

    A turn that did some work may be reporting on it, so `after_work` asks for an error that is clearly labelled.
    """
    if len(reply) > 2 * ERROR_ONLY_CHARACTERS or len(message := flatten(reply)) > ERROR_ONLY_CHARACTERS:
        return None
    text = message.replace("’", "'")
    if "LOOP_" in text:
        return None
    is_clear, is_narrative = is_clearly_labelled(text), _NARRATIVE.search(text)
    if after_work:
        is_error = is_clear and not is_narrative
    else:
        is_error = is_clear or (not is_narrative and bool(_LABELS.match(text) or _opens_with_known_phrase(text)))
    return message if is_error else None


def is_clearly_labelled(message: str) -> bool:
    """Whether a message is a JSON error, or has a status or a known phrase straight after a label such as "Error:"."""
    text = message.replace("’", "'")
    if _STATUS_ALONE.match(text) or _is_json_error(text):
        return True
    if not (labels := _LABELS.match(text)):
        return False
    rest = text[labels.end() :]
    return bool(_STATUS_FIRST.match(rest)) or _opens_with_known_phrase(rest)


def _is_json_error(text: str) -> bool:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return False
    match value:
        case {"error": error} | [{"error": error}]:
            return bool(error)
    return isinstance(value, dict) and value.get("type") == "error"


def _opens_with_known_phrase(text: str) -> bool:
    """Whether the text opens with a provider's phrase, and not as its topic, as "Rate limiting is next" does."""
    phrases = (found for pattern in _KNOWN if (found := pattern.search(text)))
    return any(_LEAD_IN.fullmatch(text, 0, it.start()) and _LEAD_OUT.match(text, it.end()) for it in phrases)
