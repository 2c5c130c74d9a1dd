import argparse
import inspect
import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopmode.core.events import MessageEnd, Text, Thinking, ToolCall
from loopmode.stuck.detectors import Detectors
from loopmode.stuck.text import Repetition
from tests.stuck.samples import prose, say, turn

SENTENCE = "Let me look at the parser once more. "


def series(line, count=300):
    return "".join(line.format(n=n, m=n * 37 % 101) for n in range(1, count + 1))


def first_alarm(text, piece=40):
    detectors = Detectors()
    ends = (start + piece for start in range(0, len(text), piece))
    return next((end for end in ends if detectors.observe(Text(text[end - piece : end]))), None)


def alarms(events):
    return list(filter(None, map(Detectors().observe, events)))


RUNAWAY = {
    "character": "!" * 4000,
    "blank lines": "\n" * 4000,
    "word": "the " * 1000,
    "sentence": SENTENCE * 100,
    "no spaces": "让我再检查一下这个文件。" * 400,
    "line of code": "    import os, sys\n" * 200,
    "numbered list": series("{n}. Check `parse()` in src/a.py\n"),
    "counter": series("Attempt {n}: I will try the same fix again. "),
    "drift": "".join(f"Check the value{' of the value' * n}.\n" for n in range(40)),
}
HEALTHY = {
    "prose": prose(40_000),
    "source": inspect.getsource(argparse),
    "table": "| n | name | state |\n|---|---|---|\n" + series("| {n} | item {n} | all is well |\n"),
    "numbers": series("{n},{m},0,0,0\n", 2000),
    "similar functions": series("def handler_{n}(request):\n    return respond(request, {m})\n\n"),
    "json": json.dumps([{"id": n, "kind": "user", "state": "on", "role": "admin"} for n in range(200)], indent=1),
    "test names": series("tests/test_api.py::test_status[{n}] PASSED    [ {m}%]\n"),
    "test dots": "." * 5000 + "\n" + "-" * 70 + "\nRan 5000 tests\n",
    "log": series("2031-04-05 10:00:{m} INFO request {n} served in {m} ms\n"),
    "file list": series("I moved src/part_{n}.py over to the new client.\n"),
    "batch": " && \\\n".join(f"sed -i '{n}s/raise Error/return None/' src/numbers.py" for n in range(60)),
    "workers": prose(800) + "\n" + "Closing the connection to the database...\n" * 16,
    "three drafts": "".join(f"{prose(100, n + 1)}\n{prose(900)}\n" for n in range(3)),
    "wide rules": f"{'=' * 200}\nResults\n{'=' * 200}",
}


@pytest.mark.parametrize("name", RUNAWAY)
@pytest.mark.parametrize("onset", [0, 777, 30_000])
def test_runaway_text_is_caught_within_2000_characters(name, onset):
    assert onset < first_alarm(prose(onset) + "\n" + RUNAWAY[name]) <= onset + 2000


@pytest.mark.parametrize("period", [300, 1500, 6000])
def test_a_block_is_caught_within_eight_rounds(period):
    assert 3 * period < first_alarm(prose(period) * 10) <= 8 * period


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_text_raises_no_alarm(name):
    assert not alarms(say(HEALTHY[name]))


def test_a_short_repetition_counts_only_if_the_message_breaks_off_inside_it():
    cases = series("def test_{n}():\n    assert parse(sample) == expected({n})\n\n", 10)

    assert not alarms(say(cases.strip()))
    assert [alarm.kind for alarm in alarms(say(cases + "def test_11():\n    assert par"))] == ["runaway_text"]


def test_thinking_is_watched_too_and_the_evidence_does_not_quote_it():
    (alarm,) = alarms([Thinking(SENTENCE * 100)])

    assert alarm.kind == "runaway_thinking"
    assert "parser" not in alarm.evidence


@pytest.mark.parametrize("ending", [[MessageEnd(), ToolCall("1", "read", "")], [ToolCall("1", "read", "")]])
def test_separate_messages_do_not_add_up(ending):
    assert not alarms(turn(200, lambda _: [Text(SENTENCE), *ending]))


@settings(max_examples=25)
@given(st.lists(st.integers(0, 6000), max_size=30))
def test_the_cuts_between_pieces_do_not_matter(cuts):
    text = prose(2500) + SENTENCE * 100
    exactly = first_alarm(text[:4500], piece=1)
    repetition, edges = Repetition(), sorted({0, *cuts, len(text)})

    found = [(start, end) for start, end in pairwise(edges) if repetition.feed(text[start:end])]

    assert found[0][0] < exactly <= found[0][1]


def test_runaway_text_is_still_caught_deep_into_a_flood():
    repetition, block = Repetition(), prose(50_000)

    assert not any(repetition.feed(block) for _ in range(20))
    assert repetition.feed(SENTENCE * 200)
