"""Durations as people write them: 90, 0.5, 15m, 1h30m."""

import re

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*([dhms]|$)\s*")


def parse_duration(text: str) -> float:
    text = text.strip()
    if not text or len(text) > 40 or _PART.sub("", text):
        raise ValueError("should be a duration such as 90, 0.5, 15m or 1h30m")
    return sum(float(amount) * _UNIT_SECONDS[unit or "s"] for amount, unit in _PART.findall(text))


def show_duration(seconds: float) -> str:
    """The two largest units, in a form that `parse_duration` reads."""
    if seconds < 9.95:
        return f"{seconds:.2g}s" if seconds >= 0.005 else "0s"
    parts: list[str] = []
    rest = round(seconds)
    for unit, size in _UNIT_SECONDS.items():
        amount, rest = divmod(rest, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2])
