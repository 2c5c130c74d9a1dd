from hypothesis import given
from hypothesis import strategies as st

from loopmode.core.text import plain


@given(st.text(st.characters(codec=None, exclude_categories=())))
def test_plain_text_cannot_drive_a_terminal(text):
    assert not {*plain("\x1b" + text).encode().decode()} & {*"\x1b\x07\r\x08\x9b\u202e"}
