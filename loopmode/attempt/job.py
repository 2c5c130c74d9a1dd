"""What an attempt is given, and what it gives back. Both are plain data, and can be pickled."""

from dataclasses import dataclass, field

from loopmode.agents.base import Message
from loopmode.check.checker import CheckRun
from loopmode.core.records import Check, TurnEnd, TurnStart
from loopmode.core.settings import Settings
from loopmode.turn.roles import AgentChoice


@dataclass(frozen=True, kw_only=True)
class Job:
    start: TurnStart  # The iteration, the role, and the snapshot that the attempt starts from.
    agent: AgentChoice
    settings: Settings
    prompt: Message = field(default_factory=lambda: Message(""))  # Only `work` needs it.
    conversation: str | None = None  # The one to resume.
    nudge: bool = False  # Send sampling penalties.
    cut_replies: int = 0  # Replies in a row, before this turn, that were cut at the output limit.
    verify: dict[str, str] = field(default_factory=dict)  # Spec id -> its --verify command.


@dataclass(frozen=True, kw_only=True)
class Result:
    end: TurnEnd  # With the snapshot after the turn, and its claims about specs.
    run: CheckRun  # The check, with the snapshots around it.
    verified: dict[str, Check]  # Spec id -> the result of its command.
