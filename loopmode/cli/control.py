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
    print("Stopped. `loop resume` carries on." if _stop(_operator_layout("`loop stop`")) else NOT_RUNNING)


def finish() -> None:
    """Stop after this iteration."""
    from loopmode.store import inbox, lock

    layout = _operator_layout("`loop finish`")
    if not lock.is_held(layout.project):
        return print(NOT_RUNNING)
    inbox.post(layout, inbox.Request("finish"))
    return print("The run will stop after this iteration.")


def end() -> None:
    """Stop, and archive the run."""
    from loopmode.runner import goals
    from loopmode.store import log

    layout = _operator_layout("`loop end`")
    _stop(layout)
    with log.exclusive(layout):
        name = goals.archive(layout)
    print(f"Archived as {name}. `loop stats --all` and `loop report --run last` still read it.")


def reload() -> None:
    """Reread the settings, prompts and protected files.

    This is how your own edit to a protected check is made to count.
    """
    import time

    from loopmode.core.records import Reload, decode
    from loopmode.core.text import plain
    from loopmode.store import config, inbox, lock, log

    layout = _operator_layout("`loop reload`")
    config.load_settings(layout)
    offset = layout.log.stat().st_size
    inbox.post(layout, inbox.Request("reload"))
    while lock.is_held(layout.project):
        for entry in filter(None, map(decode, log.lines(layout.log, offset))):
            if isinstance(entry.record, Reload) and entry.record.refused:
                raise UsageError(entry.record.message)
            if isinstance(entry.record, Reload):
                return print(plain(entry.record.message))
        time.sleep(0.02)
    return print(f"{NOT_RUNNING} The next one takes the files as they are.")


def timeout(seconds: Annotated[str, typer.Argument(help="Such as 3600 or 2h; 24h at most.")]) -> None:
    """Let the agent's next shell call run this long."""
    from loopmode.core.durations import parse_duration, show_duration
    from loopmode.store import inbox, lock
    from loopmode.store.layout import Layout

    try:
        length = parse_duration(seconds)
    except ValueError as error:
        raise UsageError(f'"{seconds}" {error}.') from error
    if not 0 < length <= MAX_TOOL_SECONDS:
        raise UsageError("the timeout must be above 0, and 24h at most.")
    layout = Layout.find_run()
    if not lock.is_held(layout.project):
        raise UsageError("no turn is running. `--set tool_timeout=...` changes the limit for every call.")
    inbox.post(layout, inbox.Request("timeout", str(length)))
    print(f"The next shell call may run for {show_duration(length)}.")


def compact(focus: Annotated[str, typer.Argument(help="What the checkpoint should dwell on.")] = "") -> None:
    """Write a checkpoint, and start a new conversation."""
    from loopmode.store import inbox, lock
    from loopmode.store.layout import Layout

    layout = Layout.find_run()
    if lock.is_held(layout.project):
        inbox.post(layout, inbox.Request("compact", focus))
        return print("A checkpoint will be written when this iteration ends.")

    from loopmode.core.records import Compaction
    from loopmode.runner.run import open_run
    from loopmode.store import config, log
    from loopmode.views.console import Console

    with log.exclusive(layout), Console(layout, live=False) as console:
        if not log.catch_up(layout).state.iteration:
            return print("There is nothing to compact yet.")
        with open_run(layout, config.load_settings(layout), console) as run:
            run.log(Compaction(why="the operator asked"))
            run.checkpointer.write(run.state, focus)
    return None


def _operator_layout(command: str) -> "Layout":
    from loopmode.store.layout import Layout

    layout = Layout.find_run()
    operator_only(command, layout.project)
    return layout


def _stop(layout: "Layout") -> bool:
    """Says whether there was anything to stop."""
    import time

    from loopmode.process import descendants
    from loopmode.store import inbox, lock, log

    was_running = lock.is_held(layout.project)
    while lock.is_held(layout.project):
        inbox.post(layout, inbox.Request("stop"))  # Again and again, since a runner that is only starting drops it.
        time.sleep(0.05)
    state = log.read_state(layout)
    if was_running and state.start:
        descendants.wait_for_exit(state.start.pid)  # It lets go of the folder a moment before it is gone.
    if state.phase == "interrupted":
        from loopmode.runner.recovery import stop_interrupted
        from loopmode.views.console import Console

        with log.exclusive(layout), Console(layout, live=False) as console:
            stop_interrupted(layout, console)
        return True
    return was_running
