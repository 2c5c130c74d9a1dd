"""Shows a provider's JSON error as the message in it."""

import json
import re

_KEYS = ("message", "error", "errors", "detail", "error_description", "msg", "data", "body")
_OPENING = re.compile(r'(?:\[\s*)?\{\s*"')
_CUT_MESSAGE = re.compile(r'"message"\s*:\s*("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+")')
MAX_DEPTH = 8


def without_json(text: str, depth: int = 0) -> str:
    """The text, with the first JSON value in it replaced by its message. JSON that has none is left as it is."""
    if depth > MAX_DEPTH or not (opening := _OPENING.search(text)):
        return text
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
    except (ValueError, RecursionError):  # Cut short, as a long one often is.
        found = _CUT_MESSAGE.search(text, opening.start())
        value, end = json.loads(found[1], strict=False) if found else None, len(text)
    message = _message(value, depth)
    return text[: opening.start()] + message + text[end:] if message else text


def _message(value: object, depth: int) -> str:
    if isinstance(value, str):
        return without_json(value, depth + 1).strip()  # A gateway passes on its provider's JSON as a string.
    if depth > MAX_DEPTH or not isinstance(value, dict | list):
        return ""
    parts = value if isinstance(value, list) else [value.get(key) for key in _KEYS]
    return next(filter(None, (_message(part, depth + 1) for part in parts)), "")
