"""The goal's text."""

import re

from loopmode.core.errors import UsageError

MAX_BYTES = 1_000_000


def checked_goal(text: str) -> str:
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise UsageError("the goal is over 1 MB. Shorten it, and point to files for the rest.")
    if not text.strip():
        raise UsageError('the goal is blank. Say what you want, as in `loop start "Make the tests pass"`.')
    return text.strip().encode(errors="replace").decode()


def split_criteria(goal: str) -> tuple[str, str]:
    """The objective, and what follows `Done when:`."""
    objective, *criteria = re.split(r"\bDone when:", goal, maxsplit=1, flags=re.IGNORECASE)
    return objective.strip(), "".join(criteria).strip()


def states_criteria(text: str) -> bool:
    """Whether a goal has `Done when:` criteria, or a list of tasks."""
    return bool(re.search(r"(?im)\bDone when:|^#+ *Done when\b|^\s*(?:[-*+]|\d+[.)]) +\[[ x]\]|\"userStories\"", text))
