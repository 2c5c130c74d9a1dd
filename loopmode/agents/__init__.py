"""Pure adapters, a file for each agent. Nothing outside this package knows an agent's name."""

from loopmode.agents.acp import Acp
from loopmode.agents.aider import Aider
from loopmode.agents.base import Adapter
from loopmode.agents.claude import Claude
from loopmode.agents.codex import Codex
from loopmode.agents.custom import EventsAdapter
from loopmode.agents.gemini import Gemini
from loopmode.agents.opencode import OpenCode
from loopmode.agents.pi import Pi
from loopmode.agents.text import TextAdapter

# In the order of preference: the first one on PATH is the default.
_PRESETS: tuple[type[Adapter], ...] = (Pi, Claude, Codex, OpenCode, Gemini, Aider)

PRESETS = {adapter.name: adapter for adapter in _PRESETS}
PROTOCOLS: dict[str, type[Adapter]] = {"text": TextAdapter, "events": EventsAdapter, "acp": Acp, **PRESETS}
