"""Telling a new goal from the stored one, setting it, and archiving the run that it replaces."""

import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from loopmode.core.errors import UsageError
from loopmode.core.goal import checked_goal
from loopmode.core.paths import NOTES
from loopmode.core.records import Amended, Goal, Notice, Record
from loopmode.core.settings import Settings
from loopmode.core.state import RUNNING, State
from loopmode.core.text import count, one_line
from loopmode.files.worktree import work_folder
from loopmode.plan import task_list
from loopmode.plan.file import may_write_ticks, read_plan
from loopmode.plan.items import words_of
from loopmode.prompt import goal_file
from loopmode.secrets.sources import masker
from loopmode.specs import specs
from loopmode.steering.queue import Row
from loopmode.steering.queue_file import stored_queue
from loopmode.store import config, log
from loopmode.store.layout import Layout
from loopmode.store.log import Log

CORRECTION_RATIO = 85  # Of 100: how much of a goal's wording stays when a slip in it is corrected.
Intent = Literal["start", "resume", "amend"]  # Of the command that the operator typed.


@dataclass(frozen=True)
class NewGoal:
    text: str
    file: str | None = None  # The goal file, if that is the goal.
    amends: bool = False  # The run is kept, with its settings.


def with_file_as_flag(layout: Layout, text: str | None, flags: config.Values) -> tuple[str | None, config.Values]:
    """Take a goal that is the name of a file for `--file`."""
    if text is None or not os.path.isfile(layout.project / text):  # noqa: PTH113 - `Path` raises on a long name.
        return text, flags
    if "file" in flags and not _is_same_file(layout, text, str(flags["file"])):
        raise UsageError(f"{text} and --file {flags['file']} are two goal files. Give one of them.")
    path = Path(os.path.normpath(layout.project / text))
    name = path.relative_to(layout.project) if path.is_relative_to(layout.project) else path
    return None, {**flags, "file": str(name)}


def new_goal(layout: Layout, text: str | None, flags: config.Values, intent: Intent) -> NewGoal | None:
    """The goal that a command line sets, or None if the stored one stands. With no text, it may be the goal file."""
    state = log.catch_up(layout).state
    if text is None:
        goal = _goal_in_file(layout, state, flags, intent)
    else:
        goal = _goal_in_text(layout, state, masker(layout)(checked_goal(text)), flags, intent)
    return goal and replace(goal, amends=_keeps_the_run(layout, state, goal.text, intent))


def _goal_in_text(layout: Layout, state: State, text: str, flags: config.Values, intent: Intent) -> NewGoal | None:
    if state.goal is None:
        return NewGoal(text)
    if intent == "amend":
        return NewGoal(text, config.load_settings(layout, flags).file if state.goal.from_file else None)
    is_over = state.phase == "done" and not waiting_messages(layout)
    is_new = state.goal.goal != text or is_over or layout.made_again.exists() or _names_another_file(layout, flags)
    return NewGoal(text) if is_new else None


def _goal_in_file(layout: Layout, state: State, flags: config.Values, intent: Intent) -> NewGoal | None:
    name = config.load_settings(layout, flags).file
    if state.goal and intent != "amend":
        is_other_file = _names_another_file(layout, flags)
        is_other_plan = state.goal.from_file and _is_another_plan(layout, state, name)
        if intent == "resume" and (state.iteration or state.turn or state.prepared or not state.goal.from_file):
            if state.goal.from_file and (is_other_file or (is_other_plan and state.tasks.total)):
                raise UsageError(
                    f"{name} is a different plan from this run's. `loop start {name}` begins a run for it, "
                    f"and `loop goal --amend {name}` gives it to this one."
                )
            return None
        if not (is_other_file or is_other_plan or ("file" in flags and layout.made_again.exists())):
            return None
    return NewGoal(_title_of_file(layout, name, is_named="file" in flags), name)


def _keeps_the_run(layout: Layout, state: State, text: str, intent: Intent) -> bool:
    """Whether a new goal only amends the run, as it does before any work.

    What `prepare` wrote is for one goal, and outlasts only a correction of it. A new clone at the same path, which
    `made_again` marks, is other work.
    """
    if state.goal is None or intent == "amend":
        return state.goal is not None
    if state.iteration or (state.turn and state.turn.role != "prepare") or layout.made_again.exists():
        return False
    if not state.prepared:
        return True
    from rapidfuzz.fuzz import ratio

    return ratio(state.goal.goal, text) >= CORRECTION_RATIO


