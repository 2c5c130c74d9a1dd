"""`loop set` and `loop goal --amend`: changing a run, whether or not a runner is working on it."""

import time

from loopmode.core.errors import UsageError
from loopmode.core.settings import FIELDS
from loopmode.notify import send
from loopmode.runner import control, goals, launch, setup
from loopmode.secrets.sources import masker
from loopmode.store import config, inbox, log
from loopmode.store.layout import Layout

_NOT_TO_SET = {
    "file": "Another goal file is another goal: use `loop start FILE`, or `loop goal --amend FILE`.",
    "detach": "It belongs to one command: use `loop resume --detach`.",
}


def change_settings(layout: Layout, values: config.Values) -> str:
    """Store settings, have a live runner take them, and say so. A bad value changes nothing."""
    settings = config.load_settings(layout, values)
    for name in values.keys() & _NOT_TO_SET:
        raise UsageError(f"{name} cannot be set. {_NOT_TO_SET[name]}")
    if settings.worktree != config.load_settings(layout).worktree and log.catch_up(layout).state.baseline:
        raise UsageError("worktree cannot be changed once a run has begun. `loop end` archives it.")
    send.validate(settings)
    setup.require_check(settings)
    if any(FIELDS[name].metadata["panel"] == FIELDS["agent"].metadata["panel"] for name in values):
        setup.require_setup(layout, settings)
    before = config.stored_values(layout)
    config.store_settings(layout, values, masker(layout))
    names = ", ".join(values)
    try:
        is_live = layout.has_runner() and control.reload(layout, only_settings=True)
    except UsageError:
        config.store_settings(layout, {name: before.get(name, "") for name in values}, masker(layout))
        raise
    return f"Set {names}. " + ("The runner has taken the change." if is_live else "It holds when the run is resumed.")


def amend_goal(layout: Layout, text: str, flags: config.Values) -> list[str]:
    """Reword the goal, through the runner if there is one. Returns what to tell the operator."""
    is_text = goals.with_file_as_flag(layout, text, flags)[0] is not None  # A new file needs the run stopped.
    if is_text and layout.has_runner():
        goal = goals.new_goal(layout, text, flags, "amend")
        notices = [change_settings(layout, flags)] if flags else []
        if goal is None or _have_runner_amend(layout, goal.text):
            return [*notices, "The goal is amended, from the next turn on."]
    return launch.store_goal(layout, text, flags, "amend")


def _have_runner_amend(layout: Layout, goal: str) -> bool:
    """Wait until the runner has logged the goal. Says False if it left first."""
    offset = layout.log.stat().st_size
    inbox.post(layout, inbox.Request("amend", goal))
    while layout.has_runner():
        if any(log.entries_from(layout.log, offset, "amended")):
            return True
        time.sleep(control.POLL_SECONDS)
    return False
