"""From a command line to a run that is ready to open. Nothing is changed until all of the input is known to be good."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from loopmode.check.protection import scripts_of
from loopmode.core import endings
from loopmode.core.errors import UsageError
from loopmode.core.goal import checked_goal
from loopmode.core.settings import Settings
from loopmode.core.state import RUNNING, State, died
from loopmode.files.worktree import require_relative
from loopmode.notify import send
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
                layout.root.unlink(missing_ok=True)
                shutil.rmtree(layout.data, ignore_errors=True)
            raise


def set_goal(layout: Layout, text: str | None, flags: config.Values, *, to_run: bool) -> tuple[Settings, list[str]]:
    """Store the goal and the flags. Returns the settings, and what the operator should be told.

    With no text, the goal is the stored one, or else the goal file.
    """
    state = log.catch_up(layout).state
    from_file = state.goal.from_file if text is None and state.goal else text is None
    if text is not None:
        goal = checked_goal(text)
    else:
        goal = state.goal.goal if state.goal else goals.goal_in_file(layout, config.load_settings(layout, flags))
    goal = masker(layout)(goal)
    replaces = text is not None and goals.replaces_the_run(layout, state, goal)
    settings = config.load_settings(None if replaces else layout, flags)
    stored, notices = dict(flags), []
    if text is not None and MASK in goal:
        notices.append(f"Parts of the goal look like secrets, and the agent is given {MASK} in their place.")
    send.validate(settings)
    if settings.worktree:
        require_relative(scripts_of(settings.check, layout.project), layout.project)
    goal_file.read_limited(layout.project / settings.file)
    if to_run and "file" in flags and not (layout.project / settings.file).is_file():
        raise UsageError(f"--file {settings.file}: there is no such file. Write it, or let `loop prepare` write it.")
    if to_run:
        stored["agent"] = require_setup(layout, settings)
        settings = replace(settings, agent=str(stored["agent"]))
        if not replaces and (lifted := _lifted_cap(state, settings, flags)):
            stored["max"], settings = "", replace(settings, max=None)
            notices.append(lifted)
    if replaces and died(state) and not layout.made_again.exists():
        stop_interrupted(layout)  # Or a check that the dead run's agent had edited would stand.
    if replaces:
        notices.append(f"Archived the last run as {goals.archive(layout)}.")
    if replaces or state.goal is None:
        goals.store_goal(layout, goal, from_file=from_file)
    config.store_settings(layout, stored, masker(layout))
    return settings, notices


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
