"""Recognises a reply that is nothing but a provider's error. Many agents pass one on as if the model had said it."""

import re

from loopmode.turn import wordings
from loopmode.turn.failures import flatten
from loopmode.turn.wordings import any_of

ERROR_ONLY_CHARACTERS = 2_000

_KNOWN = (
    *(wordings.LIMIT, *wordings.FATAL.values(), wordings.THROTTLE),
    *(wordings.TOO_LARGE, wordings.OVERFLOW, wordings.OUTAGE),
)
_LABELLED = any_of(
    r"\W{0,4}(?:(?:api |fatal |http )?error\b ?(?:code ?)?[:\]({\d]|[\w.]{1,60}(?:Error|Exception)(?::|$))",
    r"\W{0,4}[45]\d\d:? \{\"",
)
# The words that providers put before a known phrase. An agent that reports on its work starts otherwise.
_LEAD_IN = any_of(
    r"\W{0,4}(?:(?:you|you've|you're|your|have|are|the|this|there's|an?|server|is|selected|model|model's"
    r"|sorry|hit|reached|exceeded|\w{1,20} ai|api|please|input|request|litellm|weekly|monthly|daily|[45]\d\d)"
    r"\W{1,3}){0,5}"
)
_NARRATIVE = any_of(
    r"\b(?:I|we|now|added|fixed|handle[sd]|handling|implemented|tests?|works|done|already (?!used))\b",
    r"LOOP_[A-Z]{1,20}:|```|\w\.(?:py|js|ts|go|rs|md)\b",
)
_PHRASE_GOES_ON = any_of(r"(?:ing|er|ers|s)\b| (?:errors?|responses?|logic|middleware|is|are|was|were|looks|should)\b")


def provider_error(reply: str, *, after_work: bool = False) -> str | None:
    """Return the provider's error if the reply holds nothing else.

    A turn that did some work may be reporting on it, so `after_work` asks for a label as well as a known phrase.
    """
    if len(reply) > 2 * ERROR_ONLY_CHARACTERS or len(message := flatten(reply)) > ERROR_ONLY_CHARACTERS:
        return None
    text = message.replace("’", "'")
    phrases = [found for pattern in _KNOWN if (found := pattern.search(text))]
    is_labelled, is_narrative = _LABELLED.match(text), _NARRATIVE.search(text)
    if after_work:
        is_error = bool(is_labelled and phrases and not is_narrative)
    elif is_labelled:
        is_error = bool(phrases or wordings.STATUS.search(text) or not is_narrative) and "LOOP_" not in text
    else:
        is_error = not is_narrative and any(_opens(text, phrase) for phrase in phrases)
    return message if is_error else None


def _opens(text: str, phrase: re.Match[str]) -> bool:
    """Whether the text opens with the phrase, and not as its topic, as "Rate limiting is next" does."""
    states_a_maximum = "maximum" in phrase[0].lower()
    is_topic = _PHRASE_GOES_ON.match(text, phrase.end()) and not states_a_maximum
    return bool(_LEAD_IN.fullmatch(text, 0, phrase.start())) and not is_topic
