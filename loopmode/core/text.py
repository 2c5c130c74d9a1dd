"""Small operations on text that came from an agent, a check or a user."""

import re

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P^_X][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[=>78c])")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Drop terminal escapes and carriage returns, and replace whatever else could drive a terminal."""
    return _CONTROLS.sub("\ufffd", _ESCAPES.sub("", text).replace("\r", ""))


def head(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else "…" + text[len(text) - limit + 1 :]


def tail_bytes(text: str, limit: int) -> str:
    data = text.encode(errors="replace")
    return text if len(data) <= limit else "…" + data[len(data) - limit + 3 :].decode(errors="ignore")


def head_bytes(text: str, limit: int) -> str:
    data = text.encode(errors="replace")
    return text if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "…"


def one_line(text: str, limit: int = 200) -> str:
    return head(" ".join(plain(text[: limit * 20]).split()), limit)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def number(value: float) -> str:
    """A score as people write it: 12, not 12.0."""
    return f"{value:.10g}"


def some(names: list[str] | tuple[str, ...], limit: int = 8) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(head(name, 120) for name in names[:limit]) + more


def quote(text: str) -> str:
    """As a Markdown quotation, so that nothing in it can pass for a heading or a marker."""
    return "\n".join("> " + line for line in text.strip().split("\n"))
