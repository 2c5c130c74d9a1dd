import pytest

from loopmode.core.durations import parse_duration, show_duration


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("0.5", 0.5), ("15m", 900), ("1h30m", 5400), ("2d 1s", 172801)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.25, "0.25s"), (59.6, "1m"), (5400, "1h30m"), (3601, "1h"), (90061, "1d1h")]
)
def test_durations_are_shown_in_two_units(seconds, text):
    assert show_duration(seconds) == text
