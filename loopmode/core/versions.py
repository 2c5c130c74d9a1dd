"""Compares the version that a program prints with the oldest that will do."""

import re

_VERSION = re.compile(r"\d{1,9}(?:\.\d{1,9}){1,2}")


def older_version(printed: str, minimum: str) -> str | None:
    """Return the first version in `printed` if it is below `minimum`. A text with no version in it passes."""
    found = _VERSION.search(printed)
    return found[0] if found and minimum and _parts(found[0]) < _parts(minimum) else None


def _parts(version: str) -> list[int]:
    return [*map(int, version.split(".")), 0][:3]
