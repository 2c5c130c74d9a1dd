"""Feeds an adapter without a process."""

import json
from pathlib import Path

from loopmode.agents.base import CloseInput, Launch, Send
from loopmode.agents.registry import PROTOCOLS

TRACES = Path(__file__).with_name("traces")  # A folder for each protocol, of what real agents printed.


def adapter(protocol, **launch):
    defaults = {"words": (protocol,), "folder": Path("/project"), "scratch": Path("/scratch")}
    return PROTOCOLS[protocol](Launch(**defaults | launch))


def events_of(outputs):
    return [output for output in outputs if not isinstance(output, Send | CloseInput)]


def sent(outputs):
    return [json.loads(output.data) for output in outputs if isinstance(output, Send)]


def line(**message):
    return json.dumps(message).encode() + b"\n"


def replay(protocol, *pieces, code=None):
    """The events for these pieces of stdout and, if there is a `code`, for the exit after them."""
    reader = adapter(protocol)
    outputs = [output for piece in (*filter(None, pieces), b"") for output in reader.feed(piece)]
    return events_of(outputs + (reader.exited(code) if code is not None else []))


def trace(protocol, name):
    [path] = (TRACES / protocol).glob(f"{name}.*")
    return path.read_bytes()


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]
