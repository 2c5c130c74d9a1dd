"""A checklist of the setup. It calls no model."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from loopmode.check.command import run_check
from loopmode.core.errors import UsageError
from loopmode.core.settings import Settings
from loopmode.core.text import number
from loopmode.notify import send
from loopmode.process import spawn
from loopmode.process.commands import Commands
from loopmode.runner.requirements import checked_git, checked_sqlite
from loopmode.runner.worktree_opening import existing_site
from loopmode.sandbox.description import describe
from loopmode.sandbox.sandbox import Sandbox
from loopmode.secrets.sources import masker
from loopmode.steering.queue_file import stored_queue
from loopmode.store import config, log
from loopmode.store.layout import Layout
from loopmode.store.templates import Templates
from loopmode.turn.agent_version import checked_version
from loopmode.turn.environment import Environment
from loopmode.turn.probe import resolve_model
from loopmode.turn.roles import AgentChoice, Roles, locate, require_abilities, roles_of
from loopmode.turn.single import SingleTurns

LOW_DISK_BYTES = 200_000_000


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "skipped", "failed"]
    detail: str


class _Skipped(Exception):
    pass


def examine(layout: Layout, flags: config.Values) -> Iterator[Finding]:
    mask = masker(layout)
    return (replace(finding, detail=mask(finding.detail)) for finding in _findings(layout, flags))


def _findings(layout: Layout, flags: config.Values) -> Iterator[Finding]:
    yield _finding("git", checked_git)
    yield _finding("sqlite", checked_sqlite)
    yield _finding("disk", lambda: _disk(layout))
    yield _finding("state", lambda: _state(layout))
    try:
        settings = config.load_settings(layout, flags)
        send.validate(settings)
    except UsageError as error:
        yield Finding("settings", "failed", str(error))
        return
    yield Finding("settings", "ok", "valid")
    folder, isolation = existing_site(layout, settings)
    # Scratch data, so that a look changes nothing in the project.
    with tempfile.TemporaryDirectory() as scratch, spawn.Spawner(Path(scratch).name) as spawner:
        paths = Layout.scratch(Path(scratch)).site
        paths.create()
        told: list[str] = []
        sandbox = Sandbox(paths, folder, lambda: settings, told.append, isolation=isolation, guarding=layout.site)
        yield (found := _finding("sandbox", lambda: _sandbox(sandbox, settings)))
        if found.status == "failed":  # Nothing may run with less of a guard than was asked for.
            return
        environment = replace(Environment.set_up(paths, folder, changed=isolation.variables), can_nest=sandbox.can_nest)
        turns = SingleTurns(spawner.confined_by(sandbox.confine), Templates(paths), masker(layout))
        yield from _agents(turns, environment, settings)
        yield _finding("check", lambda: _check(turns, environment, settings, busy=layout.has_runner()))
        yield from (Finding("notice", "skipped", message) for message in told)


def _finding(name: str, look: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", look())
    except _Skipped as reason:
        return Finding(name, "skipped", str(reason))
    except (UsageError, OSError) as error:
        return Finding(name, "failed", str(error))


def _disk(layout: Layout) -> str:
    free = shutil.disk_usage(layout.project).free
    if free < LOW_DISK_BYTES:
        raise UsageError(f"only {free / 1e6:.0f} MB is free. Make room for snapshots and transcripts.")
    return f"{free / 1e9:.1f} GB free"


def _sandbox(sandbox: Sandbox, settings: Settings) -> str:
    sandbox.require_able(settings)
    if sandbox.choice.mechanism == "none":
        raise _Skipped(describe(sandbox))
    return describe(sandbox)


def _state(layout: Layout) -> str:
    stored_queue(layout).read()
    state = log.read_state(layout)
    if state.goal is None and layout.log.exists():
        raise UsageError(f"{layout.log} has no goal in it. `loop end` archives it.")
    return f"{state.phase}, iteration {state.iteration}" if state.goal else "no run yet"


def _agents(turns: SingleTurns, environment: Environment, settings: Settings) -> Iterator[Finding]:
    try:
        roles = roles_of(settings)
    except UsageError as error:
        yield Finding("agent", "failed", str(error))
        return
    for role, choice in vars(roles).items():
        if choice and (role == "main" or choice != roles.main):
            yield from _agent(turns, environment, settings, choice, "" if role == "main" else f"{role} ")


def _agent(
    turns: SingleTurns, environment: Environment, settings: Settings, choice: AgentChoice, role: str
) -> Iterator[Finding]:
    def version() -> str:
        if not choice.is_preset:
            raise _Skipped("a command is not run, since that might call a model")
        if printed := checked_version(turns.spawner, environment, choice):
            return printed
        raise UsageError(f"`{choice.name} --version` printed nothing. Reinstall it: {choice.adapter.install}")

    def abilities() -> str:
        require_abilities(Roles(choice), settings)
        able = [name.replace("_", " ") for name, has in vars(choice.adapter.abilities).items() if has]
        return ", ".join(able) or "none"

    def model() -> str:
        if resolved := resolve_model(turns, environment, choice, settings, model=choice.model):
            return resolved
        raise _Skipped(f"{choice.name} did not list its models, so the first turn will tell")

    yield (found := _finding(f"{role}agent", lambda: locate(choice, environment.folder)))
    if found.status == "ok":
        yield from (_finding(role + look.__name__, look) for look in (version, abilities, model))


def _check(turns: SingleTurns, environment: Environment, settings: Settings, *, busy: bool) -> str:
    if not settings.check or busy:
        raise _Skipped("a runner is working here" if settings.check else "none is set")
    commands = Commands(turns.spawner)
    env = environment.variables(0)
    check, _ = run_check(commands, settings.check, settings, folder=environment.folder, env=env, mask=turns.mask)
    if check.check == "error":
        raise UsageError(f"it cannot run ({check.check_detail}). Fix the command, or raise --check-timeout.")
    return f"runs: {check.check}, " + ("no score" if check.score is None else f"score {number(check.score)}")
