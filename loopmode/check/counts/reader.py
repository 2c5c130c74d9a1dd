"""Reads the counts from a check's output as it streams by, in bounded memory.

Every line is offered to the reader of every tool, since a command such as `make test` does not say what it runs.
The counts of all tools are added up. They are given only if they cannot flatter the files: a count of passing tests
may be too low, because some did not run, but a count of problems must be whole.
"""

import copy
import re

from loopmode.check.counts.benchmarks import Hyperfine
from loopmode.check.counts.python import Pytest, Unittest
from loopmode.check.counts.tool import Tool, add_names
from loopmode.core.counts import Counts

TOOLS: tuple[type[Tool], ...] = (Pytest, Unittest, Hyperfine)
_RULES = "|".join(pattern.pattern for tool in TOOLS for pattern, _ in tool.rules)
_ANY_RULE = re.compile(_RULES)


class CountsReader:
    def __init__(self) -> None:
        self._tools = [tool() for tool in TOOLS]

    def feed(self, line: str) -> None:
        """Take one line of stdout or stderr, without colour codes or its line end."""
        if _ANY_RULE.match(line := line[:500]):
            for tool in [tool for tool in self._tools if tool.quoting] or self._tools:
                tool.feed(line)

    @property
    def hyperfine_ms(self) -> float | None:
        """The mean time of hyperfine's first benchmark."""
        return next(tool.mean_ms for tool in self._tools if isinstance(tool, Hyperfine))

    def result(self, command: str, *, passed: bool) -> Counts | None:
        """The counts, or None if no summary was seen or the run was aborted."""
        tools = copy.deepcopy(self._tools)
        failing: list[str] = []
        for tool in tools:
            tool.finish(command)
            add_names(failing, tool.failing)
        if any(tool.aborted for tool in tools) or not any(tool.summaries for tool in tools):
            return None
        return Counts(
            passed=sum(tool.passed for tool in tools),
            failed=sum(tool.failed for tool in tools),
            skipped=sum(tool.skipped for tool in tools),
            has_tests=True,
            stopped_early=any(tool.stopped_early for tool in tools),
            failing=tuple(failing),
        )
