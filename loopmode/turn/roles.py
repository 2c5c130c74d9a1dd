"""Which agent and model take each role, and whether they are able to."""

import os
import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from loopmode.agents.base import Adapter
from loopmode.agents.registry import PRESETS, PROTOCOLS, UNTESTED, UntestedAcp
from loopmode.core.errors import UsageError
from loopmode.core.records import Role
from loopmode.core.settings import Settings


@dataclass(frozen=True)
class AgentChoice:
    agent: str  # As the user gave it.
    adapter: type[Adapter]
    words: tuple[str, ...]
    model: str | None = None
    extra_args: tuple[str, ...] = ()
    pty: bool = False

    @property
    def is_preset(self) -> bool:
        return self.agent in PRESETS

    @property
    def name(self) -> str:
        return self.agent if self.is_preset else Path(self.words[0]).name


@dataclass(frozen=True)
class Roles:
    main: AgentChoice
    rescue: AgentChoice | None = None
    fallback: AgentChoice | None = None
    writer: AgentChoice | None = None

    def for_turn(self, role: Role, *, fallback: bool = False) -> AgentChoice:
        """Who takes a turn. The rescue model also reviews, unless a limit has brought in the fallback."""
        if fallback and role != "rescue":
            return self.fallback or self.main
        return (self.rescue if role in ("rescue", "verify") else None) or self.main

    def distinct(self) -> list[AgentChoice]:
        found = (self.main, self.rescue, self.fallback, self.writer)
        return list(dict.fromkeys(choice for choice in found if choice))


def default_agent() -> str:
    found = next((name for name in PRESETS if shutil.which(name)), None)
    if found is None:
        raise UsageError(
            f"no agent is installed: none of {', '.join(PRESETS)} is on PATH. "
            "Install one, or pass any command as --agent. `loop demo` needs none."
        )
    return found


def roles_of(settings: Settings) -> Roles:
    main = _choice(settings.agent or default_agent(), settings.protocol)
    main = replace(main, model=settings.model, extra_args=settings.agent_arg, pty=settings.pty)
    if main.pty and main.is_preset:
        raise UsageError(
            f'--pty is for commands that need a terminal, and the preset "{main.agent}" does not. Drop it.'
        )

    def alternate(agent: str | None, model: str | None) -> AgentChoice | None:
        if agent and agent != main.agent:  # A second command speaks as the first does, and a preset for itself.
            return replace(_choice(agent, settings.protocol), model=model, pty=settings.pty and agent not in PRESETS)
        return replace(main, model=model or main.model) if agent or model else None

    return Roles(
        main,
        rescue=alternate(settings.rescue_agent, settings.rescue_model),
        fallback=alternate(settings.fallback_agent, settings.fallback_model),
        writer=alternate(settings.writer_agent, settings.writer_model) or (main if main.is_preset else None),
    )


def _choice(agent: str, protocol: str | None) -> AgentChoice:
    if protocol and protocol not in PROTOCOLS:
        raise UsageError(f'unknown protocol "{protocol}". Choose one of {", ".join(PROTOCOLS)}.')
    if agent in PRESETS:
        return AgentChoice(agent, PRESETS[agent], (agent,))
    if agent in UNTESTED and protocol in (None, "acp"):
        return AgentChoice(agent, UntestedAcp, tuple(UNTESTED[agent].split()))
    try:
        words = shlex.split(agent)
    except ValueError as error:
        raise UsageError(f"the agent command cannot be split into words ({error}). Check its quotes.") from error
    return AgentChoice(agent, PROTOCOLS[protocol or "text"], (os.path.expanduser(words[0]), *words[1:]))  # noqa: PTH111


def locate(choice: AgentChoice, folder: Path) -> str:
    """The full path of an agent's program."""
    program = choice.words[0]
    found = shutil.which(folder / program if "/" in program else program)
    if found:
        return str(Path(found).absolute())
    if choice.adapter is UntestedAcp:
        raise UsageError(f'agent "{choice.agent}" runs `{program}`, which is not on PATH. Install it or pass --agent.')
    if choice.is_preset:
        raise UsageError(f'agent "{program}" is not on PATH. Install it (`{choice.adapter.install}`) or pass --agent.')
    raise UsageError(
        f'agent "{program}" is neither a preset ({", ".join(PRESETS)}) nor a program that can be run. '
        "Check its path and that it is executable, or pass another --agent."
    )


def checked_roles(settings: Settings, folder: Path) -> Roles:
    """The roles, once each agent is known to be installed and able."""
    roles = roles_of(settings)
    for choice in roles.distinct():
        locate(choice, folder)
    require_abilities(roles, settings)
    return roles


def require_abilities(roles: Roles, settings: Settings) -> None:
    """Refuse a budget that an agent gives no figures for, since it would silently be no budget."""
    for choice in roles.distinct():
        abilities = choice.adapter.abilities
        if settings.max_cost and not abilities.cost:
            other = "--max-tokens or --max-time" if abilities.tokens else "--max-time or --max"
            raise UsageError(f"--max-cost cannot be enforced: {choice.name} does not report cost. Use {other}.")
        if settings.max_tokens and not abilities.tokens:
            raise UsageError(f"--max-tokens cannot be enforced: {choice.name} does not report tokens. Use --max-time.")
