"""The demo's project: a function that does nothing yet, and a check that counts the cases it gets right."""

import shlex
import sys
from pathlib import Path

from loopmode.demo import agent

GOAL = "Make slugify() turn any title into a URL slug. Done when: all 8 cases in check.py pass"

CHECK = """\
import sys

from slug import slugify

CASES = {
    "loop": "loop",
    "LOOP": "loop",
    "Overnight": "overnight",
    "Hello World": "hello-world",
    "rock & roll": "rock-roll",
    "  padded  ": "padded",
    "Done!": "done",
    "Cr\\u00e8me br\\u00fbl\\u00e9e": "creme-brulee",
}
wrong = [title for title, slug in CASES.items() if slugify(title) != slug]
for title in wrong:
    print(f"FAIL {title!a} gave {slugify(title)!a}")
print("SCORE:", len(CASES) - len(wrong))
sys.exit(bool(wrong))
"""


def create(folder: Path) -> dict[str, object]:
    """Write the demo's files into a folder. Returns the run's settings."""
    (folder / "slug.py").write_text(agent.source([]))
    (folder / "check.py").write_text(CHECK)
    script = folder / "scripted-agent"
    script.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, '-I', agent.__file__])}\n")
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -B "$@"\n')
    for program in (script, python):
        program.chmod(0o755)
    return {
        "agent": "./scripted-agent",
        "protocol": "events",
        "check": "./python check.py",
        "until_done": True,
        "max": 20,
        "backoff_base": 1,
        "stuck_delay": 1,
    }
