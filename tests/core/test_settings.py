import pytest

from loopmode.core.errors import UsageError
from loopmode.core.settings import parse_settings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max", "abc"), ("max", "-1"), ("max", "0"), ("max", "1.5"), ("max", True), ("delay", "-1"), ("delay", "5x"),
        ("max_cost", "nan"), ("target", "inf"), ("score_regex", "("), ("context", "both"), ("guardian", "maybe"),
        ("score_regex", "a{99999999999}"), ("check", "caf\udce9"), ("check", 7), ("protect", [1]), ("max_time", "1e3"),
    ],
)  # fmt: skip
def test_a_bad_value_is_named(name, value):
    with pytest.raises(UsageError, match=f"bad value .* for {name}"):
        parse_settings({name: value}, "here")


def test_an_unknown_setting_suggests_a_known_one():
    with pytest.raises(UsageError, match=r'"max_tme" here.*"max_time"'):
        parse_settings({"max_tme": 1}, "here")
