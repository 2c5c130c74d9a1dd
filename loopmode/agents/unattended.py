"""What the adapters share in making an interactive agent work alone."""

from collections.abc import Mapping

from loopmode.agents.base import Launch

QUICK_RETRY_SECONDS = 10
LONGEST_COMMAND_MS = str(24 * 3600 * 1000)  # An agent's own timeout must not undercut `tool_timeout`.


def is_worth_waiting(attempt: int, seconds: float = 0) -> bool:
    """One quick retry rides out a blip or renews a token, and saves the turn. Longer waits are the runner's."""
    return attempt <= 1 and seconds <= QUICK_RETRY_SECONDS


def unless_set(launch: Launch, variables: Mapping[str, str]) -> dict[str, str]:
    """Return those of `variables` that the user has not set."""
    return {name: value for name, value in variables.items() if name not in launch.environment}


def never_a_command(text: str) -> str:
    """Keep a prompt from being run as a slash command. Agents trim it first, and a zero-width space survives that."""
    return "\u200b" + text if text.lstrip().startswith(("/", "$")) else text
