"""Setting a goal, and archiving the run that it replaces."""

import hashlib
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.goal import MAX_BYTES, goal_from_file
from loopmode.core.paths import NOTES
from loopmode.core.records import Goal, Notice
from loopmode.core.settings import Settings
from loopmode.core.state import State
from loopmode.specs import specs
from loopmode.store import config
from loopmode.store.documents import Document
from loopmode.store.layout import Layout
from loopmode.store.log import Log


@dataclass
class _Retired:
    """The goal files that served ended runs: a digest of the content, and the goal that it was for."""

    goals: dict[str, str] = field(default_factory=dict)


def _retired(layout: Layout) -> Document[_Retired]:
    return Document(layout.retired_goal_files, _Retired)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def read_limited(path: Path) -> str:
    """A file that goes into prompts. A missing one is empty."""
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


def goal_in_file(layout: Layout, settings: Settings) -> str:
    if content := read_limited(layout.project / settings.file):
        return goal_from_file(settings.file, content)
    raise UsageError(f'there is no goal. Give one, as in `loop start "Make the tests pass"`, or write {settings.file}.')


def replaces_the_run(state: State, goal: str) -> bool:
    return state.goal is not None and (state.goal.goal != goal or state.phase == "done")


def store_goal(layout: Layout, goal: str, *, from_file: bool) -> None:
    """Begin a run. The caller holds the folder, and has archived the last one."""
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + f"-{secrets.token_hex(2)}"
    old_notes = layout.archive.exists() and any((layout.project / note).exists() for note in NOTES)
    with Log(layout) as log:
        log.append(Goal(goal=goal, run=name, from_file=from_file, old_notes=old_notes))


def archive(layout: Layout) -> str:
    """Move the run aside, with its settings, and return its name. The caller holds the folder."""
    with Log(layout) as log:
        state = log.state
        name = state.goal.run if state.goal else secrets.token_hex(4)
        log.append(Notice(message=f"Archived as {name}."))
    if state.goal and (state.prepared or state.goal.from_file):
        _retire_goal_file(layout, state.goal)
    layout.archive.mkdir(exist_ok=True)
    layout.run.rename(layout.archive / name)
    layout.create()
    specs.carry_over(Layout(layout.project, name), layout)
    return name


def _retire_goal_file(layout: Layout, goal: Goal) -> None:
    try:
        content = read_limited(layout.project / config.load_settings(layout).file)
    except UsageError:
        return  # A damaged config must not keep a run from ending.
    with _retired(layout).edit() as retired:
        retired.goals[_digest(content)] = _digest(goal.goal)
