"""The agents and protocols that --agent and --protocol can name."""

from loopmode.agents.acp import Acp
from loopmode.agents.aider import Aider
from loopmode.agents.base import Adapter
from loopmode.agents.claude import Claude
from loopmode.agents.codex import Codex
from loopmode.agents.copilot import Copilot
from loopmode.agents.custom import EventsAdapter
from loopmode.agents.gemini import Gemini
from loopmode.agents.opencode import OpenCode
from loopmode.agents.pi import Pi
from loopmode.agents.qwen import Qwen
from loopmode.agents.text import TextAdapter

# In the order of preference: the first one on PATH is the default.
_PRESETS: tuple[type[Adapter], ...] = (Pi, Claude, Codex, OpenCode, Gemini, Aider, Copilot, Qwen)

PRESETS = {adapter.name: adapter for adapter in _PRESETS}
PROTOCOLS: dict[str, type[Adapter]] = {"text": TextAdapter, "events": EventsAdapter, "acp": Acp, **PRESETS}

# Other agents, each with the command that starts its ACP server. The tests run none of them.
UNTESTED = {
    "antigravity": "agy acp",
    "auggie": "auggie --acp",
    "cline": "cline --acp",
    "cursor": "cursor-agent acp",
    "droid": "droid exec --output-format acp",
    "goose": "goose acp",
    "kilo": "kilo acp",
    "kimi": "kimi acp",
    "kiro": "kiro-cli acp",
    "qoder": "qodercli --acp",
    "vibe": "vibe-acp",
}


class UntestedAcp(Acp):
    allowed = "has not been tested with loop, and may do whatever it asks permission for"
