"""What `start`, `run`, `resume`, `prepare` and `demo` do. Each function returns the exit code."""

import tempfile
from functools import partial
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.settings import AGENT_FLAGS, parse_settings
from loopmode.core.text import count, plain
from loopmode.files.worktree import work_folder
from loopmode.plan.file import read_plan
from loopmode.plan.task_list import coming_tasks, counted
from loopmode.process import detach
from loopmode.prompt import goal_file
from loopmode.runner import goals, prepare, setup
from loopmode.runner.loop import run_to_stop
from loopmode.secrets.sources import masker
from loopmode.steering.queue_file import stored_queue
from loopmode.store import config, log
from loopmode.store.layout import Layout
from loopmode.views.console import Console
from loopmode.views.status import place_of_work

WHAT_DONE_MEANS = {"check", "target", "until_done", "score_regex", "minimize"}
NOT_FOR_PREPARING = (
    "rescue_agent",
    "rescue_model",
    "fallback_agent",
    "fallback_model",
    "writer_agent",
    "writer_model",
    "target",
    "keep_best",
)
DEMO_LABEL = "Only the agent is scripted. The subprocesses, the check, the snapshots and the log are the real ones."


def work_on_goal(
    layout: Layout, text: str | None, flags: config.Values, intent: goals.Intent, *, unattended: bool = False
) -> int:
    """Work on a new goal, or on the stored one."""
    detach.fill_standard_streams()
    text, flags = goals.with_file_as_flag(layout, text, flags)
    with setup.holding(layout):
        notices: list[str] = []
        if unattended:  # What is wrong now may be right in a minute, so the loop is left to retry it.
            settings = config.load_settings(layout, flags)
            config.store_settings(layout, flags, masker(layout))
        else:
            goal = goals.new_goal(layout, text, flags, intent)
            if goal is None and not flags.keys() & WHAT_DONE_MEANS and (answer := _nothing_left(layout)):
                print(answer)
                return 0
            settings, notices = setup.set_goal(layout, goal, flags, to_run=True)
        let_go = detach.detach(layout.runner_output) if settings.detach and not unattended else None
        with Console(layout, live=let_go is None, on_start=let_go) as console:
            return run_to_stop(layout, settings, console, notices=notices, unattended=unattended)


def _nothing_left(layout: Layout) -> str | None:
    """What to say of a run that is complete, unless a queued message or a new task reopens it."""
    state = log.catch_up(layout).state
    if state.phase != "done":
        return None
    path = work_folder(layout, state) / config.load_settings(layout).file
    if counted(coming_tasks(layout, goal_file.as_plan(layout, state.goal, path, masker(layout)))).has_open:
        return None
    if not (rows := goals.waiting_messages(layout)):
        said = "This goal is already complete. Give a new one, a follow-up, or flags such as a higher --target."
        if state.tasks.total:
            said += plain(f" A new task in {path} reopens it too.")
        return f"{said}\nThe work is {place}" if (place := place_of_work(layout)) else said
    if stored_queue(layout).read().paused:
        return f"This goal is complete, and its queue is paused. `loop queue resume` frees {count(len(rows), 'row')}."
    return None


def store_goal(layout: Layout, text: str | None, flags: config.Values, intent: goals.Intent) -> list[str]:
    """Store a goal and its flags without working on it. Returns what to tell the operator."""
    text, flags = goals.with_file_as_flag(layout, text, flags)
    with setup.holding(layout):
        return setup.set_goal(layout, goals.new_goal(layout, text, flags, intent), flags, to_run=False)[1]


def prepare_goal(layout: Layout, source: Path | None, flags: config.Values) -> int:
    """Run the prepare turn. The agent and the model in `flags` are for that turn only."""
    if source and not goal_file.read_limited(source):
        raise UsageError(f"--from {source}: there is no such file, or it is empty.")
    cleared = (*NOT_FOR_PREPARING, *AGENT_FLAGS) if "agent" in flags else NOT_FOR_PREPARING
    lasting = {name: value for name, value in flags.items() if name not in AGENT_FLAGS}
    with setup.holding(layout), Console(layout, live=False) as console:
        state = log.catch_up(layout).state
        if source and (state.goal is None or state.phase == "done"):
            goal: goals.NewGoal | None = goals.NewGoal(_goal_of_source(layout, source))
        else:
            prepare.require_ready(state)
            goal = goals.new_goal(layout, None, lasting, "resume")
        is_new_run = goal is not None and not goal.amends and state.goal is not None
        settings = config.load_settings(None if is_new_run else layout, {**dict.fromkeys(cleared, ""), **flags})
        setup.require_setup(layout, settings)
        _, notices = setup.set_goal(layout, goal, lasting, to_run=False)
        return run_to_stop(layout, settings, console, notices=notices, instead=partial(prepare.prepare, source=source))


def _goal_of_source(layout: Layout, source: Path) -> str:
    plan = read_plan(source, masker(layout))
    return f"Carry out the plan in {source}" + (f": {plan.title}" if plan and plan.title != source.name else "")


def run_demo() -> int:
    from loopmode.demo import project
    from loopmode.views.stats.tables import print_stats

    with tempfile.TemporaryDirectory(prefix="loop-demo-") as folder:
        layout = Layout.scratch(Path(folder))
        settings = parse_settings(project.create(layout.project), "in the demo")  # None of the user's own apply.
        setup.require_setup(layout, settings)
        print(DEMO_LABEL, f"Goal: {project.GOAL}\n", sep="\n", flush=True)
        with setup.holding(layout), Console(layout, live=False, hints=False) as console:
            goals.store_goal(layout, project.GOAL, from_file=False)
            code = run_to_stop(layout, settings, console)
        print()
        print_stats(layout.log)
    return code
