"""Starts checkpoints, and calls the agent that writes them. That runs beside the loop, in an empty folder."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from loopmode.core.endings import used_up_budget
from loopmode.core.errors import UsageError
from loopmode.core.records import Checkpoint, Compaction, Failure, Spend
from loopmode.core.settings import Settings
from loopmode.memory.checkpoints import Answer, Checkpointer
from loopmode.store.layout import Layout
from loopmode.store.log import Log
from loopmode.turn.driver import Turn, TurnListener
from loopmode.turn.environment import Environment
from loopmode.turn.roles import AgentChoice, roles_of
from loopmode.turn.single import SingleTurns

TIMEOUT_SECONDS = 600
CLOSING_SECONDS = 3  # For a checkpoint that is nearly written when the run ends by itself.


class Checkpoints:
    """Each checkpoint is written under the settings that were in force when it was asked for."""

    def __init__(
        self, layout: Layout, log: Log, environment: Environment, turns: SingleTurns, is_stopping: Callable[[], bool]
    ) -> None:
        self._log, self._environment, self._turns, self._is_stopping = log, environment, turns, is_stopping
        self._checkpointer = Checkpointer(layout, turns.templates, log=log.append, mask=turns.mask)
        self._last_started = 0
        self._deadline = float("inf")

    def verify(self) -> str | None:
        return self._checkpointer.verify()

    def start_if_due(self, settings: Settings) -> None:
        state, every = self._log.state, settings.checkpoint_every
        if every and state.iteration - max(state.checkpoint_iteration, self._last_started) >= every:
            self._start(settings, "")

    def compact(self, settings: Settings, why: str, focus: str = "") -> None:
        """Have the next turn start a new conversation, and start a checkpoint for it."""
        self._log.append(Compaction(why=why))
        self._start(settings, focus)

    def wait(self) -> None:
        self._checkpointer.close()

    def close(self) -> None:
        self._deadline = min(self._deadline, time.monotonic() + CLOSING_SECONDS)
        self.wait()

    def _start(self, settings: Settings, focus: str) -> None:
        agent = roles_of(settings).writer
        writer = agent and _Writer(agent, settings, self._log, self._environment, self._turns, self._must_end)
        self._last_started = self._log.state.iteration
        self._checkpointer.start(self._log.state, writer.ask if writer else None, focus)

    def _must_end(self) -> bool:
        return self._is_stopping() or time.monotonic() >= self._deadline


@dataclass(frozen=True)
class _Writer(TurnListener):
    agent: AgentChoice
    settings: Settings
    log: Log
    environment: Environment
    turns: SingleTurns
    must_end: Callable[[], bool]

    def poll(self, turn: Turn) -> None:
        if reason := self._reason_to_give_up(turn.tally.spend):
            turn.cut_short("stop", reason)

    def ask(self, prompt: str, covered: int) -> Answer:
        """One call to the writer, logged with its spend. `covered` is the last iteration of the checkpoint."""
        if reason := self._reason_to_give_up(Spend()):
            return Answer("", Failure("fatal", reason))
        started = Checkpoint(stage="start", iteration=covered, model=self.agent.model)
        self.log.append(started)
        began = time.monotonic()
        try:
            answer, spend = self._turn(prompt, covered)
        except (OSError, UsageError) as error:
            answer, spend = Answer("", Failure("fatal", f"the writer could not start: {error}")), Spend()
        problem = answer.failure.message if answer.failure else ""
        seconds = round(time.monotonic() - began, 3)
        self.log.append(replace(started, **vars(spend), stage="end", seconds=seconds, message=problem))
        return answer

    def _turn(self, prompt: str, covered: int) -> tuple[Answer, Spend]:
        # A checkpoint is a list of like objects, which is no runaway text.
        settings = replace(self.settings, guardian=False, turn_timeout=min(self.settings.turn_timeout, TIMEOUT_SECONDS))
        with tempfile.TemporaryDirectory(prefix="loop-writer-", ignore_cleanup_errors=True) as folder:
            adapter = self.environment.moved_to(Path(folder)).adapter(self.agent, settings, "checkpoint", covered)
            turn, failure = self.turns.run(adapter, prompt, settings, self, pty=self.agent.pty)
        if turn.cut:  # A smaller slice would fare no better.
            failure = Failure("fatal", turn.cut_reason)
        return Answer(turn.tally.reply, failure), turn.tally.spend

    def _reason_to_give_up(self, spend: Spend) -> str | None:
        if self.must_end():
            return "the run is stopping"
        used_up = used_up_budget(self.log.state, self.settings, time.time(), spend)
        return str(used_up) if used_up else None
