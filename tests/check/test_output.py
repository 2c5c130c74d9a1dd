import pytest

from loopmode.check.output import CheckOutput
from loopmode.core.settings import Settings
from loopmode.process.child import Stdout

PYTEST = "=== short test summary info ===\nFAILED test_a.py::test_b - assert 1 == 2\n1 failed, 7 passed in 0.12s\n"
HYPERFINE = "Benchmark 1: ./a\n  Time (mean ± σ):      1.250 s ±  0.010 s    [User: 1.2 s, System: 0.0 s]\n"


def read(text, piece=1000, **settings):
    output, data = CheckOutput("check", Settings(**settings), str), text.encode()
    for start in range(0, len(data), piece):
        output.add(Stdout(data[start : start + piece]))
    return output.result("fail", "exit 1")[0]


@pytest.mark.parametrize("piece", [1, 1000])
@pytest.mark.parametrize(
    ("text", "settings", "score", "source"),
    [
        ("took 9\nSCORE: 3\n" + PYTEST, {"score_regex": r"took (\d+)"}, 9, "regex"),
        ("SCORE: 3\n" + PYTEST, {"score_regex": r"took (\d+)"}, None, None),
        ("METRIC ms=4\nSCORE: 3\n" + PYTEST, {}, 3, "SCORE"),
        ("METRIC ms=4\r\nMETRIC kb=5\r\nMETRIC ms=6\r\n" + PYTEST, {}, 6, "METRIC ms"),
        ("METRIC ms=4\n\x1b[1mMETRIC kb=5e1\x1b[0m", {"metric": "kb"}, 50, "METRIC kb"),
        (HYPERFINE + PYTEST, {"minimize": True}, 1250, "hyperfine"),
        (HYPERFINE + PYTEST, {}, 7, "counts"),
        ("  5%\r 90%\r" + PYTEST.replace("\n", "\r\n"), {}, 7, "counts"),
        (PYTEST, {"minimize": True}, None, None),
        ("SCORE: 0.5\nSCORE: nan\n" + PYTEST, {}, None, None),
        ("METRIC loss=0.5\nMETRIC loss=nan\n" + PYTEST, {}, None, None),
    ],
)
def test_the_score_comes_from_the_first_source_that_applies(text, settings, score, source, piece):
    check = read(text, piece, **settings)
    assert (check.score, check.score_source) == (score, source)


def test_counts_are_kept_beside_another_score():
    counts = read("SCORE: 3\n" + PYTEST).counts
    assert (counts.words, counts.failing) == ("7 of 8 pass", ("test_a.py::test_b",))
