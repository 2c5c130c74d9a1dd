"""A goal file as a plan: its title and items, and writing ticks back."""

import functools
import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.goal import MAX_BYTES
from loopmode.core.paths import matches
from loopmode.core.settings import Settings
from loopmode.core.text import one_line
from loopmode.plan.checklist import read_checklist
from loopmode.plan.items import Item, Mark, Outline, with_ticks
from loopmode.plan.stories import read_stories
from loopmode.secrets.stored_text import MAX_LENGTH
from loopmode.specs.specs import MAX_SPECS
from loopmode.store.config import given_paths
from loopmode.store.documents import write_atomically

TITLE_CHARACTERS = 160


@dataclass(frozen=True)
class PlanFile:
    """A goal file as it was read. Its title and items are masked, and fit to be stored."""

    path: Path
    content: str  # With its byte-order mark and line ends.
    title: str
    items: tuple[Item, ...]

    @property
    def digest(self) -> str:
        """Names what the file asks for. Ticks and spacing make no difference to it."""
        words = " ".join(all_ticked(self.path.name, self.content).removeprefix("\ufeff").split())
        return hashlib.sha256(words.encode()).hexdigest()[:12]

    def write_ticks(self, ticks: Mapping[Mark, bool]) -> bool:
        """Set these marks, and say whether that worked. A file that has changed since it was read is left alone."""
        path = self.path.resolve()
        with suppress(OSError):
            if ticks and path.read_bytes() == self.content.encode():
                mode = path.stat().st_mode
                write_atomically(path, with_ticks(self.content, ticks).encode())
                path.chmod(mode)
                return True
        return False


def read_plan(path: Path, mask: Callable[[str], str]) -> PlanFile | None:
    """Read a goal file. Gives None if it is missing, blank, or no text that a prompt could carry."""
    try:
        content = path.read_bytes().decode() if path.is_file() and path.stat().st_size <= MAX_BYTES else ""
    except (OSError, UnicodeError):
        return None
    return plan_of(path, content, mask)


def plan_of(path: Path, content: str, mask: Callable[[str], str]) -> PlanFile | None:
    """A goal file that has this content. Gives None if that is blank."""
    if not content.removeprefix("\ufeff").strip():
        return None
    outline = outline_of(path.name, content)
    items = tuple(
        replace(item, text=one_line(mask(item.text), MAX_LENGTH), label=one_line(mask(item.label)))
        for item in outline.items
    )
    return PlanFile(path, content, one_line(mask(outline.title or path.name), TITLE_CHARACTERS), items)


def may_write_ticks(settings: Settings, folder: Path, project: Path) -> bool:
    """Whether the goal file is loop's to tick: it is not guarded, a worktree's original, or a link to the outside."""
    named, target = Path(os.path.normpath(folder / settings.file)), (folder / settings.file).resolve()
    read_only = given_paths(settings.read_only, folder)
    if not os.access(target, os.W_OK) or any(target.is_relative_to(path.resolve()) for path in read_only):
        return False
    if target.is_relative_to(folder.resolve()):
        return not matches(str(target.relative_to(folder.resolve())), settings.protect)
    return not named.is_relative_to(folder) and not target.is_relative_to(project.resolve())


@functools.lru_cache(maxsize=4)
def outline_of(name: str, content: str) -> Outline:
    try:
        outline = read_stories(content) if name.lower().endswith(".json") else read_checklist(content)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"{name} is not valid JSON ({where}: {error.msg}). Repair it.") from error
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{name} cannot be read: {one_line(str(error))}. Simplify it.") from error
    if len(outline.items) > MAX_SPECS:
        raise UsageError(f"{name} has {len(outline.items):,} tasks, and a run holds {MAX_SPECS:,}. Split the plan.")
    return outline


def all_ticked(name: str, content: str) -> str:
    """The content with every item ticked, so that two versions which differ only in their ticks are equal."""
    with suppress(UsageError):
        return with_ticks(content, {item.mark: True for item in outline_of(name, content).items})
    return content
