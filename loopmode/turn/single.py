"""A turn that is no part of an iteration: it has a process of its own, and changes no file."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from loopmode.agents.base import Adapter, Message
from loopmode.core.policy import MAX_CONTINUATIONS
from loopmode.core.records import Failure
from loopmode.core.settings import Settings
from loopmode.process.spawn import Spawner
from loopmode.store.templates import Templates
from loopmode.turn.agent import Agent, ProcessSpec
from loopmode.turn.driver import Turn, TurnListener
from loopmode.turn.result import failure_of


@dataclass(frozen=True)
class SingleTurns:
    spawner: Spawner
    templates: Templates
    mask: Callable[[str], str]

    def run(
        self, adapter: Adapter, prompt: str | None, settings: Settings, listener: TurnListener, *, pty: bool
    ) -> tuple[Turn, Failure | None]:
        """Start the agent, and run one turn whose reply is not continued. With no prompt, no model is called."""
        agent = Agent.boot(self.spawner, adapter, ProcessSpec.of(adapter, prompt or "", pty=pty))
        message = None if prompt is None else Message(prompt)
        turn = Turn(agent, message, settings, self.templates, listener, cut_replies=MAX_CONTINUATIONS)
        turn.run()
        return turn, failure_of(turn, self.mask, changed_files=False, now=datetime.now().astimezone())
