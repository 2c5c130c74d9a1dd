"""What `start`, `run`, `resume`, `prepare` and `demo` do. Each function returns the exit code."""

import tempfile
from functools import partial
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.settings import AGENT_FLAGS, parse_settings
from loopmode.process import detach
from loopmode.prompt import goal_file
from loopmode.runner import goals, prepare, setup
from loopmode.runner.loop import run_to_stop
from loopmode.secrets.sources import masker
from loopmode.store import config, log
from loopmode.store.layout import Layout
from loopmode.views.console import Console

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


def work_on_goal(layout: Layout, text: str | None, flags: config.Values, *, unattended: bool = False) -> int:
    """Work on a new goal or, with no text, on the stored one."""
    detach.fill_standard_streams()
    with setup.holding(layout):
        if text is None and not flags.keys() & WHAT_DONE_MEANS and log.catch_up(layout).state.phase == "done":
            print("This goal is already complete. Give a new one, or flags such as a higher --target.")
            return 0
        notices: list[str] = []
        if unattended:  # What is wrong now may be right in a minute, so the loop is left to retry it.
            settings = config.load_settings(layout, flags)
            config.store_settings(layout, flags, masker(layout))
        else:
            settings, notices = setup.set_goal(layout, text, flags, to_run=True)
        let_go = detach.detach(layout.runner_output) if settings.detach and not unattended else None
        with Console(layout, live=let_go is None, on_start=let_go) as console:
            return run_to_stop(layout, settings, console, notices=notices, unattended=unattended)


def prepare_goal(layout: Layout, source: Path | None, flags: config.Values) -> int:
    """Run the prepare turn. The agent and the model in `flags` are for that turn only."""
    if source and not goal_file.read_limited(source):
        raise UsageError(f"--from {source}: there is no such file, or it is empty.")
    cleared = (*NOT_FOR_PREPARING, *AGENT_FLAGS) if "agent" in flags else NOT_FOR_PREPARING
    lasting = {name: value for name, value in flags.items() if name not in AGENT_FLAGS}
    with setup.holding(layout), Console(layout, live=False) as console:
        prepare.require_ready(log.catch_up(layout).state)
        settings = config.load_settings(layout, {**dict.fromkeys(cleared, ""), **flags})
        setup.require_setup(layout, settings)
        setup.set_goal(layout, None, lasting, to_run=False)
        return run_to_stop(layout, settings, console, instead=partial(prepare.prepare, source=source))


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
