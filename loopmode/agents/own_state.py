"""Where an agent keeps its login, sessions and settings, which a sandbox must let it write."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

# The name of a program in a command line or a script, with or without its folder.
_WORD = re.compile(r"(?<![\w.-])\w[\w-]*(?![\w./-])")


@dataclass(frozen=True)
class OwnState:
    """Folders start with `~` or a variable. Of alternatives, parted by `|`, the first whose variable is set applies."""

    folders: tuple[str, ...]
    settings: tuple[
        str, ...
    ] = ()  # In the first folder. They stay read-only, since they steer the user's own sessions.
    home_names: tuple[str, ...] = ()  # Patterns for what it makes and replaces directly in HOME.


def by_convention(program: str) -> OwnState:
    """The folders that a program of this name usually has."""
    return OwnState((f"~/.{program}", *_xdg_folders(program)))


def _xdg_folders(name: str) -> tuple[str, ...]:
    return (
        f"$XDG_CONFIG_HOME/{name}|~/.config/{name}",
        f"$XDG_DATA_HOME/{name}|~/.local/share/{name}",
        f"$XDG_STATE_HOME/{name}|~/.local/state/{name}",
    )


KNOWN = {
    "pi": OwnState(
        ("$PI_CODING_AGENT_DIR|~/.pi/agent",), ("models.json", "extensions", "skills", "prompts", "AGENTS.md")
    ),
    "claude": OwnState(
        ("$CLAUDE_CONFIG_DIR|~/.claude",),
        ("settings.json", "CLAUDE.md", "agents", "commands", "hooks", "skills"),
        (".claude.json*", ".claude.lock"),  # Without the lock it cannot refresh a login.
    ),
    "codex": OwnState(("$CODEX_HOME|~/.codex",), ("config.toml", "AGENTS.md", "rules", "prompts")),
    "opencode": OwnState(_xdg_folders("opencode"), ("AGENTS.md", "agents", "plugins")),
    "gemini": OwnState(
        ("$GEMINI_CLI_HOME/.gemini|~/.gemini",), ("settings.json", "GEMINI.md", "extensions", "commands")
    ),
    "aider": OwnState(("~/.aider",)),
    "copilot": OwnState(("$COPILOT_HOME|~/.copilot",), ("mcp-config.json", "agents", "hooks")),
    "qwen": OwnState(("$QWEN_HOME|~/.qwen",), ("QWEN.md", "extensions", "commands")),
    # These are untested, and are listed because their folders are not named after their programs.
    "auggie": OwnState(("~/.augment",)),
    "qodercli": OwnState(("~/.qoder",)),
    "vibe-acp": OwnState(("~/.vibe",)),
    "cursor-agent": OwnState(("~/.cursor", *_xdg_folders("cursor"))),
    "droid": OwnState(("~/.factory",)),
    "kiro-cli": OwnState(("~/.kiro", *_xdg_folders("kiro-cli"))),
}


def named_in(texts: Iterable[str]) -> set[str]:
    """The known agents that a command line or a wrapper script names."""
    return {word for text in texts for word in _WORD.findall(text) if word in KNOWN}
