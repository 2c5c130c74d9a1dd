"""Reads the counts from a check's output as it streams by, in bounded memory.

Every line is offered to the reader of every tool, since a command such as `make test` does not say what it runs.
"""

import copy
import re

from loopmode.check.counts.benchmarks import Hyperfine
from loopmode.check.counts.cmake import CTest
from loopmode.check.counts.dotnet import DotnetTest
from loopmode.check.counts.go import GoTest
from loopmode.check.counts.java import Maven
from loopmode.check.counts.javascript import Jest, Mocha, NodeTest, Vitest
from loopmode.check.counts.linters import ESLint, Mypy, Pyright, Ruff, Tsc
from loopmode.check.counts.python import Pytest, Unittest
from loopmode.check.counts.ruby import RSpec
from loopmode.check.counts.rust import CargoTest, Nextest
from loopmode.check.counts.tool import Tool
from loopmode.check.counts.total import add_up
from loopmode.check.counts.workspaces import PREFIX, Workspaces
from loopmode.core.counts import Counts

TOOLS: tuple[type[Tool], ...] = (
    *(Pytest, Unittest, Jest, Vitest, Mocha, NodeTest, GoTest, CargoTest, Nextest, RSpec, Maven, DotnetTest, CTest),
    *(Mypy, Pyright, Tsc, Ruff, ESLint, Hyperfine, Workspaces),
)
_LINE_CHARACTERS = 500  # All that any rule needs is near a line's start.
_MOST_PREFIXES = 500
_MOST_SCRIPTS = 50

_SCRIPT = r"> ([a-z.].*)"  # npm, pnpm and their like show each script that they run.
_RULES = "|".join([_SCRIPT, *(pattern.pattern for tool in TOOLS for pattern, _ in tool.rules)])
_ANY_RULE = re.compile(_RULES)  # Rules that can start with any text must not backtrack: every line is tried on them.
_PREFIX = re.compile(PREFIX)
_SCRIPT_LINE = re.compile(_SCRIPT)


class CountsReader:
    def __init__(self) -> None:
        self._tools = {"": _new_tools()}  # By prefix, because the lines of packages that run at once are mixed.
        self._wanting_every_line: set[str] = set()
        self._scripts: list[str] = []

    def feed(self, line: str) -> None:
        """Take one line of stdout or stderr, without colour codes or its line end."""
        line = line[:_LINE_CHARACTERS]
        prefix = _PREFIX.match(line) if ": " in line or "| " in line or "] " in line else None
        if prefix and self._is_wanted(prefix[0], line[prefix.end() :]) and not self._is_quoting():
            self._offer(prefix[0], line[prefix.end() :])
        elif self._is_wanted("", line):
            self._offer("", line)

    def _is_wanted(self, prefix: str, line: str) -> bool:
        return prefix in self._wanting_every_line or _ANY_RULE.match(line) is not None

    def _is_quoting(self) -> bool:
        return any(tool.quoting for tool in self._tools[""])

    def _offer(self, prefix: str, line: str) -> None:
        if prefix not in self._tools:
            if len(self._tools) > _MOST_PREFIXES:
                return
            self._tools[prefix] = _new_tools()
        tools = self._tools[prefix]
        quoting = [tool for tool in tools if tool.quoting]
        for tool in quoting or tools:
            tool.feed(line)
        if not quoting and len(self._scripts) < _MOST_SCRIPTS and (script := _SCRIPT_LINE.match(line)):
            self._scripts.append(script[1])
        if any(tool.wants_every_line for tool in tools):
            self._wanting_every_line.add(prefix)
        else:
            self._wanting_every_line.discard(prefix)

    def _all_tools(self) -> list[Tool]:
        return [tool for tools in self._tools.values() for tool in tools]

    @property
    def hyperfine_ms(self) -> float | None:
        """The mean time of hyperfine's first benchmark."""
        means = (tool.mean_ms for tool in self._all_tools() if isinstance(tool, Hyperfine))
        return next((mean for mean in means if mean is not None), None)

    def result(self, command: str, *, passed: bool) -> Counts | None:
        """The counts, or None if no summary was seen or the run was aborted. `passed` is whether it exited with 0."""
        commands = [command, *self._scripts]
        tools = copy.deepcopy(self._all_tools())
        for tool in tools:
            tool.finish(" ; ".join(commands))
        return add_up(tools, commands, passed=passed)


def _new_tools() -> list[Tool]:
    return [tool() for tool in TOOLS]
