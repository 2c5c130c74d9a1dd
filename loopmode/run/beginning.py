"""From an open run to its first step: recover, make sure of the setup, and announce it."""

import os
from dataclasses import replace
from typing import get_args

from loopmode.core import endings, policy
from loopmode.core.durations import show_duration
from loopmode.core.records import Failed, Reason, Start
from loopmode.core.settings import Settings
from loopmode.core.text import count, number, one_line, some
from loopmode.run import goals, upkeep
from loopmode.run.briefing import Briefing
from loopmode.run.casting import Player, locate
from loopmode.run.context import Run
from loopmode.run.probing import resolve_model
from loopmode.run.salvage import salvage, take_up
from loopmode.system import inbox


def begin(run: Run, *, unattended: bool = False, preparing: bool = False) -> None:
    state, settings, main = run.state, run.settings, run.cast.main
    if not unattended:
        _rehearse(run)
    run.snapshot()  # A project that is too large is refused here.
    if run.control.pop("reload"):
        upkeep.reload(run)
    missing = salvage(run) if state.crashed else []
    upkeep.adopt(run)
    run.control.finish |= unattended and inbox.last_activity(run.layout).finishing
    start = Start(
        pid=os.getpid(),
        agent=main.name,
        model=main.model,
        preparing=preparing,
        resumed=state.baseline is not None,
        unattended=unattended,
        renews_patience=state.phase == "paused" and endings.out_of_patience(state, settings),
        folder=str(run.stage.folder),
        program=state.start.program if unattended and state.start else locate(main, run.stage.folder),
        steers=main.adapter.abilities.steers,
        minimize=settings.minimize,
        about={label: run.mask(text) for label, text in _about(run, preparing).items() if text},
    )
    run.log(start)
    take_up(run, missing)
    upkeep.keep_spares(run)
    for message in filter(None, [run.checkpointer.verify(), *_warnings(run)]):
        run.notice(message)
    upkeep.attend(run)


def _rehearse(run: Run) -> None:
    """Find now what would otherwise be found at three in the morning: a broken prompt, or a stand-in's typo."""
    state = replace(run.state, failure=Failed(iteration=0, kind="transient", message="", wait_seconds=0))
    if any(run.layout.prompts.iterdir()):
        briefing = Briefing(run.layout, run.stage.folder, run.settings, run.templates, state, run.mask)
        briefing.prompt(policy.Plan(get_args(Reason)), run.queue, [])
    for player in run.cast.players()[1:]:
        resolve_model(run.keeper, run.stage, player, run.settings, model=player.model)


def _about(run: Run, preparing: bool) -> dict[str, str]:
    settings, players = run.settings, run.cast
    about = {"agent": f"{_describe(players.main)}; it {players.main.adapter.allowed}"}
    if preparing:
        return about
    return about | {
        "rescue": _describe(players.rescue),
        "fallback": _describe(players.fallback),
        "check": one_line(settings.check) if settings.check else "none",
        "protected": some(run.workspace.protected()) or "nothing",
        "ends": _end(settings),
        "budgets": _budgets(settings),
        "files": _files(run),
    }


def _describe(player: Player | None) -> str:
    return one_line(player.agent, 120) + (f" with {player.model}" if player.model else "") if player else ""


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
        settings.worktree and f"in the worktree {run.stage.folder}",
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
        f"{key} is set, so {player.name} bills that API key instead of a subscription."
        for player in {player.name: player for player in run.cast.players()}.values()
        for key in player.adapter.billed_keys
        if os.environ.get(key)
    ]
    if goals.is_stale(run.layout, run.state.goal, run.stage.folder / settings.file):
        warnings.append(f"{settings.file} was written for an earlier goal, and is ignored until it is changed.")
    if settings.context == "keep" and not main.adapter.abilities.resumes:
        warnings.append(f"{main.name} cannot resume a conversation, so each turn starts a new one.")
    if run.queue.paused:
        rows = count(len(run.queue.pending()), "row")
        warnings.append(f"The queue is paused, with {rows}. Nothing is delivered until `loop queue resume`.")
    return warnings
