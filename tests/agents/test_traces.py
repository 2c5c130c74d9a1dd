"""What holds for every adapter, on every recorded trace."""

import json
from random import Random

import pytest

from loopmode.agents.events import from_json, to_json
from loopmode.agents.registry import PROTOCOLS
from loopmode.core.events import Ready, Text
from tests.agents.replay import TRACES, adapter, events_of, only, replay

FILES = sorted(TRACES.glob("*/*"))
JSON_FILES = [path for path in FILES if path.suffix == ".jsonl"]
GARBAGE = (
    b'warning: not JSON\n\xff\xfe\x00\n\n[1, 2]\n"text"\nnull\n{}\n{"type": "text", "te\n{"type": ["text"]}\n'
    b'{"type": "from_a_later_version", "text": "x"}\n{"jsonrpc": "2.0", "method": "later/version", "params": {}}\n'
    + b"[" * 5000
    + b"\n"
)
ODD_VALUES = (None, True, -1, 0.5, float("nan"), float("inf"), 10**400, "", "\ud83d", [], [None], {}, {"type": {}})


def name(path):
    return f"{path.parent.name}/{path.stem}"


def joined(events):
    """How a reply is divided into pieces is not part of its meaning."""
    result = []
    for event in events:
        if isinstance(event, Text) and result and isinstance(result[-1], Text):
            event = Text(result.pop().text + event.text)
        result.append(event)
    return result


def test_every_protocol_but_the_generic_one_has_traces():
    assert {path.parent.name for path in FILES} >= set(PROTOCOLS) - {"acp"}


@pytest.mark.parametrize("path", FILES, ids=name)
def test_the_events_are_the_same_wherever_the_bytes_are_cut(path):
    data = path.read_bytes()
    whole = joined(replay(path.parent.name, data, code=0))

    assert whole
    for size in (1, 2, 7, 1000):
        pieces = [data[start : start + size] for start in range(0, len(data), size)]
        assert joined(replay(path.parent.name, *pieces, code=0)) == whole


@pytest.mark.parametrize("path", JSON_FILES, ids=name)
def test_garbage_unknown_events_and_crlf_change_nothing(path):
    data = path.read_bytes()
    littered = GARBAGE + data.replace(b"\n", b"\r\n" + GARBAGE)

    assert replay(path.parent.name, littered) == replay(path.parent.name, data)


def places(value):
    """Every (container, key) inside a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in ((value, key), *places(value[key]))]


def damaged(path, random):
    """The trace with a few fields replaced by odd values or, for prose, with its lines shuffled and spliced."""
    lines = path.read_bytes().split(b"\n")
    for _ in range(random.randint(1, 8)):
        here, there = random.randrange(len(lines)), random.randrange(len(lines))
        if path.suffix != ".jsonl" or random.random() < 0.2:
            lines.insert(here, lines[here][: random.randrange(80)] * random.randrange(2) + lines[there])
            continue
        try:
            message = json.loads(lines[here])
        except ValueError:
            continue
        if found := places(message):
            container, key = random.choice(found)
            container[key] = random.choice(ODD_VALUES)
            lines[here] = json.dumps(message).encode()
    return b"\n".join(lines)


def assert_well_formed(events):
    for event in events:
        saved = json.dumps(to_json(event), ensure_ascii=False, allow_nan=False).encode()
        assert from_json(json.loads(saved)) == event


def play(reader, data):
    """As a turn does it: the prompt follows `Ready`, and so rests on what the agent has said until then."""
    outputs, prompted = reader.boot() + reader.open(), False
    for piece in (*data.splitlines(keepends=True), b""):
        if not prompted and only(Ready, outputs):
            outputs += reader.prompt("Work")
            prompted = True
        outputs += reader.feed(piece)
    return events_of(outputs + reader.abort() + reader.exited(0))


@pytest.mark.parametrize("path", FILES, ids=name)
def test_a_damaged_trace_gives_only_well_formed_events(path):
    for seed in range(60):
        data = damaged(path, Random(seed))
        assert_well_formed(replay(path.parent.name, data, code=1))
        assert_well_formed(play(adapter(path.parent.name), data))
