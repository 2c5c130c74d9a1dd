"""`loop prepare`: one turn that writes the goal file and the check."""

import os
import time
from dataclasses import replace
from pathlib import Path

from loopmode.agents.base import Message
from loopmode.core import endings
from loopmode.core.errors import UsageError
from loopmode.core.goal import split_criteria
from loopmode.core.markers import read_markers
from loopmode.core.records import Stop, TurnStart
from loopmode.core.state import State
from loopmode.core.text import count, number
from loopmode.runner import baseline, between, decision, goals, poll
from loopmode.runner.iteration import run_turn
from loopmode.runner.run import Run
from loopmode.secrets.masker import MASK
from loopmode.specs import specs
from loopmode.store import config


def prepare(run: Run, source: Path | None) -> Stop:
    choice = run.cast.main
    while not (stop := _reason_to_stop(run)):
        if between.is_waiting(run):
            between.handle_requests(run)
            between.wait(run)
            continue
        start = TurnStart(iteration=0, role="prepare", agent=choice.name, model=choice.model, before=run.snapshot())
        end, reply = run_turn(run, choice, start, _prompt(run, source), [])
        run.workspace.offer_undo("Preparing", start.before, end.after)
        if end.failure:
            decision.fail(run, end.failure, 0)
        elif end.cut != "stop":
            return _review(run, reply)
    return replace(stop, exit_code=stop.exit_code or endings.UNFINISHED)  # `loop prepare && loop run` must not go on.


def require_ready(state: State) -> None:
    if state.phase == "done":
        raise UsageError("this goal is already complete. Give a new one with `loop goal` first.")
    if state.turn and state.turn.role != "prepare":
        number = state.turn.iteration
        raise UsageError(f"iteration {number} is unfinished. Let `loop resume --max {number}` finish it first.")


def _reason_to_stop(run: Run) -> Stop | None:
    if poll.attend(run) or run.control.finish:
        return between.reason_to_stop(run)
    return endings.setup_fault_in(run.state) or endings.out_of_budget(run.state, run.settings, time.time())


def _is_stale(run: Run) -> bool:
    return goals.is_stale(run.layout, run.state.goal, run.environment.folder / run.settings.file)


def _prompt(run: Run, source: Path | None) -> Message:
    objective, criteria = split_criteria(run.state.goal.goal if run.state.goal else "")
    text = run.templates.render(
        "prepare.md", objective=objective, criteria=criteria, settings=run.settings, stale=_is_stale(run),
        source=goals.read_limited(source) if source else "", source_name=source,
    )  # fmt: skip
    return Message(run.mask(text) + "\n")


def _review(run: Run, reply: str) -> Stop:
    """Believe the files, not the reply."""
    name, markers = run.settings.file, read_markers(reply)
    content = goals.read_limited(run.environment.folder / name)
    if not content or _is_stale(run):
        raise UsageError(f"the agent did not write {name}. Run `loop prepare` again, or write it yourself.")
    specs.capture_from_reply(run.layout, reply)
    run.notice(f"{name} ({count(len(content.splitlines()), 'line')}):\n{content}")
    if "GOAL_READY" not in markers:
        run.notice(f"The agent did not end with GOAL_READY, so {name} may be unfinished.")
    script = run.environment.folder / "check.sh"
    found = None if not script.is_file() else "./check.sh" if os.access(script, os.X_OK) else "sh check.sh"
    named = markers.get("CHECK", "").strip("`")
    command = run.settings.check or (named if named and MASK not in named else found)
    if command:
        config.store_settings(run.layout, {"check": command})
        before = run.snapshot()
        check, _ = baseline.measure(run, 0, command)
        run.workspace.offer_undo("The check", before, run.snapshot())
        score = "no score" if check.score is None else f"score {number(check.score)}"
        run.notice(
            f"Check: {command}\n{check.check} ({check.check_detail}), {score}\n{check.check_output[-600:]}".strip()
        )
    else:
        run.notice("There is no check. Without one, only a review can tell that the goal is met.")
    return Stop(phase="stopped" if run.state.baseline else "new", reason=f"prepared; read {name} and the check")
