import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopmode.check.score import LONG_LINE, ScoreReader, median


def score(*pieces, regex=None):
    reader = ScoreReader(regex)
    for piece in pieces:
        reader.feed(piece)
    reader.finish()
    return reader.score


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SCORE: 0", 0),
        ("SCORE: -3\n", -3),
        ("SCORE:+.5  \n", 0.5),
        ("  SCORE: 1e-3\r\n", 0.001),
        ("\x1b[1mSCORE\x1b[0m: \x1b[32m12\x1b[0m\n", 12),
        ("40%\r80%\rSCORE: 2\n", 2),
        ("SCORE: 1\nSCORE: 2\nok\n", 2),
        ("SCORE: 1\nSCORE: is the share of passing tests\n", None),
        *(
            (f"SCORE: {bad}\n", None)
            for bad in ("", "nan", "inf", "1e999", "1,234", "1_000", "5 of 9", "5%", "0x10", "٣")
        ),
        ("SCORE:\n5\n", None),
        ("HIGHSCORE: 9\n", None),
        ("expected SCORE: 9\n", None),
        ("", None),
    ],
)
def test_score_lines_however_they_are_cut(text, expected):
    assert score(text) == score(*text) == expected


@pytest.mark.parametrize(
    ("regex", "text", "expected"),
    [
        (r"(\d+) passed", "1 passed\n3 failed, 12 passed in 2s\n", 12),
        (r"[\d.]+(?=%)", "TOTAL 10% 87.5%", 87.5),
        (r"^loss=(\S+)$", "loss=0.25\r\nval_loss=9\n", 0.25),
        (r"(loss|cost) (?P<score>\S+)", "cost 4", 4),
        (r"a=(\d)|b=(\d)", "a=1 b=2", 2),
        (r"Result\n(\d+)", "Result\r\n42\n", 42),
        (r"took (\S+)", "took forever", None),
        (r"(\d+) passed", "SCORE: 3", None),
        (r"x*", "abc", None),
    ],
)
def test_a_regex_replaces_the_score_line(regex, text, expected):
    assert score(text, regex=regex) == score(*text, regex=regex) == expected


@pytest.mark.parametrize("offset", range(-3, 14))
def test_a_match_across_the_pieces_of_a_long_line_is_read_whole(offset):
    line = "." * (2 * LONG_LINE - offset) + "acc=123456," + "." * 2 * LONG_LINE
    assert score(line[: 2 * LONG_LINE], line[2 * LONG_LINE :], regex=r"acc=(\d+)") == 123456


def test_the_middle_of_a_long_line_is_not_its_start():
    assert score("x" * 2 * LONG_LINE, "SCORE: 5\n") is None


@given(st.lists(st.sampled_from(["SCORE:", " ", "1", "2", ".", "e", "-", "\n", "\r", "\x1b[0m", "\x1b", "x"])))
def test_cuts_never_change_the_score(pieces):
    assert score(*"".join(pieces)) == score("".join(pieces))


def test_the_median_of_huge_scores_is_finite():
    assert median([1.5e308, 1.7e308]) == 1.6e308
