import pytest

from loopmode.core.markers import read_markers, without_echo


@pytest.mark.parametrize(
    "reply",
    [
        "LOOP_DONE: ok",
        " LOOP_DONE: ok",
        "Work.\n**LOOP_DONE:** ok",
        "**LOOP_DONE**: ok\nBye",
        "_LOOP_DONE: ok_",
        "LOOP_DONE:ok\r\n",
    ],
)
def test_a_marker_starts_a_line(reply):
    assert read_markers(reply) == {"LOOP_DONE": "ok"}


@pytest.mark.parametrize(
    "reply",
    [
        "I will not say LOOP_DONE: yet",
        '"LOOP_DONE: x"',
        "`LOOP_DONE:` is next",
        "> LOOP_DONE: x",
        "setup is done",
        "LOOP_DONE",
        "loop_done: x",
    ],
)
def test_anything_else_is_no_marker(reply):
    assert read_markers(reply) == {}


def test_an_echoed_marker_is_dropped_and_an_obeyed_one_is_not():
    prompt = "# Goal\n\nAt the end, print:\n\nLOOP_DONE: finished\n\nGo."
    assert read_markers(without_echo(prompt, prompt)) == {}
    assert read_markers(without_echo(prompt + "\nAll fixed.\nLOOP_DONE: finished", prompt)) == {"LOOP_DONE": "finished"}
