"""Asks an agent which model a name stands for, without calling one."""

from dataclasses import replace

from loopmode.core.errors import UsageError
from loopmode.core.settings import Settings
from loopmode.turn.driver import TurnListener
from loopmode.turn.environment import Environment
from loopmode.turn.roles import AgentChoice
from loopmode.turn.single import SingleTurns

TIMEOUT_SECONDS = 60


def resolve_model(
    turns: SingleTurns, environment: Environment, choice: AgentChoice, settings: Settings, *, model: str | None
) -> str | None:
    """Return the model's full name, or None if the agent cannot say. An unknown model is a usage error."""
    if not choice.adapter.abilities.lists_models:
        return None
    settings = replace(settings, turn_timeout=TIMEOUT_SECONDS, context="fresh")
    adapter = environment.adapter(replace(choice, model=model), settings, "run", 0)
    turn, failure = turns.run(adapter, None, settings, TurnListener(), pty=choice.pty)
    if failure and failure.kind == "fatal":
        raise UsageError(f"{failure.message.rstrip('.')}. {failure.fix}".strip())
    return turn.tally.model
