"""Asks an agent which model a name stands for, without calling one."""

from dataclasses import replace
from datetime import datetime

from loopmode.core.errors import UsageError
from loopmode.core.settings import Settings
from loopmode.process.spawn import Spawner
from loopmode.secrets.sources import masker
from loopmode.store.templates import Templates
from loopmode.turn.agent import Agent, ProcessSpec
from loopmode.turn.driver import Turn
from loopmode.turn.environment import Environment
from loopmode.turn.result import failure_of
from loopmode.turn.roles import AgentChoice

TIMEOUT_SECONDS = 60


def resolve_model(
    spawner: Spawner, environment: Environment, choice: AgentChoice, settings: Settings, *, model: str | None
) -> str | None:
    """Return the model's full name, or None if the agent cannot say. An unknown model is a usage error."""
    if not choice.adapter.abilities.lists_models:
        return None
    settings = replace(settings, turn_timeout=TIMEOUT_SECONDS, context="fresh")
    adapter = environment.adapter(replace(choice, model=model), settings, "run", 0)
    turn = Turn(
        Agent.boot(spawner, adapter, ProcessSpec.of(adapter, "", pty=choice.pty)),
        None,
        settings,
        Templates(environment.layout.site),
    )
    turn.run()
    failure = failure_of(turn, masker(environment.layout), changed_files=False, now=datetime.now().astimezone())
    if failure and failure.kind == "fatal":
        raise UsageError(f"{failure.message.rstrip('.')}. {failure.fix}".strip())
    return turn.tally.model
