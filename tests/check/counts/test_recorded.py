"""Each reader on what its real tool printed. A recording's first line names the tool's version."""

from pathlib import Path

import pytest

from loopmode.check.counts.reader import CountsReader

RECORDED = Path(__file__).with_name("recorded")
STOPPED = " (stopped)"
ONE_FAILS = "2 of 3 pass, 1 skipped"
ALL_PASS = "3 of 3 pass, 1 skipped"
ONE_BROKEN = "3 of 4 pass, 1 skipped"

# For each tool, the words that its runs must give, and the names of those runs.
EXPECTED = {
    "pytest": {
        "2 of 3 pass, 2 skipped": "failing; failing quiet; failing very quiet; failing verbose; failing in workers; "
        "after linters",
        "3 of 3 pass, 2 skipped": "passing; passing very quiet",
        "1 of 1 pass, 4 skipped": "deselected",
        "no tests ran, 5 skipped": "none selected",
        "1 of 2 pass" + STOPPED: "stopped; stopped in workers",
        "2 of 4 pass, 2 skipped": "collection error in workers; collection error passed over",
        "0 of 1 pass": "fixture error; printed summaries; printed summaries at the end; nested; nested quiet",
        "4 of 6 pass, 4 skipped": "twice",
        "2 of 3 pass, 2 skipped" + STOPPED: "first of two",
        "1 error" + STOPPED: "held up by mypy",
        None: "collection error; bad conftest; crash; exit; held up by ruff; crash after linters",
    },
    "unittest": {
        "2 of 3 pass, 2 skipped": "failing; failing verbose",
        "3 of 3 pass, 2 skipped": "passing",
        "1 of 2 pass" + STOPPED: "stopped",
        "3 of 4 pass, 2 skipped": "one module broken; class fixture",
        "0 of 1 pass": "printed summaries",
        None: "only module broken; crash",
    },
    "jest": {
        ONE_FAILS: "failing; failing verbose",
        ALL_PASS: "passing",
        ONE_FAILS + STOPPED: "stopped",
        ONE_BROKEN: "one file broken",
        "0 of 1 pass": "printed summaries",
        None: "only file broken; crash",
    },
    "vitest": {
        ONE_FAILS: "failing; failing verbose; failing quiet",
        ALL_PASS: "passing",
        "1 of 2 pass, 1 skipped" + STOPPED: "stopped",
        ONE_BROKEN: "one file broken",
        "0 of 1 pass": "printed summaries",
        None: "only file broken; crash",
    },
    "mocha": {
        ONE_FAILS: "failing; failing quiet",
        ALL_PASS: "passing",
        "1 of 2 pass" + STOPPED: "stopped; stopped by a script",
        "0 of 1 pass": "printed summaries",
        None: "one file broken; crash",
    },
    "node": {
        ONE_FAILS: "failing spec; failing tap",
        ALL_PASS: "passing spec; passing tap",
        ONE_BROKEN: "one file broken spec; one file broken tap",
        "0 of 1 pass": "printed summaries spec; printed summaries tap",
        None: "only file broken spec; only file broken tap",
    },
    "workspaces": {
        "4 of 6 pass, 2 skipped": "npm; pnpm; turbo",
        "6 of 6 pass, 2 skipped": "pnpm passing",
        ONE_FAILS + STOPPED: "pnpm stopped; turbo stopped",
    },
    "go": {
        "1 failing test": "failing; printed summaries",
        "no errors": "passing",
        "3 of 5 pass, 1 skipped": "failing verbose",
        "5 of 5 pass, 1 skipped": "passing verbose",
        "1 of 3 pass" + STOPPED: "stopped verbose",
        "2 of 5 pass, 1 skipped": "one package broken verbose",
        "0 of 1 pass": "printed summaries verbose",
        None: "stopped; one package broken; only package broken; panic; exit; "
        "only package broken verbose; panic verbose; exit verbose",
    },
    "cargo": {
        ONE_FAILS + STOPPED: "stopped; stopped quiet",
        "4 of 5 pass, 1 skipped": "failing; failing doc-test",
        "5 of 5 pass, 1 skipped": "passing",
        "0 of 1 pass" + STOPPED: "printed summaries",
        None: "compile error; crash",
    },
    "nextest": {
        "3 of 4 pass, 1 skipped": "failing",
        "1 of 2 pass, 1 skipped" + STOPPED: "stopped",
        "4 of 4 pass, 1 skipped": "passing",
        None: "compile error",
    },
    "rspec": {
        ONE_FAILS: "failing; failing verbose",
        ALL_PASS: "passing",
        "1 of 2 pass" + STOPPED: "stopped",
        "0 of 1 pass": "printed summaries",
        None: "one file broken; crash",
    },
    "maven": {
        ONE_FAILS + STOPPED: "stopped; stopped quiet",
        "3 of 4 pass, 1 skipped": "failing",
        "4 of 4 pass, 1 skipped": "passing",
        None: "passing quiet; compile error; crash",
    },
    "ctest": {
        "2 of 3 pass, 2 skipped": "failing; printed summaries",
        "1 of 2 pass": "failing verbose",
        "3 of 3 pass, 2 skipped": "passing",
        "1 of 2 pass" + STOPPED: "stopped",
        None: "not built",
    },
    "mypy": {"2 errors": "failing; failing verbose", "no errors": "passing", None: "syntax error; bad usage"},
    "pyright": {"2 errors": "failing", "no errors": "passing", None: "bad settings"},
    "ruff": {
        "2 errors": "failing; failing quiet",
        "1 error": "fixing",
        "no errors": "passing",
        None: "syntax error; syntax error quiet; bad settings",
    },
    "tsc": {"2 errors": "failing; failing verbose; failing build", None: "passing; syntax error; bad settings"},
    "eslint": {
        "2 errors": "failing; failing quiet",
        "no errors": "warnings",
        "1 error": "too many warnings",
        None: "passing; syntax error; bad settings",
    },
}


