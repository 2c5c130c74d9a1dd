"""Asks an agent which model a name stands for, without calling one."""

from dataclasses import replace
from datetime import datetime

from loopmode.core.errors import UsageError
from loopmode.core.settings import Settings
from loopmode.run.casting import Player
from loopmode.run.stage import Stage
from loopmode.system.masking import masker
from loopmode.system.process import Keeper
from loopmode.system.templates import Templates
from loopmode.turn.agent import Agent, Recipe
from loopmode.turn.driver import Turn
from loopmode.turn.result import failure_of

TIMEOUT_SECONDS = 60


def resolve_model(keeper: Keeper, stage: Stage, player: Player, settings: Settings, *, model: str | None) -> str | None:
    """None if the agent cannot say. A model that it does not know is a usage error."""
    if not player.adapter.abilities.lists_models:
        return None
    settings = replace(settings, turn_timeout=TIMEOUT_SECONDS, context="fresh")
    adapter = stage.adapter(replace(player, model=model), settings, "run", 0)
    turn = Turn(
        Agent.boot(keeper, adapter, Recipe.of(adapter, "", pty=player.pty)), None, settings, Templates(stage.layout)
    )
    turn.run()
    failure = failure_of(turn, masker(stage.layout), changed_files=False, now=datetime.now().astimezone())
    if failure and failure.kind == "fatal":
        raise UsageError(f"{failure.message.rstrip('.')}. {failure.fix}".strip())
    return turn.tally.model
