"""`loop prepare`: one turn that writes the goal file and the check."""

import os
import time
from dataclasses import replace
from pathlib import Path

from loopmode.agents.base import Message
from loopmode.check import file_kinds
from loopmode.core import endings
from loopmode.core.errors import UsageError
from loopmode.core.goal import split_criteria
from loopmode.core.paths import Change
from loopmode.core.ranking import score_in_words
from loopmode.core.records import UNFINISHED, Stop, TurnEnd, TurnStart
from loopmode.core.state import State
from loopmode.core.text import count, number
from loopmode.prompt import goal_file
from loopmode.runner import baseline, decision, operator_commands, tasks, waiting
from loopmode.runner.iteration import run_turn
from loopmode.runner.loop import reason_to_stop
from loopmode.runner.poll import poll
from loopmode.runner.run import Run
from loopmode.secrets.masker import MASK
from loopmode.specs import specs
from loopmode.store import config


def prepare(run: Run, source: Path | None) -> Stop:
    agent = run.roles.main
    while not (stop := _reason_to_stop(run)):
        if waiting.is_waiting(run):
            operator_commands.handle_requests(run)
            waiting.wait(run)
            continue
        start = TurnStart(iteration=0, role="prepare", agent=agent.name, model=agent.model, before=run.site.snapshot())
        end = run_turn(run, start, _prompt(run, source))
        baseline.offer_undo(run, "Preparing", start.before, end.after)
        if end.failure:
            decision.log_failure(run, end.failure, 0)
        elif end.cut != "stop":
            return _take_result(run, start.before, end)
    return replace(stop, exit_code=stop.exit_code or UNFINISHED)  # `loop prepare && loop run` must not go on.


def require_ready(state: State) -> None:
    if state.phase == "done":
        raise UsageError("this goal is already complete. Give a new one with `loop goal` first.")
    if state.turn and state.turn.role != "prepare":
        number = state.turn.iteration
        raise UsageError(f"iteration {number} is unfinished. Let `loop resume --max {number}` finish it first.")


def _reason_to_stop(run: Run) -> Stop | None:
    if poll(run) or run.requests.finish:
        return reason_to_stop(run)
    return endings.failed_setup(run.state) or endings.out_of_budget(run.state, run.settings, time.time())


def _is_stale(run: Run) -> bool:
    return goal_file.is_stale(run.layout, run.state.goal, run.site.folder / run.settings.file)


def _prompt(run: Run, source: Path | None) -> Message:
    objective, criteria = split_criteria(run.state.goal.goal if run.state.goal else "")
    text = run.site.templates.render(
        "prepare.md",
        objective=objective,
        criteria=criteria,
        settings=run.settings,
        stale=_is_stale(run),
        has_tasks=bool(run.state.goal and run.state.goal.from_file and run.state.tasks.total),
        source=goal_file.read_limited(source) if source else "",
        source_name=source,
    )
    return Message(run.mask(text) + "\n")


def _take_result(run: Run, before: str, end: TurnEnd) -> Stop:
    """Take the goal file, the specs and the check that the turn wrote. The files count, not what the reply says."""
    name = run.settings.file
    content = goal_file.read_limited(run.site.folder / name)
    if not content or _is_stale(run):
        raise UsageError(f"the agent did not write {name}. Run `loop prepare` again, or write it yourself.")
    tasks.before_turn(run)
    specs.add_claimed(run.layout, end.claims)
    run.notice(f"{name} ({count(len(content.splitlines()), 'line')}):\n{content}")
    if "GOAL_READY" not in end.markers:
        run.notice(f"The agent did not end with GOAL_READY, so {name} may be unfinished.")
    if command := run.settings.check or _check_command(run, end):
        config.store_settings(run.layout, {"check": command})
        _try_check(run, command, written=run.site.workspace.changes(before, end.after))
    else:
        run.notice("There is no check. Without one, only a review can tell that the goal is met.")
    return Stop(phase="stopped" if run.state.baseline else "new", reason=f"prepared; read {name} and the check")


def _check_command(run: Run, end: TurnEnd) -> str | None:
    """The command that the reply names, or else one for a `check.sh` that exists."""
    named = end.markers.get("CHECK", "").strip("`")
    if named and MASK not in named:
        return named
    script = run.site.folder / "check.sh"
    if not script.is_file():
        return None
    return "./check.sh" if os.access(script, os.X_OK) else "sh check.sh"


def _try_check(run: Run, command: str, written: list[Change]) -> None:
    """Protect the check and the acceptance tests that the turn wrote, and show what the check says."""
    settings = replace(run.settings, check=command)
    tests = [change.path for change in written if change.new and file_kinds.is_acceptance_test(change.path)]
    run.site.checker.protection.refresh(settings, prepared=tests)
    result = run.site.checker.check(settings, 0)
    baseline.offer_undo(run, "The check", result.checked, result.tree)
    check = result.check
    score = score_in_words(check) if check.is_counted or check.score is None else f"score {number(check.score)}"
    run.notice(f"Check: {command}\n{check.check} ({check.check_detail}), {score}\n{check.check_output[-600:]}".strip())
