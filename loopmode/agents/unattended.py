"""What the adapters share in making an interactive agent work alone."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from loopmode.agents.base import Launch, Output
from loopmode.core.events import Announcement, End, Error, Remark
from loopmode.core.text import one_line, some

PACKAGE = Path(__file__).parent
LONGEST_COMMAND_MS = str(24 * 3600 * 1000)  # An agent's own timeout must not undercut `tool_timeout`.
NOT_DESTRUCTIVE = "except those marked destructive"
READ_ONLY = "if they are marked read-only or your settings allow them"


def overage(launch: Launch, reset_at: float | None = None) -> list[Output]:
    """Respond to a sign that requests are being billed beyond a subscription."""
    if launch.allow_overage:
        return [Announcement("The subscription is used up, and this is paid overage.")]
    why = "The subscription is used up, and more would be paid overage. Set allow_overage to go on."
    return [Error(why, "limit", reset_at=reset_at), End()]


def announce_mcp(servers: Iterable[str], condition: str) -> list[Output]:
    """Tell the operator which MCP servers the agent may use. `condition` says which of their tools."""
    names = some(sorted(set(servers)), 20)
    return [Announcement(f"The agent may use these MCP servers' tools unasked, {condition}: {names}.")] if names else []


def denial(command: str) -> Remark:
    return Remark(one_line(command), denied=True)


def unless_set(launch: Launch, variables: Mapping[str, str]) -> dict[str, str]:
    """Return those of `variables` that the user has not set."""
    return {name: value for name, value in variables.items() if name not in launch.environment}


def never_a_command(text: str) -> str:
    """Keep a prompt from being run as a slash command. Agents trim it first, and a zero-width space survives that."""
    return "\u200b" + text if text.lstrip().startswith(("/", "$")) else text


def preloading(launch: Launch, script: str) -> dict[str, str]:
    """Return the variable that makes Node run one of this package's scripts before an agent's own code."""
    option = f"--import={(PACKAGE / script).as_uri()}"
    return {"NODE_OPTIONS": f"{launch.environment.get('NODE_OPTIONS', '')} {option}".strip()}