def replay(tool):
    """A reader that has been fed each recorded run, and its result, by the run's name."""
    runs = {}
    for run in (RECORDED / f"{tool}.txt").read_text(encoding="utf-8").split("\n@@@ ")[1:]:
        heading, *lines = run.split("\n")
        name, code, command = heading.split(" | ", 2)
        reader = CountsReader()
        for line in lines:
            reader.feed(line)
        runs[name] = reader, reader.result(command, passed=code == "exit 0")
    return runs


@pytest.mark.parametrize("tool", EXPECTED)
def test_counts(tool):
    expected = {name: words for words, names in EXPECTED[tool].items() for name in names.split("; ")}
    results = {name: counts for name, (_, counts) in replay(tool).items()}
    assert {name: c and c.words + (STOPPED if c.stopped_early else "") for name, c in results.items()} == expected


@pytest.mark.parametrize(
    ("tool", "run", "name"),
    [
        ("pytest", "failing", "test_a.py::test_sum[a - b]"),
        ("pytest", "nested", "test_b.py::test_nested"),
        ("unittest", "failing", "test_a.A.test_sum"),
        ("jest", "failing", "math sums"),
        ("jest", "one file broken", "./b.test.js"),
        ("vitest", "failing", "a.test.js > math > sums"),
        ("mocha", "failing", "math sums"),
        ("node", "failing spec", "sums"),
        ("node", "failing tap", "sums"),
        ("workspaces", "pnpm", "math sums"),
        ("go", "failing", "TestSum"),
        ("cargo", "failing", "tests::sum"),
        ("cargo", "stopped quiet", "tests::sum"),
        ("nextest", "failing", "tests::sum"),
        ("rspec", "failing", "./spec/a_spec.rb:3"),
        ("maven", "failing", "ATest#sum"),
        ("ctest", "failing", "sum"),
    ],
)
def test_names_of_failing_tests(tool, run, name):
    assert replay(tool)[run][1].failing == (name,)


def test_hyperfine_gives_its_first_mean_in_milliseconds():
    means = {name: reader.hyperfine_ms for name, (reader, _) in replay("hyperfine").items()}
    assert means == {"two benchmarks": 21.0, "seconds, one run": 1001.0, "microseconds": 0.6, "aborted": None}
