"""Reads a Markdown checklist.

The parser says which lines are prose, so that a box in code or in a comment is no task. The boxes are then found in
those lines themselves, since people type bullets that Markdown does not have, and since a tick needs its exact place.
"""

import io
import itertools
import re
from collections.abc import Iterator

from loopmode.plan.items import Item, Mark, Outline

_TICKS = "xX✓✔✅×"
_BULLET = r"(?:[-*+•◦▪●○‣·–—]|\d{1,9}[.)]|[a-zA-Z][.)])"
_BOX = re.compile(
    rf"[\s>\ufeff]*+(?:#{{1,6}}\s++)?(?:{_BULLET}\s*+){{0,3}}"
    rf"\[(?P<inside>\s*+[{_TICKS}~/-]?\ufe0f?\s*+)\](?![(\[:])\s*+(?P<text>\S.*)"  # `[x](url)` is a link.
)
_NEW_POINT = re.compile(rf"[\s>]*+(?:{_BULLET}\s|\[[^\]]?\])")
_FRONT_MATTER = re.compile(r"\A\s*+(---|\+\+\+)[ \t]*\n[\w-]+ *[:=].*?\n(?:\1|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)


def read_checklist(content: str) -> Outline:
    from markdown_it import MarkdownIt

    lines = io.StringIO(content, newline="").readlines()
    starts = [0, *itertools.accumulate(map(len, lines))]
    source = "\n".join(line.rstrip("\r\n") for line in lines).removeprefix("\ufeff")
    source = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), source)
    tokens = MarkdownIt().disable("inline").parse(source)
    title, items = "", list[Item]()
    for opening, token in itertools.pairwise(tokens):
        if token.type == "inline" and token.map:
            found = list(_items(lines, starts, range(*token.map)))
            items += found
            if opening.type == "heading_open" and not (title or items):
                title = token.content.strip("*_ ")
    return Outline(title, tuple(items))


def _items(lines: list[str], starts: list[int], paragraph: range) -> Iterator[Item]:
    """The boxes of one paragraph, each with the lines onto which its text was wrapped."""
    for number in paragraph:
        if box := _BOX.match(lines[number]):
            below = (lines[later] for later in range(number + 1, paragraph.stop))
            wrapped = itertools.takewhile(lambda line: not (_BOX.match(line) or _NEW_POINT.match(line)), below)
            text = " ".join([box["text"], *(line.lstrip("> \t") for line in wrapped)])
            start, end = (starts[number] + place for place in box.span("inside"))
            is_ticked = any(tick in box["inside"] for tick in _TICKS)
            yield Item(" ".join(text.split()), is_ticked, Mark(start, end, "x", " "))
