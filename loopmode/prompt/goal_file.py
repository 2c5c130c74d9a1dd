"""The goal file: reading it, keeping its last good text, and knowing when it was written for an earlier goal."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.goal import MAX_BYTES
from loopmode.core.records import Goal
from loopmode.plan.file import PlanFile, read_plan
from loopmode.store.documents import Document
from loopmode.store.layout import Layout


@dataclass
class _Retired:
    """The goal files that served ended runs: a digest of the content, and one of the goal that it was for."""

    goals: dict[str, str] = field(default_factory=dict)


@dataclass
class _LastGood:
    """The goal file's text when it could last be read."""

    name: str = ""
    text: str = ""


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


def text_for_prompt(layout: Layout, goal: Goal | None, folder: Path, name: str) -> str:
    """The goal file's text or, if it has vanished or cannot be read, its last good text."""
    if is_stale(layout, goal, folder / name):
        return ""
    text, problem = _read(folder / name)
    return text or _last_good_text(layout, name) or problem


def keep_last_good(layout: Layout, folder: Path, name: str, mask: Callable[[str], str]) -> str | None:
    """Keep the goal file's text. If the kept text has to stand in for the file, say why."""
    (text, problem), kept = _read(folder / name), _last_good_text(layout, name)
    if text and (text := mask(text)) != kept:
        Document(layout.last_good_goal, _LastGood).write(_LastGood(name, text))
    if text or not kept:
        return None
    return problem or f"{name} is {'empty' if (folder / name).is_file() else 'gone'}."


def _read(path: Path) -> tuple[str, str]:
    """The text, and what is wrong with the file. At least one of them is empty."""
    try:
        return read_limited(path), ""
    except UsageError as error:
        return "", str(error)
    except OSError as error:
        return "", f"{path} cannot be read: {error.strerror}."


def _last_good_text(layout: Layout, name: str) -> str:
    kept = Document(layout.last_good_goal, _LastGood).read()
    return kept.text if kept.name == name else ""


def is_stale(layout: Layout, goal: Goal | None, path: Path) -> bool:
    """Whether a goal file is just as an earlier, different goal left it."""
    if goal is None or goal.from_file or not (retired := _retired(layout).read().goals):
        return False
    with suppress(UsageError, OSError):
        text = read_limited(path)
        return bool(text) and retired.get(_digest(text)) not in (None, _digest(goal.goal))
    return False


def as_plan(layout: Layout, goal: Goal | None, path: Path, mask: Callable[[str], str]) -> PlanFile | None:
    """The goal file with its tasks, unless it was written for an earlier goal."""
    return None if is_stale(layout, goal, path) else read_plan(path, mask)


def retire(layout: Layout, goal: Goal, path: Path) -> None:
    """Remember that a goal file, as it is now, served a goal that has ended."""
    content = read_limited(path)
    with _retired(layout).edit() as retired:
        retired.goals[_digest(content)] = _digest(goal.goal)


def _retired(layout: Layout) -> Document[_Retired]:
    return Document(layout.retired_goal_files, _Retired)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
