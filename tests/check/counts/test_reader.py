"""The readers on lines that were written for the test."""

import pytest

from loopmode.check.counts.reader import CountsReader
from loopmode.core.counts import Counts


def read(text, command="sh check.sh"):
    reader = CountsReader()
    for line in text.split("\n"):
        reader.feed(line)
    return reader.result(command, passed=False)


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("7 failed, 2 passed in 0.12s", 2),
        ("1 error in 0.05s", None),
        ("test result: FAILED. 2 passed; 1 failed; 0 ignored", 2),
        ("Found 1 error in 1 file (checked 1 source file)", -1),
        ("web-1  | 1 failed, 2 passed in 0.1s\napi-1  | 3 passed in 0.1s", 5),
        ("  Time (mean ± σ): soon\n12 files in 0.5s", None),
    ],
)
def test_a_summary_alone(text, score):
    counts = read(text)
    assert (counts and counts.score) == score


def test_names_are_bounded():
    failures = "".join(f"test t{number}{'x' * 300} ... FAILED\n" for number in range(300))
    counts = read(failures + "test result: FAILED. 0 passed; 300 failed; 0 ignored")
    assert [len(name) for name in counts.failing] == [200] * 100


@pytest.mark.parametrize(
    "summary",
    [
        "Failed!  - Failed:     1, Passed:     2, Skipped:     3, Total:     6, Duration: 9 ms - Shelf.dll (net8.0)",
        "Test Run Failed.\nTotal tests: 6\n     Passed: 2\n     Failed: 1\n    Skipped: 3\n Total time: 1.2 Seconds",
        "Test summary: total: 6, failed: 1, succeeded: 2, skipped: 3, duration: 1.0s",
        "Test run summary: Failed!\n  total: 6\n  failed: 1\n  succeeded: 2\n  skipped: 3\n  duration: 321ms",
    ],
)
def test_dotnet(summary):
    """Not recorded: these lines follow published output of dotnet test, which has not been run against the reader."""
    text = f"  Failed Shelf.Tests.Sum(n: 1) [12 ms]\n{summary}"
    assert read(text) == Counts(passed=2, failed=1, skipped=3, has_tests=True, failing=("Shelf.Tests.Sum",))
    assert read(f"/project/A.cs(3,1): error CS1002: ; expected\n{text}") is None
