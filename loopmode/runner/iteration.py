"""Taking a turn: plan it, brief the agent, and record how it ended."""

import time
from dataclasses import replace
from datetime import datetime

from loopmode.agents.base import Message
from loopmode.core import policy
from loopmode.core.errors import UsageError
from loopmode.core.records import Failure, TurnEnd, TurnStart
from loopmode.core.state import tokens
from loopmode.prompt.build import PromptBuilder
from loopmode.runner import baseline, poll
from loopmode.runner.run import Run
from loopmode.runner.turn_watcher import TurnWatcher
from loopmode.specs import specs
from loopmode.steering.delivery import record_rows, take_rows
from loopmode.steering.queue import Row
from loopmode.store.inbox import Activity
from loopmode.turn.driver import Turn
from loopmode.turn.result import reply_of, result_of
from loopmode.turn.roles import AgentChoice


def take_turn(run: Run) -> None:
    before = baseline.files_before_turn(run)
    state, settings, iteration = run.state, run.settings, run.state.iteration + 1
    rows = take_rows(run, iteration)
    plan = policy.plan(state, settings, time.time(), {row.lane for row in rows})
    choice = run.cast.choice(plan.role, fallback=plan.fallback)
    briefing = PromptBuilder(run.layout, run.environment.folder, settings, run.templates, state, run.mask)
    prompt = briefing.prompt(plan, run.queue, rows)
    start = TurnStart(
        iteration=iteration, reasons=plan.reasons, role=plan.role, agent=choice.name, model=choice.model,
        fallback=plan.fallback, before=before, head=run.workspace.head() if settings.keep_best else None,
    )  # fmt: skip
    if settings.keep_best:
        run.workspace.begin_turn()
    _, reply = run_turn(run, choice, start, prompt, rows)
    specs.close_from_reply(run.layout, reply)


def run_turn(run: Run, choice: AgentChoice, start: TurnStart, prompt: Message, rows: list[Row]) -> tuple[TurnEnd, str]:
    """Log the turn's start and its end. Returns that end and, if the turn went well, its whole reply."""
    state, began = run.state, time.monotonic()
    adapter = run.environment.adapter(
        choice, run.settings, start.role, start.iteration, nudge=policy.nudges(state, start.role),
        conversation=state.conversation if state.conversation_agent == choice.name else None,
    )  # fmt: skip
    poll.back_up_operator_files(run)
    run.show_activity(Activity(start.iteration, time.time()))  # First, or a crash would count the last spend again.
    run.log(start)
    run.transcripts.begin(start.iteration)
    record_rows(run, rows, start.iteration)
    try:
        agent = run.standby.take(adapter, prompt.text, pty=choice.pty)
    except (OSError, UsageError) as error:
        failure = Failure(
            "fatal", run.mask(f"the agent could not start: {error}"), fix="`loop doctor` checks the setup."
        )
        end = TurnEnd(iteration=start.iteration, after=start.before, failure=failure)
        run.log(end)
        return end, ""
    watcher = TurnWatcher(run, choice, start, adapter)
    turn = Turn(agent, prompt, run.settings, run.templates, watcher, state.truncated_streak)
    turn.run()
    seconds = round(time.monotonic() - began, 3)
    poll.with_space(run, lambda: poll.repair(run))
    if turn.cut == "runaway":
        run.transcripts.drop_message()
    run.transcripts.flush()
    after = poll.with_space(run, run.snapshot)
    now, reply = datetime.now().astimezone(), reply_of(turn, run.mask)
    end = result_of(turn, reply, run.mask, start=start, changed_files=after != start.before, now=now)
    put_back = () if start.role == "prepare" else poll.with_space(run, lambda: put_back_protected(run))
    end = replace(end, after=after, seconds=seconds, put_back=put_back)
    run.log(end)
    _warn_of_blind_budget(run, end)
    if turn.cut == "guardian":
        run.notice(f"Ended the turn, since the agent kept going in circles: {turn.cut_reason}", alert="stuck")
    return end, "" if end.failure or end.cut else reply


def _warn_of_blind_budget(run: Run, end: TurnEnd) -> None:
    spend, settings = run.state.spend, run.settings
    is_blind = (settings.max_cost and not spend.cost_usd) or (settings.max_tokens and not tokens(spend))
    if is_blind and end.ran_its_course and not run.warned_of_budget:
        run.warned_of_budget = True
        run.notice("The agent reports no spend, so --max-cost or --max-tokens cannot act. Add --max-time.", "fatal")


def put_back_protected(run: Run) -> tuple[str, ...]:
    if paths := run.workspace.put_back_protected():
        run.forget_snapshot()
    return tuple(paths[:10])
