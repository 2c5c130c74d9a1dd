"""Reads the stories of a `prd.json`, with the place of each one's `passes`."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from loopmode.plan.items import Item, Mark, Outline

_LISTS = ("userstories", "stories", "tasks", "features")
_SEPARATORS = re.compile(r"[\s,:\ufeff]*")
_DECODER = json.JSONDecoder()


class _Value(NamedTuple):
    value: Any
    start: int
    end: int


def read_stories(content: str) -> Outline:
    """Raises `json.JSONDecodeError` unless the content is JSON."""
    json.loads(content.removeprefix("\ufeff"))
    top = _value_at(content, 0)
    fields = _fields(content, top)
    listed = next((fields[name] for name in _LISTS if name in fields), top)
    stories = list(_inside(content, listed)) if isinstance(listed.value, list) else []
    stories.sort(key=lambda story: _priority(_fields(content, story)))
    names = (_text(fields, "project"), _text(fields, "title", "name", "description"))
    return Outline(": ".join(filter(None, names)), tuple(filter(None, (_item(content, story) for story in stories))))


def _item(content: str, story: _Value) -> Item | None:
    fields = _fields(content, story)
    if not (text := _text(fields, "title", "name", "description", "id")):
        return None
    if passes := fields.get("passes"):
        mark = Mark(passes.start, passes.end, "true", "false")
    else:
        mark = Mark(story.start + 1, story.start + 1, '"passes": true, ', "")
    return Item(text, _text(fields, "passes").casefold() in ("true", "yes", "1"), mark, label=_text(fields, "id"))


def _priority(fields: dict[str, _Value]) -> float:
    """The lowest number goes first, as in `1` or `"P1"`. Stories without one follow, in the file's order."""
    number = re.search(r"-?\d+(?:\.\d+)?", _text(fields, "priority"))
    return float(number[0]) if number else math.inf


def _text(fields: dict[str, _Value], *names: str) -> str:
    """The first of these fields that holds any text, on one line."""
    values = (fields[name].value for name in names if name in fields)
    texts = (" ".join(str(value).split()) for value in values if isinstance(value, str | int | float))
    return next(filter(None, texts), "")


def _fields(content: str, parent: _Value) -> dict[str, _Value]:
    """An object's values by key, whatever its style: `user_stories` and `userStories` are both "userstories"."""
    parts = list(_inside(content, parent)) if isinstance(parent.value, dict) else []
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {re.sub(r"[\s_-]", "", key.value).casefold(): value for key, value in pairs}


def _inside(content: str, parent: _Value) -> Iterator[_Value]:
    """The elements of an array, or the keys and values of an object in turn."""
    place = parent.start + 1
    while _skip(content, place) < parent.end - 1:
        yield (found := _value_at(content, place))
        place = found.end


def _value_at(content: str, place: int) -> _Value:
    start = _skip(content, place)
    value, end = _DECODER.raw_decode(content, start)
    return _Value(value, start, end)


def _skip(content: str, place: int) -> int:
    separators = _SEPARATORS.match(content, place)
    return separators.end() if separators else place
