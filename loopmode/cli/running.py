"""Commands that set a goal or work on one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopmode.cli import operator_only
from loopmode.cli.flags import Flags, read_assignments, with_flags
from loopmode.core.errors import UsageError
from loopmode.core.settings import AGENT_FLAGS, SANDBOX_FLAGS

if TYPE_CHECKING:
    from loopmode.runner.goals import Intent
    from loopmode.store.layout import Layout

GoalText = Annotated[
    str | None, typer.Argument(metavar="TEXT", help="The goal, or its file. `Done when:` begins criteria.")
]


@with_flags()
def start(flags: Flags, text: GoalText = None) -> None:
    """Set a goal and work on it.

    TEXT may name a file, such as PLAN.md or prd.json, whose checkboxes or stories become tasks.
    Without TEXT: the stored goal, or else the goal file. The same unfinished goal resumes; another archives the run.

    Example: loop start "Make the parser pass its tests" --check "pytest -q" --until-done
    """
    _work(_here("`loop start`"), text, flags, "start")


@with_flags()
def goal(
    flags: Flags,
    text: GoalText = None,
    amend: Annotated[bool, typer.Option("--amend", help="Reword the goal, even of a live run. Keep the rest.")] = False,
) -> None:
    """Store a goal and its flags, or show the goal.

    Example: loop goal "Build a task API. Done when: 50 tests pass" --until-done
    """
    from loopmode.core.goal import split_criteria
    from loopmode.core.text import plain
    from loopmode.store import log
    from loopmode.store.layout import Layout

    if amend and text is None:
        raise UsageError('--amend needs the new wording, as in `loop goal --amend "Fix the parser"`.')
    layout = Layout.find_run() if amend or (text is None and "file" not in flags) else _here("`loop goal`")
    if text is not None or flags:
        from loopmode.runner import changes, launch

        operator_only("`loop goal`", layout.project)
        if amend and text is not None:
            notices = changes.amend_goal(layout, text, flags)
        else:
            notices = launch.store_goal(layout, text, flags, "start")
            notices.append("The goal is stored. Next: `loop prepare` or `loop run`.")
        print(plain("\n".join(notices)))
    stored = log.catch_up(layout).state.goal
    objective, criteria = split_criteria(plain(stored.goal if stored else ""))
    print(objective + (f"\nDone when: {criteria}" if criteria else ""))


def set_(
    assignments: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...", help="An empty value is the default.")],
) -> None:
    """Change settings of a live or stopped run.

    Example: loop set max-cost=20 model=opus
    """
    from loopmode.core.text import plain
    from loopmode.runner.changes import change_settings
    from loopmode.store.layout import Layout

    layout = Layout.find_run()
    operator_only("`loop set`", layout.project)
    print(plain(change_settings(layout, read_assignments(assignments))))


@with_flags(only=(*AGENT_FLAGS, *SANDBOX_FLAGS, "file", "check", "check_timeout", "minimize"))
def prepare(
    flags: Flags,
    source: Annotated[Path | None, typer.Option("--from", metavar="PLAN.md", help="Start from this plan.")] = None,
) -> None:
    """Have a strong model write the goal file and the check.

    It takes one turn and implements nothing. The agent and model given here are for that turn only.

    Example: loop prepare --model opus
    """
    from loopmode.runner.launch import prepare_goal
    from loopmode.store.layout import Layout

    layout = Layout.find()
    if not layout.log.exists():
        layout = _here("`loop prepare`")
    operator_only("`loop prepare`", layout.project)
    raise typer.Exit(prepare_goal(layout, source, flags))


@with_flags()
def run(flags: Flags) -> None:
    """Work on the stored goal.

    Example: nohup loop run --model qwen --rescue-model opus --max-time 8h &
    """
    from loopmode.store.layout import Layout

    _work(Layout.find_run(), None, flags, "resume")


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
    from loopmode.runner import control
    from loopmode.store import log
    from loopmode.store.layout import Layout

    layout = Layout.find() if if_interrupted else Layout.find_run()
    operator_only("`loop resume`", layout.project)
    if if_interrupted:
        state = log.read_state(layout)
        if state.phase == "interrupted" and state.start and not state.start.preparing:
            _work(layout, None, flags, "resume", unattended=True)
        else:
            print(f"Nothing to do: no run was interrupted (the phase is {state.phase}).")
    elif not flags and (answer := control.retry(layout)):
        print(answer)
    else:
        _work(layout, None, flags, "resume")


def demo() -> None:
    """See a short run with a scripted agent. Needs no key."""
    from loopmode.runner.launch import run_demo

    raise typer.Exit(run_demo())


def _here(command: str) -> "Layout":
    from loopmode.store import lock
    from loopmode.store.layout import Layout, current_folder

    here = current_folder()
    operator_only(command, here)
    for outer in here.parents:
        if Layout(outer).root.is_dir() and lock.is_held(outer):
            raise UsageError(f"another runner holds {outer}, which this folder is part of. `loop stop` stops it.")
    return Layout.at(here)


def _work(layout: "Layout", text: str | None, flags: Flags, intent: "Intent", *, unattended: bool = False) -> None:
    from loopmode.runner.launch import work_on_goal

    operator_only("Starting a run", layout.project)
    raise typer.Exit(work_on_goal(layout, text, flags, intent, unattended=unattended))
