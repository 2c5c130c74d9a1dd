"""The one way in for text that a command or a marker stores."""

from loopmode.core.errors import UsageError
from loopmode.core.text import plain
from loopmode.secrets.sources import masker
from loopmode.store.layout import Layout

MAX_LENGTH = 2000


def storable(layout: Layout, text: str, what: str) -> str:
    """The text on one line, masked."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"{what} is over {MAX_LENGTH:,} characters. Put the detail in a file, and name the file.")
    line = " ".join(masker(layout)(plain(text)).split())
    if not line:
        raise UsageError(f"{what} is blank. Give the text in quotes.")
    return line


def same_words(a: str, b: str) -> bool:
    return a.casefold().rstrip(".! ") == b.casefold().rstrip(".! ")
