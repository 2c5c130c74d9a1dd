"""From an open run to its first step: recover, make sure of the setup, and announce it."""

import os
from dataclasses import replace
from typing import get_args

from loopmode.core import endings, policy
from loopmode.core.durations import show_duration
from loopmode.core.errors import UsageError
from loopmode.core.records import Failed, Reason, Start
from loopmode.core.settings import Settings
from loopmode.core.text import count, number, one_line, some
from loopmode.prompt import goal_file
from loopmode.runner import sandboxing, worktree_setup
from loopmode.runner.iteration import prompt_builder
from loopmode.runner.poll import poll
from loopmode.runner.recovery import log_missing_records, recover
from loopmode.runner.reload import refresh_protected, reload_if_asked
from loopmode.runner.repair import back_up_operator_files
from loopmode.runner.run import Run
from loopmode.sandbox.description import describe
from loopmode.store import inbox
from loopmode.store.templates import Templates
from loopmode.store.warnings import about_data
from loopmode.turn.agent_version import require_version
from loopmode.turn.probe import resolve_model
from loopmode.turn.roles import AgentChoice, locate
from loopmode.views.words import tasks_done


def begin(run: Run, *, unattended: bool = False, preparing: bool = False) -> None:
    state, settings, main = run.state, run.settings, run.roles.main
    if settings.commit and run.commits is None:
        raise UsageError(f"--commit needs a git repository, and {run.site.folder} is in none. Run `git init` first.")
    mechanism = run.sandbox.choice.mechanism  # A guard that cannot be enforced is refused here.
    if not unattended:
        _validate_setup(run)
    worktree_setup.set_up(run)
    run.site.snapshot()  # A project that is too large is refused here.
    if run.commits:
        run.commits.catch_up(is_committing=settings.commit)
    reload_if_asked(run)
    missing = recover(run) if state.crashed else []
    refresh_protected(run)
    run.requests.finish |= unattended and inbox.last_activity(run.layout).finishing
    start = Start(
        pid=os.getpid(),
        agent=main.name,
        model=main.model,
        preparing=preparing,
        resumed=state.baseline is not None,
        unattended=unattended,
        renews_patience=state.phase == "paused" and endings.out_of_patience(state, settings),
        folder=str(run.site.folder),
        program=state.start.program if unattended and state.start else locate(main, run.site.folder),
        sandbox=mechanism,
        steers=main.adapter.abilities.steers,
        minimize=settings.minimize,
        about={label: text for label, text in _about(run, preparing).items() if text},
    )
    run.log.append(start)
    log_missing_records(run, missing)
    back_up_operator_files(run)
    run.safeguards.begin()
    for message in filter(None, [run.checkpoints.verify(), *_warnings(run), *about_data(run.layout)]):
        run.notice(message)
    for message, alert in sandboxing.warnings(run.sandbox, run.roles, state.start):
        run.notice(message, alert)
    poll(run)


def _validate_setup(run: Run) -> None:
    """Find now what would otherwise be found at three in the morning: a broken prompt, an old agent, a wrong model."""
    if run.site.templates.overrides:
        state = replace(run.state, failure=Failed(iteration=0, kind="transient", message="", wait_seconds=0))
        builder = replace(prompt_builder(run), state=state, templates=Templates(run.layout.site))
        builder.prompt(policy.Plan(get_args(Reason)), run.delivery.queue, [])
    for choice in run.roles.distinct():
        require_version(run.single_turns.spawner, run.site.environment, choice)
    for choice in run.roles.distinct()[1:]:
        resolve_model(run.single_turns, run.site.environment, choice, run.settings, model=choice.model)


def _about(run: Run, preparing: bool) -> dict[str, str]:
    settings, roles = run.settings, run.roles
    overrides = run.site.templates.overrides
    about = {"agent": f"{_describe(roles.main)}; it {roles.main.adapter.allowed}", "sandbox": describe(run.sandbox)}
    if preparing:
        return about
    return about | {
        "rescue": _describe(roles.rescue),
        "fallback": _describe(roles.fallback),
        "tasks": tasks_done(run.state.tasks),
        "check": one_line(settings.check) if settings.check else "none",
        "protected": some(run.site.checker.protection.paths()) or "nothing",
        "prompts": f"your own {some(overrides)}" if overrides else "",
        "ends": _end(settings, has_tasks=run.state.tasks.total > 0),
        "budgets": _budgets(settings),
        "files": _files(run),
    }


def _describe(choice: AgentChoice | None) -> str:
    return one_line(choice.agent, 120) + (f" with {choice.model}" if choice.model else "") if choice else ""


def _end(settings: Settings, *, has_tasks: bool) -> str:
    if has_tasks and settings.until_done and settings.target is None:
        passes = ", the check passes" if settings.check else ""
        return f"when every task is done{passes}" + ("" if settings.review == "never" else ", and a review agrees")
    if settings.target is not None:
        return f"when the score reaches {number(settings.target)}"
    if settings.until_done:
        return "when the check passes" if settings.check else "when a review confirms the agent's claim"
    return "at a budget, `loop finish` or `loop stop`; until then it keeps improving"


def _budgets(settings: Settings) -> str:
    limits = []
    if settings.max:
        limits.append(count(settings.max, "iteration"))
    if settings.max_time:
        limits.append(show_duration(settings.max_time))
    if settings.max_cost:
        limits.append(f"${number(settings.max_cost)}")
    if settings.max_tokens:
        limits.append(count(settings.max_tokens, "token"))
    if settings.patience:
        limits.append(f"patience {settings.patience}")
    return ", ".join(limits) or "no limit"


def _files(run: Run) -> str:
    settings, parts = run.settings, []
    if settings.worktree:
        parts.append(f"in the worktree {run.site.folder}")
    if settings.keep_best:
        parts.append("a worse iteration is reverted")
    if settings.commit:
        parts.append("progress is committed")
    if (settings.keep_best or settings.commit) and not settings.worktree:
        parts.append("your own edits during a turn cannot be told apart from the agent's (--worktree keeps them apart)")
    return "; ".join(parts)


def _warnings(run: Run) -> list[str]:
    settings, main = run.settings, run.roles.main
    warnings = [
        f"{key} is set, so {choice.name} bills that API key instead of a subscription."
        for choice in {choice.name: choice for choice in run.roles.distinct()}.values()
        for key in choice.adapter.billed_keys
        if os.environ.get(key)
    ]
    if goal_file.is_stale(run.layout, run.state.goal, run.site.folder / settings.file):
        warnings.append(f"{settings.file} was written for an earlier goal, and is ignored until it is changed.")
    if settings.context == "keep" and not main.adapter.abilities.resumes:
        warnings.append(f"{main.name} cannot resume a conversation, so each turn starts a new one.")
    if run.delivery.queue.paused:
        rows = count(len(run.delivery.queue.pending()), "row")
        warnings.append(f"The queue is paused, with {rows}. Nothing is delivered until `loop queue resume`.")
    return warnings
