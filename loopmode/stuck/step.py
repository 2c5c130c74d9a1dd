"""A call and its result, reduced to what comparisons need. The work is bounded, however long they are."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from loopmode.core.events import ToolCall, ToolResult

KEPT_CHARS = 2_000  # Of a call, and of each end of a result.
OPENING_CHARS = 400

# Whole seconds and clock times stay, because they may be all that changes for an agent that polls.
_JITTER = re.compile(r"\d(?<!\d\d)(?:\d*\.\d+ ?(?:m?s|secs?|seconds)\b|\d* ?ms\b|x[0-9a-f]{6,})")
_PATH = re.compile(r"(?<![\w./-])[\w.-]*/[\w./-]+")
_FILE_NAME = re.compile(r"(?<![\w./-])[\w.-]+\.[a-z]{1,5}(?![\w.(/-])")
_WAIT = re.compile(r"(?<![a-z])(?:sleep\W{1,4}\d|wait(?![a-z]))", re.IGNORECASE)


class Call(NamedTuple):
    name: str  # Empty for a reply that called no tool.
    args: str  # The start of their values.
    digest: int  # Of the name and all the arguments.
    files: frozenset[str] = frozenset()  # Whatever looks like the name of one.


class Step(NamedTuple):
    call: Call
    opening: str = ""  # Of the result.
    lines: frozenset[str] = frozenset()  # A set, since tools that work in parallel print in any order.
    error: bool = False
    wrote: bool | None = False

    @property
    def may_have_written(self) -> bool:
        return not self.error and self.wrote is not False

    @property
    def waits(self) -> bool:
        return not self.wrote and bool(_WAIT.search(f"{self.call.name} {self.call.args[:200]}"))


def read_call(call: ToolCall) -> Call:
    given = call.args
    # Agents label a shell command with a description, and may word it afresh each time.
    if isinstance(given, dict) and "command" in given:
        given = {key: value for key, value in given.items() if key != "description"}
    values = list(_values(given))
    args = " ".join(value[:KEPT_CHARS] for value in values)[:KEPT_CHARS]
    # Further down a value there is usually code, where `node.name` is not a file.
    first_lines = " ".join(value[:OPENING_CHARS].partition("\n")[0] for value in values)[:KEPT_CHARS]
    files = frozenset(_PATH.findall(f"{first_lines} {args}") + _FILE_NAME.findall(first_lines))
    return Call(call.name[:100] or "tool", args, hash((call.name, json.dumps(given, sort_keys=True))), files)


def read_result(call: Call, result: ToolResult) -> Step:
    output, middle = result.output, []
    if len(output) > 2 * KEPT_CHARS:
        start = output[:KEPT_CHARS].rpartition("\n")[0]
        end = output[-KEPT_CHARS:].partition("\n")[2]
        # One line stands for the middle. It weighs as much as an end, so that a change there is news.
        middle = [str(hash(output[len(start) : len(output) - len(end)])).ljust(KEPT_CHARS)]
        output = f"{start}\n{end}"
    output = without_jitter(output)
    lines = frozenset([*map(str.strip, output.splitlines()), *middle]) - {""}
    return Step(call, output[:OPENING_CHARS], lines, result.error, result.wrote)


def without_jitter(output: str) -> str:
    """Replace the timings and addresses that differ between two runs of one command."""
    return _JITTER.sub("0", output)


def read_reply(opening: str) -> Step:
    return Step(Call("", opening, hash(opening)))


def _values(args: object) -> Iterator[str]:
    if isinstance(args, dict | list):
        for value in args.values() if isinstance(args, dict) else args:
            yield from _values(value)
    else:
        yield str(args)
