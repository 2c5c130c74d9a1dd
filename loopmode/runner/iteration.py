"""The first half of an iteration: plan the turn, build its job, have the agent work, and log how that ended."""

import time
from collections.abc import Sequence

from loopmode.agents.base import Message
from loopmode.attempt.attempt import work
from loopmode.attempt.job import Job
from loopmode.core import policy
from loopmode.core.records import TurnEnd, TurnStart
from loopmode.core.state import tokens
from loopmode.plan.task_list import stored_tasks
from loopmode.plan.tasks import next_task
from loopmode.prompt.build import PromptBuilder
from loopmode.runner import baseline, keep_best, tasks
from loopmode.runner.repair import back_up_operator_files
from loopmode.runner.run import Run
from loopmode.runner.turn_watcher import TurnWatcher
from loopmode.steering.queue import Row


def take_turn(run: Run, current: str | None) -> str | None:
    """Run the next turn. Takes and returns a snapshot of the files as they are, where one is at hand."""
    if tasks.before_turn(run):
        current = None
    before = baseline.recheck_if_changed(run, current or run.site.snapshot())
    state, settings, number = run.state, run.settings, run.state.iteration + 1
    rows = run.delivery.take(number, settings)
    lanes = {row.lane for row in rows}
    plan = policy.plan(state, settings, time.time(), lanes)
    agent = run.roles.for_turn(plan.role, fallback=plan.fallback)
    task = next_task(stored_tasks(run.layout), state.task_setbacks) if policy.takes_task(plan.role, lanes) else None
    prompt = prompt_builder(run).prompt(plan, run.delivery.queue, rows, task)
    start = TurnStart(
        iteration=number,
        reasons=plan.reasons,
        role=plan.role,
        agent=agent.name,
        model=agent.model,
        fallback=plan.fallback,
        before=before,
        head=keep_best.before_turn(run),
        task=task.text if task else None,
        task_id=task.id if task else None,
    )
    end = run_turn(run, start, prompt, rows)
    return None if end.put_back else end.after


def run_turn(run: Run, start: TurnStart, prompt: Message, rows: Sequence[Row] = ()) -> TurnEnd:
    """Have the agent work, between a `turn` and a `turn_end` record."""
    state, agent = run.state, run.roles.for_turn(start.role, fallback=start.fallback)
    job = Job(
        start=start,
        agent=agent,
        settings=run.settings,
        prompt=prompt,
        conversation=state.conversation if state.conversation_agent == agent.name else None,
        nudge=policy.nudges(state, start.role),
        cut_replies=state.truncated_streak,
    )
    back_up_operator_files(run)
    run.safeguards.before_turn(start)
    run.requests.begin_activity(start.iteration)
    run.log.append(start)
    run.transcripts.begin(start.iteration)
    run.delivery.record(rows, start.iteration)
    watcher = TurnWatcher(run, job)
    end = tasks.tick_claimed(run, start, work(job, run.site, watcher))
    run.log.append(end)
    run.safeguards.after_turn(start, end.after)
    _warn_of_unreported_spend(run, end)
    if end.cut == "guardian":
        run.notice(f"Ended the turn, since the agent kept going in circles: {watcher.cut_reason}", alert="stuck")
    return end


def prompt_builder(run: Run) -> PromptBuilder:
    return PromptBuilder(run.layout, run.site.folder, run.settings, run.site.templates, run.state, run.mask)


def _warn_of_unreported_spend(run: Run, end: TurnEnd) -> None:
    spend, settings = run.state.spend, run.settings
    is_unreported = (settings.max_cost and not spend.cost_usd) or (settings.max_tokens and not tokens(spend))
    if is_unreported and end.ran_its_course and not run.warned_of_budget:
        run.warned_of_budget = True
        run.notice("The agent reports no spend, so --max-cost or --max-tokens cannot act. Add --max-time.", "fatal")
