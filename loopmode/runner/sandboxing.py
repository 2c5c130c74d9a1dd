"""What a start should warn of about the sandbox."""

from collections.abc import Iterator
from typing import get_args

from loopmode.core.records import Alert, Mechanism, Start
from loopmode.sandbox.sandbox import Sandbox
from loopmode.turn.roles import Roles

STRONGEST_FIRST = get_args(Mechanism)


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
