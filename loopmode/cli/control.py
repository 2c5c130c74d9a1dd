"""Commands that act on a runner, usually from another terminal."""

from typing import TYPE_CHECKING, Annotated

import typer

from loopmode.cli import operator_only
from loopmode.core.errors import UsageError

if TYPE_CHECKING:
    from loopmode.store.layout import Layout

MAX_TOOL_SECONDS = 86400
NOT_RUNNING = "No runner is working here."


def stop() -> None:
    """Stop now. Returns once everything has exited."""
    from loopmode.runner import stopping
    from loopmode.views.status import place_of_work

    layout = _operator_layout("`loop stop`")
    was_running = stopping.stop(layout, _say)
    print("Stopped. `loop resume` carries on." if was_running else NOT_RUNNING)
    if was_running and (place := place_of_work(layout)):
        print(f"The work is {place}")


def finish() -> None:
    """Stop after this iteration."""
    from loopmode.runner import control
    from loopmode.store.inbox import Request
    from loopmode.views.status import place_of_work

    layout = _operator_layout("`loop finish`")
    is_running = control.request(layout, Request("finish"))
    print("The run will stop after this iteration." if is_running else NOT_RUNNING)
    if is_running and (place := place_of_work(layout)):
        print(f"The work is {place}")


def end() -> None:
    """Stop, and archive the run. A worktree that holds nothing unapplied is removed."""
    from loopmode.core.text import plain
    from loopmode.runner import applying, control
    from loopmode.store.layout import Layout

    layout = _operator_layout("`loop end`")
    name = control.end(layout, _say)
    print(f"Archived as {name}. `loop stats --all` and `loop report --run last` still read it.")
    if said := applying.remove_if_applied(Layout(layout.project, name, layout.data)):
        print(plain(said))


def reload() -> None:
    """Reread the settings, prompts and protected files.

    This is how your own edit to a protected check is made to count.
    """
    from loopmode.core.text import plain
    from loopmode.runner import control

    answer = control.reload(_operator_layout("`loop reload`"))
    print(plain(answer) if answer else f"{NOT_RUNNING} The next one takes the files as they are.")


def timeout(seconds: Annotated[str, typer.Argument(help="Such as 3600 or 2h; 24h at most.")]) -> None:
    """Let the agent's next shell call run this long."""
    from loopmode.core.durations import parse_duration, show_duration
    from loopmode.runner import control
    from loopmode.store.inbox import Request
    from loopmode.store.layout import Layout

    try:
        length = parse_duration(seconds)
    except ValueError as error:
        raise UsageError(f'"{seconds}" {error}.') from error
    if not 0 < length <= MAX_TOOL_SECONDS:
        raise UsageError("the timeout must be above 0, and 24h at most.")
    if not control.request(Layout.find_run(), Request("timeout", str(length))):
        raise UsageError("no turn is running. `--set tool_timeout=...` changes the limit for every call.")
    print(f"The next shell call may run for {show_duration(length)}.")


def compact(focus: Annotated[str, typer.Argument(help="What the checkpoint should dwell on.")] = "") -> None:
    """Write a checkpoint, and start a new conversation."""
    from loopmode.runner import control
    from loopmode.store.inbox import Request
    from loopmode.store.layout import Layout

    layout = Layout.find_run()
    if control.request(layout, Request("compact", focus)):
        print("A checkpoint will be written when this iteration ends.")
    elif not control.compact_stopped(layout, focus):
        print("There is nothing to compact yet.")


def path() -> None:
    """Print the folder that holds this project's runs."""
    from loopmode.store.layout import Layout

    layout = Layout.find()
    print(layout.data if layout.data.exists() else Layout.find_run().data)


def _say(message: str) -> None:
    from loopmode.core.text import plain

    print(plain(message))


def _operator_layout(command: str) -> "Layout":
    from loopmode.store.layout import Layout

    layout = Layout.find_run()
    operator_only(command, layout.project)
    return layout
