"""What a goal file says, whatever its format: a title, and items that can be ticked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Mark:
    """The characters of a file that say whether an item is done, and what to put there for either answer."""

    start: int
    end: int
    ticked: str
    unticked: str


@dataclass(frozen=True)
class Item:
    text: str
    ticked: bool
    mark: Mark
    label: str = ""  # A story's own ID, which outlasts a change of its text.


@dataclass(frozen=True)
class Outline:
    title: str = ""
    items: tuple[Item, ...] = ()  # In the order in which they are to be done.


def with_ticks(content: str, ticks: Mapping[Mark, bool]) -> str:
    """The content with these marks set, and every other character as it was."""
    pieces, place = [], 0
    for mark in sorted(ticks, key=lambda mark: mark.start):
        pieces += [content[place : mark.start], mark.ticked if ticks[mark] else mark.unticked]
        place = mark.end
    return "".join([*pieces, content[place:]])


def words_of(text: str) -> str:
    """A text without its letter case, emphasis and spacing, for telling whether two are the same."""
    return " ".join(re.sub(r"[*_`~]", "", text).casefold().split()).rstrip(".!")
