import pytest

from loopmode.steering.messages import fill


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("Fix $1 in $2$3", "Fix a in $1"),
        ("---\nname: x\n---\nSee $ARGUMENTS.", "See a $1."),
        ("Review.", "Review.\n\na $1"),
    ],
)
def test_templates_take_arguments(template, filled):
    assert fill(template, "a $1") == filled
