import json
import tracemalloc

import pytest

from loopmode.agents.events import from_json, to_json
from loopmode.agents.framing import GAP, KEPT, MAX_LINE, Lines
from loopmode.core import events
from tests.agents.replay import adapter, line, replay


def test_a_line_of_a_few_megabytes_is_read_whole():
    data = line(type="text", text="x" * 3_000_000)
    pieces = [data[start : start + 65536] for start in range(0, len(data), 65536)]

    assert replay("events", *pieces) == [events.Text("x" * 3_000_000)]


def test_a_50_mb_line_keeps_its_two_ends_in_little_memory():
    reader, filler = adapter("events"), b"x" * 65536
    tracemalloc.start()
    reader.feed(b'{"type": "text", "text": "start ')
    for _ in range(800):
        reader.feed(filler)
    reply, end = reader.feed(b'\\nLOOP_DONE: end"}\n{"type": "end"}\n')
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert reply.text.startswith("start xxx") and reply.text.endswith("xxx\nLOOP_DONE: end")
    assert GAP.decode() in reply.text and len(reply.text) < 3 * KEPT
    assert end == events.End()
    assert peak < 2 * MAX_LINE


@pytest.mark.parametrize("shift", range(23))
def test_a_huge_line_parses_whichever_escape_the_cuts_fall_in(shift):
    unit = json.dumps('\\"🎉\\\\')[1:-1].encode() + "€".encode()
    pad = b"a" * shift
    data = b'{"type": "text", "text": "' + pad + unit * (MAX_LINE // len(unit) + 1) + pad + b'"}'

    [text] = replay("events", data)

    assert text.text.endswith("€" + "a" * shift)


def test_only_a_newline_ends_a_line_and_the_last_needs_none():
    lines = Lines()

    assert lines.feed("a\u2028b\x0c\nc".encode()) == ["a\u2028b\x0c".encode()]
    assert lines.feed(b"") == [b"c"]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b'\xef\xbb\xbf{"type":"text","text":"BOM"}', [events.Text("BOM")]),
        (b'{"type":"text","text":"a\xffb"}', [events.Text("a\ufffdb")]),
        (b'{"type":"text","text":"half \\ud83d whole \\ud83c\\udf89"}', [events.Text("half ? whole 🎉")]),
        (b'{"type":"text","text":5}', []),
        (b'{"type":"usage","input_tokens":-1,"output_tokens":5,"cost_usd":NaN}', [events.Usage(output_tokens=5)]),
        (b'{"type":"usage","input_tokens":true,"output_tokens":"5","cost_usd":1e999}', [events.Usage()]),
        (b'{"type":"usage","input_tokens":' + b"9" * 5000 + b"}", []),
        (b'{"type":"tool_call","id":7,"name":"ls"}', [events.ToolCall("7", "ls", "")]),
        (
            b'{"type":"tool_call","name":"ls","args":' + b'{"a":' * 200 + b"1" + b"}" * 201,
            [events.ToolCall("", "ls", "")],
        ),
        (b'{"type":"tool_call","name":"ls","args":{"n":1e999}}', [events.ToolCall("", "ls", "")]),
        (b'{"type":"error","message":"no","kind":"odd","status":"500"}', [events.Error("no"), events.End()]),
        (b'{"type":"end","reason":{}}', [events.End()]),
        (b'{"type":"ready"}', []),
    ],
    ids=range(13),
)
def test_a_bad_field_is_passed_over(data, expected):
    assert replay("events", data) == expected


def test_every_event_survives_being_saved():
    every = [
        events.Text("a"),
        events.Thinking("b"),
        events.MessageEnd(),
        events.ToolCall("1", "bash", {"command": "ls"}),
        events.ToolResult("1", "out", error=True, wrote=False),
        events.Usage(1, 2, 0.5),
        events.Error("no", "limit", 429, 1e9, 2.5),
        events.End("length"),
        events.Ready("model"),
        events.Conversation("handle"),
        events.Remark("refused", denied=True),
        events.Announcement("It may use mail."),
        events.Retrying("busy", "transient", 503, 1e9, 2.5),
        events.ToolStatus("1", "waiting"),
        events.ContextUse(10, 100),
    ]

    assert {type(event) for event in every} == set(events.Event.__args__)
    assert [from_json(json.loads(json.dumps(to_json(event)))) for event in every] == every
