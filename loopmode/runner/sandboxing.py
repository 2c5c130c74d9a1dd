"""What the runner needs of the sandbox besides its site's: git for a worktree, and what a start should warn of."""

import os
from collections.abc import Callable, Iterator
from typing import get_args

from loopmode.core.records import Alert, Mechanism, Start
from loopmode.core.settings import Settings
from loopmode.files.git import SupervisedGit
from loopmode.files.worktree import worktrees_folder
from loopmode.process.commands import Commands
from loopmode.sandbox.sandbox import Sandbox
from loopmode.store.layout import Layout
from loopmode.turn.roles import Roles

STRONGEST_FIRST = get_args(Mechanism)


def git_for_worktrees(
    layout: Layout, settings: Settings, commands: Commands, notice: Callable[[str], None]
) -> SupervisedGit:
    """Git that runs in the checkout and may write the worktrees too. Its filters are the project's code."""
    sandbox = Sandbox(layout.site, layout.project, lambda: settings, notice, also_writable=[worktrees_folder()])
    return SupervisedGit(commands.confined_by(sandbox.confine), os.environ, lambda: settings.tool_timeout)


def warnings(sandbox: Sandbox, roles: Roles, previous: Start | None) -> Iterator[tuple[str, Alert | None]]:
    """Each warning with its alert. `previous` is the run's last start."""
    now = sandbox.choice
    if previous and STRONGEST_FIRST.index(now.mechanism) > STRONGEST_FIRST.index(previous.sandbox):
        weaker = f"The sandbox is weaker than when this run last started: {now.mechanism}, and not {previous.sandbox}."
        yield f"{weaker} {now.shortfall}".strip(), None if sandbox.mode == "off" else "sandbox"
    for name in {choice.adapter.name for choice in roles.distinct() if choice.adapter.has_sandbox}:
        if not sandbox.can_nest():
            message = (
                f"{name}'s own sandbox cannot start inside loop's here, so it is off and its commands have a network. "
                f"With `--sandbox off`, {name}'s own applies instead. Use that if its settings insist on one."
            )
            yield message, None
