"""The goal file: reading it, and knowing when it was written for an earlier goal."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.goal import MAX_BYTES
from loopmode.core.records import Goal
from loopmode.store.documents import Document
from loopmode.store.layout import Layout


@dataclass
class _Retired:
    """The goal files that served ended runs: a digest of the content, and one of the goal that it was for."""

    goals: dict[str, str] = field(default_factory=dict)


def read_limited(path: Path) -> str:
    """Read a file that goes into prompts. A missing one is empty."""
    if not path.is_file():
        return ""
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is over 1 MB. Shorten it, and point to other files for the rest.")
    with suppress(UnicodeError):
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text.strip()
    raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")


def is_stale(layout: Layout, goal: Goal | None, path: Path) -> bool:
    """Whether a goal file is just as an earlier, different goal left it."""
    if goal is None or goal.from_file or not (retired := _retired(layout).read().goals):
        return False
    with suppress(UsageError):
        return retired.get(_digest(read_limited(path))) not in (None, _digest(goal.goal))
    return False


def retire(layout: Layout, goal: Goal, path: Path) -> None:
    """Remember that a goal file, as it is now, served a goal that has ended."""
    content = read_limited(path)
    with _retired(layout).edit() as retired:
        retired.goals[_digest(content)] = _digest(goal.goal)


def _retired(layout: Layout) -> Document[_Retired]:
    return Document(layout.retired_goal_files, _Retired)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
