"""Says in one line what a sandbox enforces, for `start` and `doctor`."""

from loopmode.core.text import some
from loopmode.sandbox import landlock
from loopmode.sandbox.policy import Policy, is_within
from loopmode.sandbox.sandbox import Sandbox


def describe(sandbox: Sandbox) -> str:
    if sandbox.mode == "off":
        return "none (--sandbox off): the agent and the check can write wherever you can, and push"
    choice, policy = sandbox.choice, sandbox.policy
    if choice.mechanism == "none":
        return f"none: pushes are refused, but the agent and the check can write wherever you can. {choice.shortfall}"
    places = policy.places
    allowed = f", and {some([str(path) for path in places.allow_write])}" if places.allow_write else ""
    parts = [
        f"{choice.mechanism}: writes only to the repository, temporary folders, caches and the agent's state{allowed}"
    ]
    if policy.access(places.home) == "write":
        parts.append("those hold your home folder")
    if places.read_only:
        parts.append(f"not to {some([str(path) for path in places.read_only])}")
    parts.append("no pushes")
    if sandbox.mode == "strict":
        parts.append("key stores and sockets are hidden")
    if choice.mechanism == "landlock":
        parts.append(f"only bubblewrap can guard {_beyond_landlock(policy)}. {choice.shortfall}")
    return "; ".join(parts)


def _beyond_landlock(policy: Policy) -> str:
    writable = [rule.path for rule in policy.rules if rule.access == "write"]
    unguarded = ["git's hooks"]
    if any(is_within(path, writable) for path in policy.places.run_data):
        unguarded.append("the run's data in this place")
    if landlock.version() < landlock.SIGNALS_VERSION:
        unguarded.append("other processes on this kernel")
    return " and ".join(unguarded)
