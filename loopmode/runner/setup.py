"""From a command line to a run that is ready to open. Nothing is changed until all of the input is known to be good."""

import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from loopmode.attempt.setup import require_relative
from loopmode.core import endings
from loopmode.core.errors import UsageError
from loopmode.core.settings import FIELDS, Settings, flag
from loopmode.core.state import RUNNING, State, died
from loopmode.files.project_copy.git_worktree import require_repository
from loopmode.files.worktree import worktree_folder
from loopmode.notify import send
from loopmode.plan.file import read_plan
from loopmode.prompt import goal_file
from loopmode.runner import goals
from loopmode.runner.recovery import stop_interrupted
from loopmode.runner.requirements import checked_git, checked_sqlite
from loopmode.sandbox.sandbox import require_sandbox
from loopmode.secrets.masker import MASK
from loopmode.secrets.sources import masker
from loopmode.store import config, log
from loopmode.store.layout import Layout
from loopmode.turn.roles import checked_roles
from loopmode.views import words


@contextmanager
def holding(layout: Layout) -> Iterator[None]:
    """Hold the folder. A first run that is refused before it starts leaves no data and no link behind."""
    is_new = not layout.data.exists()
    with log.exclusive(layout):
        layout.create()
        try:
            yield
        except UsageError:
            if is_new and log.catch_up(layout).state.start is None:
                if layout.root.is_symlink():
                    layout.root.unlink()
                shutil.rmtree(layout.data, ignore_errors=True)
            raise


def set_goal(
    layout: Layout, goal: goals.NewGoal | None, flags: config.Values, *, to_run: bool
) -> tuple[Settings, list[str]]:
    """Store the flags, and the goal if there is a new one. Returns the settings, and what to tell the operator."""
    state = log.catch_up(layout).state
    replaces = goal is not None and state.goal is not None and not goal.amends
    stored = {**flags, "file": goal.file} if goal and goal.file and replaces else dict(flags)
    settings, notices = config.load_settings(None if replaces else layout, stored), _about_the_text(goal)
    send.validate(settings)
    if settings.worktree:
        require_relative(settings, layout.project, require_repository(layout.project).top)
    goal_file.read_limited(layout.project / settings.file)
    if goal:
        read_plan(layout.project / settings.file, str)  # Tasks that cannot be read are refused here.
    if to_run and "file" in flags and not (layout.project / settings.file).is_file():
        raise UsageError(f"--file {settings.file}: there is no such file. Write it, or let `loop prepare` write it.")
    if to_run:
        stored["agent"] = require_setup(layout, settings)
        settings = replace(settings, agent=str(stored["agent"]))
        if not replaces and (lifted := _lifted_cap(state, settings, flags)):
            stored["max"], settings = "", replace(settings, max=None)
            notices.append(lifted)
    if replaces:
        notices += _replace_run(layout, state, settings, given=stored)
    if goal and goal.amends:
        goals.amend(layout, goal)
        notices.append("The goal is amended. The run keeps its flags, its specs and its queue.")
    elif goal:
        goals.store_goal(layout, goal.text, from_file=goal.file is not None)
    config.store_settings(layout, stored, masker(layout))
    if not state.turn or replaces or (goal and "file" in flags):  # An open turn's edits may be the agent's.
        with log.Log(layout, masker(layout)) as writer:
            goals.follow_plan(layout, writer, settings)
    return settings, notices


def _about_the_text(goal: goals.NewGoal | None) -> list[str]:
    if goal is None or goal.file:
        return []
    if MASK in goal.text:
        return [f"Parts of the goal look like secrets, and the agent is given {MASK} in their place."]
    if " " not in goal.text and goal.text.lower().endswith((".md", ".json")):
        return [f"There is no file {goal.text}, so the goal is only that name."]
    return []


def _replace_run(layout: Layout, state: State, settings: Settings, given: Collection[str]) -> list[str]:
    """Archive the run, and say what does not carry over to the one with these settings."""
    if died(state) and not layout.made_again.exists():
        stop_interrupted(layout)  # Or a check that the dead run's agent had edited would stand.
    left_behind = goals.rows_left_behind(layout)
    with suppress(UsageError):  # A damaged config must not keep a run from being replaced.
        old = config.load_settings(layout)
        lost = [name for name in FIELDS if name not in given and getattr(old, name) != getattr(settings, name)]
        if lost:
            names = ", ".join(flag(name) if FIELDS[name].metadata["panel"] else name for name in lost)
            hint = "Give them again if they apply. `loop goal --amend` rewords a goal and keeps them."
            left_behind.insert(0, f"A new goal drops the last run's flags: {names}. {hint}")
    if folder := worktree_folder(layout, log.catch_up(layout).state):
        left_behind.append(f"The last run's work is {words.where_the_work_is(str(folder), archived='last')}")
    return [f"Archived the last run as {goals.archive(layout)}.", *left_behind]


def require_check(settings: Settings) -> None:
    """Refuse a flag that goes by the check, if there is none."""
    for name, given in (("--target", settings.target is not None), ("--keep-best", settings.keep_best)):
        if given and not settings.check:
            raise UsageError(f"{name} has nothing to go by without a check. Add --check.")


def require_setup(layout: Layout, settings: Settings) -> str:
    """Check that a run can start, and return its agent. That is stored, so that installing another changes no run."""
    checked_git()
    checked_sqlite()
    require_check(settings)
    require_sandbox(settings, layout.project)
    return checked_roles(settings, layout.project).main.agent


def _lifted_cap(state: State, settings: Settings, flags: config.Values) -> str | None:
    """A notice if --max is used up and is to be lifted. A used-up budget is refused instead, since that is money."""
    if state.phase in (*RUNNING, "interrupted"):
        return None
    if used_up := endings.used_up_budget(state, settings, time.time()):
        raise UsageError(f"{used_up}. Raise it to resume, as in `loop resume {used_up.flag} ...`.")
    if settings.max and state.iteration >= settings.max and "max" not in flags:
        return f"--max {settings.max} was used up, and is lifted. `loop resume --max N` sets a new cap."
    return None
