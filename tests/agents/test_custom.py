"""Any command as the agent, and the choice of a model."""

from pathlib import Path

import pytest

from loopmode.agents.base import CloseInput, Send
from loopmode.agents.models import resolve
from loopmode.core.errors import UsageError
from loopmode.core.events import End, Error, MessageEnd, Text
from tests.agents.replay import adapter, line, replay

MODELS = ["acme/fast", "acme/fast-2", "other/fast-2", "other/Deep"]


def test_the_prompt_goes_to_stdin_by_default():
    agent = adapter("text", words=("tool", "-m", "{model}"), model="big", extra_args=("--quiet",))

    assert agent.command("Do it").argv == ("tool", "-m", "big", "--quiet")
    assert agent.prompt("Do it") == [Send(b"Do it"), CloseInput()]


def test_a_prompt_in_an_argument_is_not_itself_filled_in():
    agent = adapter("events", words=("tool", "--ask={prompt}", "{other}"), model="big")

    assert agent.command("Print {model}\0 \\1").argv == ("tool", "--ask=Print {model} \\1", "{other}")
    assert agent.prompt("Print") == [CloseInput()]


def test_a_prompt_file_holds_a_prompt_of_any_size():
    command = adapter("text", words=("tool", "{prompt_file}")).command("x" * 500_000)

    assert command.files == {Path(command.argv[1]): "x" * 500_000}


def test_a_prompt_too_long_for_an_argument_names_the_fix():
    with pytest.raises(UsageError, match="prompt_file"):
        adapter("text", words=("tool", "{prompt}")).command("é" * 70_000)


def test_text_streams_without_waiting_for_a_newline():
    assert adapter("text").feed(b"no newline yet") == [Text("no newline yet")]


def test_text_that_exits_0_is_a_reply():
    assert replay("text", b"a\r", b"\nb\xff", code=0) == [Text("a"), Text("\nb\ufffd"), MessageEnd(), End()]


def test_text_that_exits_otherwise_fails_with_the_end_of_both_streams():
    agent = adapter("text")
    agent.feed(b"x" * 100_000 + b"quota")
    agent.feed_stderr(b"\x1b[31mexceeded\x1b[0m\n")

    error, end = agent.exited(3)

    assert error.message.startswith("The agent exited with code 3: xxx") and error.message.endswith("quota\nexceeded")
    assert len(error.message) < 2000 and end == End()


def test_the_end_event_is_optional_but_a_crash_is_not_an_end():
    assert replay("events", line(type="text", text="hi"), code=0) == [Text("hi"), End()]
    assert replay("events", line(type="text", text="hi"), code=1) == [Text("hi")]
    assert replay("events", line(type="error", message="503"), code=1) == [Error("503"), End()]


@pytest.mark.parametrize(
    ("wanted", "found"),
    [("acme/fast", "acme/fast"), ("fast", "acme/fast"), ("dee", "other/Deep"), ("other/f", "other/fast-2")],
)
def test_a_model_is_found_by_its_name_or_a_unique_part(wanted, found):
    assert resolve(wanted, MODELS) == found


@pytest.mark.parametrize(("wanted", "said"), [("fast-2", "acme/fast-2, other/fast-2"), ("slow", "other/Deep")])
def test_any_other_model_is_fatal_and_lists_the_candidates(wanted, said):
    error = resolve(wanted, MODELS)

    assert error.kind == "fatal" and said in error.message
