"""Markers, durations, settings, fingerprints, the queue and the log's encoding."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopmode.core import records
from loopmode.core.durations import parse_duration, show_duration
from loopmode.core.errors import UsageError
from loopmode.core.markers import read_markers, without_echo
from loopmode.core.paths import Change
from loopmode.core.settings import parse_settings
from loopmode.core.text import plain
from loopmode.files import fingerprint
from loopmode.steering.messages import fill
from loopmode.steering.queue import Queue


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


def test_undoing_work_undoes_its_fingerprint():
    there, back = [Change("a", "1", "2"), Change("b", None, "3")], [Change("b", "3", None), Change("a", "2", "1")]
    assert fingerprint.advance("", there) != fingerprint.UNTOUCHED
    assert fingerprint.advance(fingerprint.advance("", there), back) == fingerprint.UNTOUCHED


def test_the_checks_output_is_not_work_but_what_it_only_formats_is():
    output, source = Change("out.log", "1", "2"), Change("a.py", "1", "2")
    assert fingerprint.check_writes([output, source], [output, source], known=["out.log"]) == ("out.log",)


def texts(rows):
    return [row.text for row in rows]


def test_steering_goes_first_and_rows_wait_behind_a_command():
    queue = Queue()
    for lane, text in [("follow_up", "a"), ("follow_up", "/reload"), ("follow_up", "b"), ("steer", "s")]:
        queue.add(lane, text)
    assert texts(queue.next_messages(all_at_once=True)) == ["s", "a"]
    assert (
        texts(queue.next_messages(all_at_once=True, mid_turn=True))
        == texts(queue.next_messages(all_at_once=False))
        == ["s"]
    )
    queue.mark_sent(queue.next_messages(all_at_once=True), 1)
    queue.settle(delivered=True)
    assert (texts(queue.standing()), queue.next_command().text, queue.next_messages(all_at_once=True)) == (
        ["s"],
        "/reload",
        [],
    )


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


@given(st.text(st.characters(codec=None, exclude_categories=())))
def test_plain_text_cannot_drive_a_terminal(text):
    assert not {*plain("\x1b" + text).encode().decode()} & {*"\x1b\x07\r\x08\x9b\u202e"}


def test_a_record_survives_the_log_and_an_error_has_a_class():
    entry = records.Entry(1.5, records.Failed(iteration=1, kind="limit", message="é\u2028\udce9", wait_seconds=2))
    line = records.encode(entry)
    assert records.decode(line) == entry
    assert (
        json.loads(line).items()
        >= {"v": 1, "ts": "1970-01-01T00:00:01.500Z", "event": "error", "class": "limit"}.items()
    )
