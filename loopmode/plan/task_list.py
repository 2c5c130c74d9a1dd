"""A run's tasks as they are stored, which is among its specs."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from loopmode.core.errors import UsageError
from loopmode.core.records import TaskList
from loopmode.plan import tasks
from loopmode.specs import specs
from loopmode.specs.specs import Spec
from loopmode.store.layout import Layout

if TYPE_CHECKING:
    from loopmode.plan.file import PlanFile


def stored_tasks(layout: Layout) -> list[Spec]:
    """The tasks, in the plan's order. A damaged file gives none, and counts as an open `must`."""
    with suppress(UsageError):
        return tasks.tasks_of(specs.document(layout).read())
    return []


def coming_tasks(layout: Layout, plan: "PlanFile | None") -> list[Spec]:
    """The tasks as the next turn would find them. Nothing is stored."""
    with suppress(UsageError):
        book = specs.document(layout).read()
        if plan:
            tasks.follow(book, plan.items, "operator")
        return tasks.tasks_of(book)
    return []


def update(
    layout: Layout, plan: "PlanFile | None", editor: tasks.Editor, *, turn: int | None = None, may_write: bool
) -> bool:
    """Have the specs follow the plan's edits, then the plan's ticks follow the specs. Says whether it wrote any."""
    if plan is None or not (plan.items or layout.specs.exists()):
        return False
    with specs.document(layout).edit() as book:
        pairs = tasks.follow(book, plan.items, editor, turn)
        due = tasks.ticks_due(pairs) if may_write else {}
        if not plan.write_ticks(due):
            return False
        for spec, item in pairs:
            if spec and item.mark in due:
                spec.ticked = due[item.mark]
    return True


def counted(known: list[Spec]) -> TaskList:
    return TaskList(done=sum(not task.is_open for task in known), total=len(known))


def summary(layout: Layout, plan: "PlanFile | None", last: TaskList) -> TaskList:
    """The log's record of the tasks. Without a plan to read, the title and the digest stay those of the `last`."""
    title, digest = (plan.title, plan.digest) if plan else (last.title, last.digest)
    return replace(counted(stored_tasks(layout)), title=title, digest=digest)
