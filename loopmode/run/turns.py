"""Taking a turn: plan it, brief the agent, stay with it, and record how it ended."""

import time
from dataclasses import replace
from datetime import datetime

from loopmode.agents.base import Adapter
from loopmode.core import events, policy
from loopmode.core.endings import used_up_budget
from loopmode.core.errors import UsageError
from loopmode.core.queue import Row
from loopmode.core.records import Failure, Steering, TurnEnd, TurnStart
from loopmode.core.state import tokens
from loopmode.core.text import plain
from loopmode.memory import specs
from loopmode.run import checks, upkeep
from loopmode.run.briefing import Briefing, operator_message
from loopmode.run.casting import Player
from loopmode.run.context import Run
from loopmode.run.rows import expand
from loopmode.system.inbox import Activity
from loopmode.turn.driver import TICK_SECONDS, Host, Message, Turn, describe_call
from loopmode.turn.result import reply_of, result_of

WORDS_SHOWN = 600
MAX_REMARKS = 5


def take_turn(run: Run) -> None:
    before = checks.files_before_turn(run)
    state, settings, iteration = run.state, run.settings, run.state.iteration + 1
    rows = _take_rows(run, iteration)
    plan = policy.plan(state, settings, time.time(), {row.lane for row in rows})
    player = run.cast.player(plan.role, fallback=plan.fallback)
    prompt = Briefing(run.layout, run.stage.folder, settings, run.templates, state, run.mask).prompt(
        plan, run.queue, rows
    )
    start = TurnStart(
        iteration=iteration, reasons=plan.reasons, role=plan.role, agent=player.name, model=player.model,
        fallback=plan.fallback, before=before, head=run.workspace.head() if settings.keep_best else None,
    )  # fmt: skip
    if settings.keep_best:
        run.workspace.begin_turn()
    reply = play(run, player, start, prompt, rows)
    specs.close_from_reply(run.layout, reply)


def play(run: Run, player: Player, start: TurnStart, prompt: Message, rows: list[Row]) -> str:
    """Log the turn's start and its end, and return the reply of a turn that went well."""
    state, began = run.state, time.monotonic()
    adapter = run.stage.adapter(
        player, run.settings, start.role, start.iteration, nudge=policy.nudges(state, start.role),
        conversation=state.conversation if state.conversation_agent == player.name else None,
    )  # fmt: skip
    upkeep.keep_spares(run)
    run.log(start)
    run.transcripts.begin(start.iteration)
    _record_rows(run, rows, start.iteration)
    run.show_activity(Activity(start.iteration, time.time()))
    try:
        agent = run.standby.take(adapter, prompt.text, pty=player.pty)
    except (OSError, UsageError) as error:
        failure = Failure(
            "fatal", run.mask(f"the agent could not start: {error}"), fix="`loop doctor` checks the setup."
        )
        run.log(TurnEnd(iteration=start.iteration, after=start.before, failure=failure))
        return ""
    turn = Turn(
        agent, prompt, run.settings, run.templates, _Attendant(run, player, start, adapter), state.truncated_streak
    )
    turn.run()
    seconds = round(time.monotonic() - began, 3)
    upkeep.with_space(run, lambda: upkeep.repair(run))
    if turn.cut == "runaway":
        run.transcripts.drop_message()
    run.transcripts.flush()
    after = upkeep.with_space(run, run.snapshot)
    now = datetime.now().astimezone()
    end = result_of(turn, run.mask, start=start, changed_files=after != start.before, now=now)
    put_back = () if start.role == "prepare" else upkeep.with_space(run, lambda: put_back_protected(run))
    run.log(replace(end, after=after, seconds=seconds, put_back=put_back))
    _warn_of_blind_budget(run, end)
    if turn.cut == "guardian":
        run.notice(f"Ended the turn, since the agent kept going in circles: {turn.cut_reason}", alert="stuck")
    return "" if end.failure or end.cut else reply_of(turn, run.mask)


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


def _take_rows(run: Run, iteration: int, *, mid_turn: bool = False) -> list[Row]:
    all_at_once = run.settings.queue_delivery == "all"
    if not run.queue.next_messages(all_at_once=all_at_once, mid_turn=mid_turn):
        return []
    with run.editing_queue() as queue:
        rows = queue.next_messages(all_at_once=all_at_once, mid_turn=mid_turn)
        for row in rows:
            row.text = row.text if row.attempts else run.mask(expand(run.layout, row.text) or row.text)
        queue.mark_sent(rows, iteration)
    return rows


