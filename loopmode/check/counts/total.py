"""Adds up the counts of a check's tools, and withholds those that could flatter the files.

A count of passing tests can only be too low when some did not run, so it stands. A count of problems would be too
good, so it stands only when it is whole.
"""

import re
from collections import Counter
from collections.abc import Sequence

from loopmode.check.counts.tool import Tool, add_names
from loopmode.core.counts import Counts


def add_up(tools: Sequence[Tool], commands: Sequence[str], *, passed: bool) -> Counts | None:
    """The counts of tools that have finished reading. `commands` are the check's own, and the scripts that it ran."""
    if any(tool.summaries and tool.kind == "tests" and not tool.in_doubt for tool in tools):
        tools = [tool for tool in tools if not tool.in_doubt or re.search(tool.program, " ".join(commands))]
    reporting = [tool for tool in tools if tool.summaries]
    if not reporting or any(tool.aborted for tool in tools):
        return None
    unreached = [] if passed else [step for command in commands for step in _unreached_steps(command, reporting)]
    stopped = not passed and any(tool.stopped_early or _stopped_by_option(tool, commands) for tool in tools)
    problems = [tool.problems for tool in reporting if tool.problems is not None]
    failing: list[str] = []
    for tool in reporting:
        add_names(failing, tool.failing if tool.failed or tool.problems else ())
    counts = Counts(
        passed=sum(tool.passed for tool in reporting),
        failed=sum(tool.failed for tool in reporting),
        skipped=sum(tool.skipped for tool in reporting),
        problems=sum(problems) if problems else None,
        has_tests=any(tool.has_tests for tool in reporting),
        stopped_early=stopped or any(_runs_tests(step, tools) for step in unreached),
        failing=tuple(failing),
    )
    if not counts.has_tests:
        failed_elsewhere = not passed and not counts.problems
        incomplete = stopped or any(_finds_problems(step, tools) for step in unreached)
        return None if failed_elsewhere or incomplete else counts
    # Files that did not load lower the count. If they left none, or stopped the run, the build is simply broken.
    broken = sum(tool.broken for tool in tools)
    nothing_ran = not counts.passed and counts.failed <= broken
    return None if broken and (nothing_ran or counts.stopped_early) else counts


def _stopped_by_option(tool: Tool, commands: Sequence[str]) -> bool:
    if tool.stop_option is None or not (tool.failed or tool.problems):
        return False
    return any(re.search(tool.stop_option, command) for command in commands)


def _unreached_steps(command: str, reporting: Sequence[Tool]) -> list[str]:
    """The steps of a failed `a && b && c` that come after the last one to print a summary."""
    steps = command.split("&&")
    summaries: Counter[str] = Counter()
    for tool in reporting:
        summaries[tool.program] += tool.summaries
    last = None
    for index, step in enumerate(steps):
        for program in summaries:
            if summaries[program] and re.search(program, step):
                summaries[program] -= 1
                last = index
    if last is None:
        only_linters_ran = not any(tool.kind == "tests" for tool in reporting)
        return steps[-1:] if only_linters_ran and len(steps) > 1 and "test" in steps[-1] else []
    return steps[last + 1 :]


def _runs_tests(step: str, tools: Sequence[Tool]) -> bool:
    return "test" in step.split() or any(tool.kind == "tests" and re.search(tool.program, step) for tool in tools)


def _finds_problems(step: str, tools: Sequence[Tool]) -> bool:
    return any(tool.kind == "problems" and re.search(tool.program, step) for tool in tools)
