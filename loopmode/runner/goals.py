"""Setting a goal, and archiving the run that it replaces."""

import secrets
from contextlib import suppress
from datetime import UTC, datetime

from loopmode.core.errors import UsageError
from loopmode.core.goal import goal_from_file
from loopmode.core.paths import NOTES
from loopmode.core.records import Goal, Notice
from loopmode.core.settings import Settings
from loopmode.core.state import State
from loopmode.prompt import goal_file
from loopmode.secrets.sources import masker
from loopmode.specs import specs
from loopmode.store import config
from loopmode.store.layout import Layout
from loopmode.store.log import Log


def goal_in_file(layout: Layout, settings: Settings) -> str:
    if content := goal_file.read_limited(layout.project / settings.file):
        return goal_from_file(settings.file, content)
    raise UsageError(f'there is no goal. Give one, as in `loop start "Make the tests pass"`, or write {settings.file}.')


def replaces_the_run(layout: Layout, state: State, goal: str) -> bool:
    """Whether a goal begins a new run. So does the same goal in a new folder, such as a new clone at the same path."""
    is_other_work = state.goal is not None and (state.goal.goal != goal or layout.made_again.exists())
    return is_other_work or state.phase == "done"


def store_goal(layout: Layout, goal: str, *, from_file: bool) -> None:
    """Begin a run. The caller holds the folder, and has archived the last one."""
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + f"-{secrets.token_hex(2)}"
    old_notes = layout.archive.exists() and any((layout.project / note).exists() for note in NOTES)
    with Log(layout, masker(layout)) as log:
        log.append(Goal(goal=goal, run=name, from_file=from_file, old_notes=old_notes))


def archive(layout: Layout) -> str:
    """Move the run aside, with its settings, and return its name. The caller holds the folder."""
    with Log(layout, masker(layout)) as log:
        state = log.state
        name = state.goal.run if state.goal else secrets.token_hex(4)
        log.append(Notice(message=f"Archived as {name}."))
    if state.goal and (state.prepared or state.goal.from_file):
        with suppress(UsageError):  # A damaged config must not keep a run from ending.
            goal_file.retire(layout, state.goal, layout.project / config.load_settings(layout).file)
    layout.move_to_archive(name)
    specs.carry_over(Layout(layout.project, name, layout.data), layout)
    return name
