"""One call to the agent that writes checkpoints. It runs beside the loop, in an empty folder."""

import tempfile
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from loopmode.agents.base import Message
from loopmode.core.endings import used_up_budget
from loopmode.core.errors import UsageError
from loopmode.core.policy import MAX_CONTINUATIONS
from loopmode.core.records import Checkpoint, Failure, Spend
from loopmode.memory.checkpoints import Answer
from loopmode.turn.agent import Agent, ProcessSpec
from loopmode.turn.driver import Turn, TurnListener
from loopmode.turn.result import failure_of
from loopmode.turn.roles import AgentChoice

if TYPE_CHECKING:
    from loopmode.runner.run import Run

TIMEOUT_SECONDS = 600
PARTING_SECONDS = 3


class Writer(TurnListener):
    def __init__(self, run: "Run") -> None:
        self._run = run
        self._deadline = float("inf")

    def close(self, *, hurry: bool) -> None:
        self._deadline = min(self._deadline, time.monotonic() + (0 if hurry else PARTING_SECONDS))

    def attend(self, turn: Turn) -> None:
        if reason := self._reason_to_give_up(turn.tally.spend):
            turn.cut_short("stop", reason)

    def ask(self, prompt: str, covered: int) -> Answer:
        run, choice = self._run, self._run.cast.writer
        reason = self._reason_to_give_up(Spend())
        if reason or choice is None:
            return Answer("", Failure("fatal", reason or "there is no writer"))
        run.log(Checkpoint(stage="start", iteration=covered, model=choice.model))
        began = time.monotonic()
        try:
            answer, spend = self._turn(choice, prompt, covered)
        except (OSError, UsageError) as error:
            answer, spend = Answer("", Failure("fatal", f"the writer could not start: {error}")), Spend()
        problem = answer.failure.message if answer.failure else ""
        seconds = round(time.monotonic() - began, 3)
        run.log(
            Checkpoint(
                **vars(spend), stage="end", iteration=covered, model=choice.model, seconds=seconds, message=problem
            )
        )
        return answer

    def _turn(self, choice: AgentChoice, prompt: str, covered: int) -> tuple[Answer, Spend]:
        run = self._run
        # A checkpoint is a list of like objects, which is no runaway text.
        settings = replace(run.settings, guardian=False, turn_timeout=min(run.settings.turn_timeout, TIMEOUT_SECONDS))
        with tempfile.TemporaryDirectory(prefix="loop-writer-", ignore_cleanup_errors=True) as folder:
            adapter = run.environment.moved_to(Path(folder)).adapter(choice, settings, "checkpoint", covered)
            agent = Agent.boot(run.spawner, adapter, ProcessSpec.of(adapter, prompt, pty=choice.pty))
            turn = Turn(agent, Message(prompt), settings, run.templates, self, cut_replies=MAX_CONTINUATIONS)
            turn.run()
        failure = failure_of(turn, run.mask, changed_files=False, now=datetime.now().astimezone())
        if turn.cut:  # A smaller slice would fare no better.
            failure = Failure("fatal", turn.cut_reason)
        return Answer(turn.tally.reply, failure), turn.tally.spend

    def _reason_to_give_up(self, spend: Spend) -> str | None:
        run = self._run
        if time.monotonic() >= self._deadline or run.control.stopping:
            return "the run is stopping"
        return used_up_budget(run.state, run.settings, time.time(), spend)
