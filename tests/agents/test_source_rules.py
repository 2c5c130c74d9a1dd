"""Rules about the source code that keep knowledge of each agent inside its adapter."""

import re
from pathlib import Path

import loopmode
from loopmode.agents.registry import PRESETS

PACKAGE = Path(loopmode.__file__).parent


def test_no_source_outside_the_adapters_names_an_agent():
    # pi-loop-mode is another runner, whose log `loop stats` reads.
    names = re.compile(rf"(?<!--model )\b({'|'.join(PRESETS)})\b(?!-loop)", re.IGNORECASE)
    sources = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(PACKAGE / "agents")]
    lines = [(path.name, line) for path in sources for line in path.read_text().splitlines()]

    assert len(sources) > 20
    assert [(file, line) for file, line in lines if names.search(line)] == []
