"""Made-up text and tool steps."""

import random
import string

from loopmode.core.events import MessageEnd, Text, ToolCall, ToolResult


def prose(chars, seed=0):
    chance = random.Random(seed)
    words = ("".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(chars // 3))
    return " ".join(words)[:chars]


def step(args, output="", *, name="bash", error=False, wrote=None):
    return [MessageEnd(), ToolCall("1", name, args), ToolResult("1", output, error, wrote)]


def edit(path, old, new, *, wrote=True):
    return step({"path": path, "old": old, "new": new}, "Edit applied.", name="edit", wrote=wrote)


def look(number):
    return step({"path": f"src/part{number}.py"}, prose(200, number), name="read", wrote=False)


def say(text):
    return [Text(text), MessageEnd()]


def turn(count, make):
    """The events of `make(0)`, `make(1)` and so on."""
    return [event for number in range(count) for event in make(number)]