def _record_rows(run: Run, rows: list[Row], iteration: int) -> None:
    for row in rows:
        run.log(Steering(iteration=iteration, row=row.id, lane=row.lane, text=row.text))
        run.transcripts.add("operator" if row.lane == "steer" else "follow_up", row.text, row=row.id)


class _Attendant(Host):
    """Stays with a turn on the run's behalf."""

    def __init__(self, run: Run, player: Player, start: TurnStart, adapter: Adapter) -> None:
        self.wake = (run.control.bell.descriptor,)
        self._run, self._player, self._start, self._adapter = run, player, start, adapter
        self._tree = start.before
        self._words, self._thinking = "", False
        self._news = False
        self._awaiting_reply = "operator" in start.reasons  # Rows go one at a time: each gets an answer first.
        self._remarks: set[str] = set()
        self._standby_at: float | None = None

    def notice(self, message: str) -> None:
        self._run.notice(message)

    def files_changed(self) -> bool:
        previous, self._tree = self._tree, self._run.snapshot()
        return previous != self._tree

    def observe(self, event: events.Event) -> None:
        self._run.transcripts.event(event)
        self._news = True
        if isinstance(event, events.Text | events.Thinking):
            self._words = (self._words + event.text[-WORDS_SHOWN * 2 :])[-WORDS_SHOWN * 2 :]
            self._thinking = isinstance(event, events.Thinking)
        elif isinstance(event, events.MessageEnd | events.ToolCall):
            self._words, self._awaiting_reply = self._words.rstrip() + "\n", False
        elif isinstance(event, events.Ready):
            self._standby_at = time.monotonic() + TICK_SECONDS  # Once the request is out: booting takes a core.
        elif (
            isinstance(event, events.Remark) and len(self._remarks) < MAX_REMARKS and event.message not in self._remarks
        ):
            self._remarks.add(event.message)
            self.notice(f"A command was denied: {event.message}" if event.denied else event.message)

    def attend(self, turn: Turn) -> None:
        run, now = self._run, time.time()
        if upkeep.attend(run) or used_up_budget(run.state, run.settings, now, turn.tally.spend):
            turn.cut_short("stop")
        if run.control.requests:
            for seconds in run.control.pop("timeout"):
                turn.timers.allow_next_shell_call(float(seconds))
        if self._start.role != "prepare":
            self._deliver(turn)
        if self._standby_at and time.monotonic() >= self._standby_at:
            self._standby_at = None
            self._boot_standby()
        if self._news and now - run.activity.time >= TICK_SECONDS:
            self._news = False
            self._show(turn)

    def _deliver(self, turn: Turn) -> None:
        run = self._run
        if run.queue.interrupts():
            turn.cut_short("steer")
        elif (
            turn.can_steer
            and not self._awaiting_reply
            and (rows := _take_rows(run, self._start.iteration, mid_turn=True))
        ):
            self._awaiting_reply = True
            _record_rows(run, rows, self._start.iteration)
            message = operator_message(run.templates, rows)
            turn.steer(replace(message, text=run.mask(message.text)))

    def _boot_standby(self) -> None:
        """For the likeliest next turn: one like this."""
        run, start, launch = self._run, self._start, self._adapter.launch
        is_last = run.control.finish or start.iteration == run.settings.max
        if run.settings.standby and self._adapter.abilities.standby and start.role == "run" and not is_last:
            adapter = run.stage.adapter(
                self._player, run.settings, "run", start.iteration + 1,
                conversation=launch.conversation, nudge=launch.sampling is not None,
            )  # fmt: skip
            run.standby.prepare(adapter, pty=self._player.pty)

    def _show(self, turn: Turn) -> None:
        run, tool = self._run, next(iter(turn.timers.tools.values()), None)
        # The last word may be half of a secret, which masking would not know.
        words = run.mask(plain(self._words))[-WORDS_SHOWN:]
        activity = replace(
            run.activity,
            words=words[: max(words.rfind(" "), words.rfind("\n"), len(words) - 100, 0)].strip(),
            thinking=self._thinking,
            tool=run.mask(plain(describe_call(tool.call)))[:300] if tool else None,
            tool_started_at=time.time() - (time.monotonic() - tool.started) if tool else None,
            tool_calls=turn.tally.tool_calls if self._adapter.abilities.tools else None,
            spend=turn.tally.spend,
        )
        run.show_activity(activity)