def _is_same_file(layout: Layout, a: str, b: str) -> bool:
    return (layout.project / a).resolve() == (layout.project / b).resolve()


def _names_another_file(layout: Layout, flags: config.Values) -> bool:
    if "file" not in flags or not (layout.project / str(flags["file"])).is_file():
        return False
    with suppress(UsageError):  # A damaged config must not keep a run from being replaced.
        return not _is_same_file(layout, str(flags["file"]), config.load_settings(layout).file)
    return True


def _is_another_plan(layout: Layout, state: State, name: str) -> bool:
    """Whether the goal file has none of the old tasks, and a new title or, after a completed run, any new text."""
    with suppress(UsageError):
        if state.tasks.title and (plan := read_plan(layout.project / name, masker(layout))):
            old = {words_of(task.text) for task in task_list.stored_tasks(layout)}
            is_new = plan.title != state.tasks.title or (state.phase == "done" and plan.digest != state.tasks.digest)
            return is_new and old.isdisjoint(words_of(item.text) for item in plan.items)
    return False


def _title_of_file(layout: Layout, name: str, *, is_named: bool) -> str:
    path = layout.project / name
    if goal_file.read_limited(path) and (plan := read_plan(path, masker(layout))):
        return plan.title
    if is_named:
        problem = "it is blank" if path.is_file() else "there is no such file"
        raise UsageError(f"--file {name}: there is no goal, since {problem}. Write it, or give the goal as text.")
    raise UsageError(f'there is no goal. Give one with `loop start "..."` or `loop goal "..."`, or write {name}.')


def follow_plan(layout: Layout, writer: Log, settings: Settings, *, with_ticks: bool = False) -> None:
    """Take the operator's edits to the goal file while no runner does, and perhaps bring its ticks up to date."""
    state, folder = writer.state, work_folder(layout, writer.state)
    with suppress(UsageError):  # The next runner reports it.
        plan = goal_file.as_plan(layout, state.goal, folder / settings.file, masker(layout))
        may_write = with_ticks and may_write_ticks(settings, folder, layout.project)
        task_list.update(layout, plan, "operator", may_write=may_write)
        if (now := task_list.summary(layout, plan, state.tasks)) != state.tasks:
            _append_while_stopped(writer, now)


def waiting_messages(layout: Layout) -> list[Row]:
    return [row for row in _rows(layout) if row.status != "standing" and not row.command]


def rows_left_behind(layout: Layout) -> list[str]:
    """What to tell the operator about the queue of a run that is about to be archived."""
    if not (rows := _rows(layout)):
        return []
    listed = (f"row {row.id} ({'standing' if row.status == 'standing' else 'never carried out'})" for row in rows)
    texts = (f'{name} "{one_line(row.text, 100)}"' for name, row in zip(listed, rows, strict=True))
    return [f"The queue is archived with the run, and holds {count(len(rows), 'row')}: {'; '.join(texts)}."]


def _rows(layout: Layout) -> list[Row]:
    with suppress(UsageError):
        return stored_queue(layout).read().rows
    return []


def amend(layout: Layout, goal: NewGoal) -> None:
    with Log(layout, masker(layout)) as writer:
        _append_while_stopped(writer, Amended(goal=goal.text, from_file=goal.file is not None))


def _append_while_stopped(writer: Log, record: Record) -> None:
    """Append a record. After a crash it is dated back, or the downtime would count as running time."""
    writer.append(record, at=writer.state.time if writer.state.phase in RUNNING else None)


def store_goal(layout: Layout, goal: str, *, from_file: bool) -> None:
    """Begin a run. The caller holds the folder, and has archived the last one."""
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + f"-{secrets.token_hex(2)}"
    old_notes = layout.archive.exists() and any((layout.project / note).exists() for note in NOTES)
    with Log(layout, masker(layout)) as writer:
        writer.append(Goal(goal=goal, run=name, from_file=from_file, old_notes=old_notes))


def archive(layout: Layout) -> str:
    """Move the run aside, with its settings, and return its name. The caller holds the folder."""
    with Log(layout, masker(layout)) as writer:
        state = writer.state
        name = state.goal.run if state.goal else secrets.token_hex(4)
        writer.append(Notice(message=f"Archived as {name}."))
    if state.goal and (state.prepared or state.goal.from_file):
        with suppress(UsageError):  # A damaged config must not keep a run from ending.
            goal_file.retire(layout, state.goal, layout.project / config.load_settings(layout).file)
    layout.move_to_archive(name)
    specs.carry_over(Layout(layout.project, name, layout.data), layout)
    return name
