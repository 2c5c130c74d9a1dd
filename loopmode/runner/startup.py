"""From an open run to its first step: recover, make sure of the setup, and announce it."""

import os
from dataclasses import replace
from typing import get_args

from loopmode.core import endings, policy
from loopmode.core.durations import show_duration
from loopmode.core.records import Failed, Reason, Start
from loopmode.core.settings import Settings
from loopmode.core.text import count, number, one_line, some
from loopmode.prompt.build import PromptBuilder
from loopmode.runner import goals, poll
from loopmode.runner.recovery import log_missing_records, salvage
from loopmode.runner.run import Run
from loopmode.store import inbox
from loopmode.turn.probe import resolve_model
from loopmode.turn.roles import AgentChoice, locate


def begin(run: Run, *, unattended: bool = False, preparing: bool = False) -> None:
    state, settings, main = run.state, run.settings, run.cast.main
    if not unattended:
        _validate_setup(run)
    run.snapshot()  # A project that is too large is refused here.
    if run.control.pop("reload"):
        poll.reload(run)
    missing = salvage(run) if state.crashed else []
    poll.adopt(run)
    run.control.finish |= unattended and inbox.last_activity(run.layout).finishing
    start = Start(
        pid=os.getpid(),
        agent=main.name,
        model=main.model,
        preparing=preparing,
        resumed=state.baseline is not None,
        unattended=unattended,
        renews_patience=state.phase == "paused" and endings.out_of_patience(state, settings),
        folder=str(run.environment.folder),
        program=state.start.program if unattended and state.start else locate(main, run.environment.folder),
        steers=main.adapter.abilities.steers,
        minimize=settings.minimize,
        about={label: run.mask(text) for label, text in _about(run, preparing).items() if text},
    )
    run.log(start)
    log_missing_records(run, missing)
    poll.back_up_operator_files(run)
    for message in filter(None, [run.checkpointer.verify(), *_warnings(run)]):
        run.notice(message)
    poll.attend(run)


def _validate_setup(run: Run) -> None:
    """Find now what would otherwise be found at three in the morning: a broken prompt, or a stand-in's typo."""
    state = replace(run.state, failure=Failed(iteration=0, kind="transient", message="", wait_seconds=0))
    if any(run.layout.site.prompts.iterdir()):
        briefing = PromptBuilder(run.layout, run.environment.folder, run.settings, run.templates, state, run.mask)
        briefing.prompt(policy.Plan(get_args(Reason)), run.queue, [])
    for choice in run.cast.choices()[1:]:
        resolve_model(run.spawner, run.environment, choice, run.settings, model=choice.model)


def _about(run: Run, preparing: bool) -> dict[str, str]:
    settings, choices = run.settings, run.cast
    about = {"agent": f"{_describe(choices.main)}; it {choices.main.adapter.allowed}"}
    if preparing:
        return about
    return about | {
        "rescue": _describe(choices.rescue),
        "fallback": _describe(choices.fallback),
        "check": one_line(settings.check) if settings.check else "none",
        "protected": some(run.workspace.protected()) or "nothing",
        "ends": _end(settings),
        "budgets": _budgets(settings),
        "files": _files(run),
    }


def _describe(choice: AgentChoice | None) -> str:
    return one_line(choice.agent, 120) + (f" with {choice.model}" if choice.model else "") if choice else ""


def _end(settings: Settings) -> str:
    if settings.target is not None:
        return f"when the score reaches {number(settings.target)}"
    if settings.until_done:
        return "when the check passes" if settings.check else "when a review confirms the agent's claim"
    return "at a budget, `loop finish` or `loop stop`; until then it keeps improving"


def _budgets(settings: Settings) -> str:
    limits = [
        settings.max and count(settings.max, "iteration"),
        settings.max_time and show_duration(settings.max_time),
        settings.max_cost and f"${number(settings.max_cost)}",
        settings.max_tokens and count(settings.max_tokens, "token"),
        settings.patience and f"patience {settings.patience}",
    ]
    return ", ".join(str(limit) for limit in limits if limit) or "no limit"


def _files(run: Run) -> str:
    settings = run.settings
    parts = [
        settings.worktree and f"in the worktree {run.environment.folder}",
        settings.keep_best and "a worse iteration is reverted",
        settings.commit and "progress is committed",
        (settings.keep_best or settings.commit)
        and not settings.worktree
        and "your own edits during a turn cannot be told apart from the agent's (--worktree keeps them apart)",
    ]
    return "; ".join(str(part) for part in parts if part)


def _warnings(run: Run) -> list[str]:
    settings, main = run.settings, run.cast.main
    warnings = [
        f"{key} is set, so {choice.name} bills that API key instead of a subscription."
        for choice in {choice.name: choice for choice in run.cast.choices()}.values()
        for key in choice.adapter.billed_keys
        if os.environ.get(key)
    ]
    if goals.is_stale(run.layout, run.state.goal, run.environment.folder / settings.file):
        warnings.append(f"{settings.file} was written for an earlier goal, and is ignored until it is changed.")
    if settings.context == "keep" and not main.adapter.abilities.resumes:
        warnings.append(f"{main.name} cannot resume a conversation, so each turn starts a new one.")
    if run.queue.paused:
        rows = count(len(run.queue.pending()), "row")
        warnings.append(f"The queue is paused, with {rows}. Nothing is delivered until `loop queue resume`.")
    return warnings
