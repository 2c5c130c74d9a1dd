"""Commands that set a goal or work on one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopmode.cli import operator_only
from loopmode.cli.flags import Flags, with_flags
from loopmode.core.errors import UsageError

if TYPE_CHECKING:
    from loopmode.store.layout import Layout

GoalText = Annotated[str | None, typer.Argument(metavar="TEXT", help="The goal. `Done when:` begins its criteria.")]
DEMO_LABEL = "Only the agent is scripted. The subprocesses, the check, the snapshots and the log are the real ones."
WHAT_DONE_MEANS = {"check", "target", "until_done", "score_regex", "minimize"}
AGENT_FLAGS = ("agent", "model", "protocol", "agent_arg", "pty")


@with_flags()
def start(flags: Flags, text: GoalText = None) -> None:
    """Set a goal and work on it.

    Without TEXT: the stored goal, or else the goal file. The same unfinished goal resumes; another archives the run.

    Example: loop start "Make the parser pass its tests" --check "pytest -q" --until-done
    """
    _work(_here("`loop start`"), text, flags)


@with_flags()
def goal(flags: Flags, text: GoalText = None) -> None:
    """Store a goal and its flags, or show the goal.

    Example: loop goal "Build a task API. Done when: 50 tests pass" --until-done
    """
    from loopmode.core.goal import split_criteria
    from loopmode.core.text import plain
    from loopmode.store import log
    from loopmode.store.layout import Layout

    layout = Layout.find_run() if text is None else _here("`loop goal`")
    if text is not None or flags:
        from loopmode.runner import setup

        operator_only("`loop goal`", layout.project)
        with setup.holding(layout):
            _, notices = setup.set_goal(layout, text, flags, to_run=False)
        print(*notices, "The goal is stored. Next: `loop prepare` or `loop run`.", sep="\n")
    stored = log.catch_up(layout).state.goal
    objective, criteria = split_criteria(plain(stored.goal if stored else ""))
    print(objective + (f"\nDone when: {criteria}" if criteria else ""))


@with_flags(only=(*AGENT_FLAGS, "file", "check", "check_timeout", "minimize"))
def prepare(
    flags: Flags,
    source: Annotated[Path | None, typer.Option("--from", metavar="PLAN.md", help="Take specs from this plan.")] = None,
) -> None:
    """Have a strong model write the goal file and the check.

    It takes one turn and implements nothing. The agent and model given here are for that turn only.

    Example: loop prepare --model opus
    """
    from loopmode.runner import goals, loop, prepare, setup
    from loopmode.store import config, log
    from loopmode.store.layout import Layout
    from loopmode.views.console import Console

    layout = Layout.find_run()
    operator_only("`loop prepare`", layout.project)
    if source and not goals.read_limited(source):
        raise UsageError(f"--from {source}: there is no such file, or it is empty.")
    for_one_turn: Flags = dict.fromkeys(AGENT_FLAGS, "") if "agent" in flags else {}
    for_one_turn |= dict.fromkeys(["rescue_agent", "rescue_model", "fallback_agent", "fallback_model"], "")
    for_one_turn |= dict.fromkeys(["target", "keep_best", "writer_agent", "writer_model"], "")
    with setup.holding(layout), Console(layout, live=False) as console:
        prepare.require_ready(log.catch_up(layout).state)
        settings = config.load_settings(layout, for_one_turn | flags)
        setup.require_setup(layout, settings)
        setup.set_goal(layout, None, {k: v for k, v in flags.items() if k not in AGENT_FLAGS}, to_run=False)
        raise typer.Exit(loop.conduct(layout, settings, console, instead=lambda run: prepare.prepare(run, source)))


@with_flags()
def run(flags: Flags) -> None:
    """Work on the stored goal.

    Example: nohup loop run --model qwen --rescue-model opus --max-time 8h &
    """
    from loopmode.store.layout import Layout

    _work(Layout.find_run(), None, flags)


@with_flags()
def resume(
    flags: Flags,
    if_interrupted: Annotated[
        bool, typer.Option("--if-interrupted", help="Only after a crash or a shutdown. For systemd or @reboot.")
    ] = False,
) -> None:
    """Carry on where the run left off.

    Flags override the stored ones. Beside a runner that is waiting, it retries now.

    Example: loop resume --max-cost 20
    """
    from loopmode.core.state import RUNNING
    from loopmode.store import inbox, log
    from loopmode.store.layout import Layout

    layout = Layout.find() if if_interrupted else Layout.find_run()
    operator_only("`loop resume`", layout.project)
    state = log.read_state(layout)
    if if_interrupted:
        if state.phase != "interrupted" or not state.start or state.start.preparing:
            return print(f"Nothing to do: no run was interrupted (the phase is {state.phase}).")
        return _work(layout, None, flags, unattended=True)
    on_fallback = state.phase in RUNNING and state.turn is not None and state.turn.fallback
    if (state.phase == "waiting" or on_fallback) and not flags:
        inbox.post(layout, inbox.Request("retry"))
        return print("The main agent is tried next." if on_fallback else "The runner was waiting, and retries now.")
    return _work(layout, None, flags)


def demo() -> None:
    """See a short run with a scripted agent. Needs no key."""
    import tempfile

    from loopmode.core.settings import parse_settings
    from loopmode.demo import project
    from loopmode.runner import goals, loop, setup
    from loopmode.store.layout import Layout
    from loopmode.views.console import Console
    from loopmode.views.stats.tables import print_stats

    with tempfile.TemporaryDirectory(prefix="loop-demo-") as folder:
        layout = Layout(Path(folder).resolve())
        settings = parse_settings(project.create(layout.project), "in the demo")  # None of the user's own apply.
        setup.require_setup(layout, settings)
        print(DEMO_LABEL, f"Goal: {project.GOAL}\n", sep="\n", flush=True)
        with setup.holding(layout), Console(layout, live=False, hints=False) as console:
            layout.create()
            goals.store_goal(layout, project.GOAL, from_file=False)
            code = loop.conduct(layout, settings, console)
        print()
        print_stats(layout.log)
    raise typer.Exit(code)


def _here(command: str) -> "Layout":
    from loopmode.store import lock
    from loopmode.store.layout import Layout

    operator_only(command, Path.cwd())
    for outer in Path.cwd().parents:
        if Layout(outer).root.is_dir() and lock.is_held(outer):
            raise UsageError(f"another runner holds {outer}, which this folder is part of. `loop stop` stops it.")
    return Layout(Path.cwd())


def _work(layout: "Layout", text: str | None, flags: Flags, *, unattended: bool = False) -> None:
    from loopmode.process import detach
    from loopmode.runner import loop, setup
    from loopmode.store import config, log
    from loopmode.views.console import Console

    operator_only("Starting a run", layout.project)
    detach.fill_standard_streams()
    with setup.holding(layout):
        if text is None and not flags.keys() & WHAT_DONE_MEANS and log.catch_up(layout).state.phase == "done":
            return print("This goal is already complete. Give a new one, or flags such as a higher --target.")
        notices: list[str] = []
        if unattended:  # What is wrong now may be right in a minute, so the loop is left to retry it.
            settings = config.load_settings(layout, flags)
            config.store_settings(layout, flags)
        else:
            settings, notices = setup.set_goal(layout, text, flags, to_run=True)
        let_go = detach.detach(layout.runner_output) if settings.detach and not unattended else None
        with Console(layout, live=let_go is None, on_start=let_go) as console:
            raise typer.Exit(loop.conduct(layout, settings, console, notices=notices, unattended=unattended))
