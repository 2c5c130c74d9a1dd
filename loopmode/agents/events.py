"""Events to and from the JSON objects of the `events` protocol, and the one place where their fields are checked."""

import math
from collections.abc import Callable
from typing import Any, get_args

from loopmode.core import events
from loopmode.core.events import Event

MAX_DEPTH = 50  # Of a tool's arguments. Whoever saves or compares them recurses.
MAX_AMOUNT = 1e15

_KINDS: dict[str, type[Event]] = {
    "text": events.Text,
    "thinking": events.Thinking,
    "message_end": events.MessageEnd,
    "tool_call": events.ToolCall,
    "tool_result": events.ToolResult,
    "usage": events.Usage,
    "error": events.Error,
    "end": events.End,
    "ready": events.Ready,
    "conversation": events.Conversation,
    "remark": events.Remark,
    "announcement": events.Announcement,
    "retrying": events.Retrying,
    "tool_status": events.ToolStatus,
    "context_use": events.ContextUse,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
# An event is still worth having without these, though its class requires them.
_DEFAULTS: dict[type[Event], dict[str, Any]] = {
    events.ToolCall: {"id": "", "args": ""},
    events.ToolResult: {"id": "", "output": ""},
    events.Error: {"message": "The agent reported an error and did not describe it."},
}


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < MAX_AMOUNT  # NaN fails too.


def _is_count(value: object) -> bool:
    return isinstance(value, int) and _is_amount(value)


def _can_be_saved(value: object, depth: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return not isinstance(value, float) or math.isfinite(value)
    items = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_can_be_saved(item, depth - 1) for item in items)


_VALID: dict[str, Callable[[object], bool]] = {
    **dict.fromkeys(("text", "id", "name", "output", "message", "model", "handle"), lambda it: isinstance(it, str)),
    **dict.fromkeys(("error", "wrote", "denied"), lambda it: isinstance(it, bool)),
    **dict.fromkeys(("input_tokens", "output_tokens", "status", "tokens", "window"), _is_count),
    **dict.fromkeys(("cost_usd", "reset_at", "retry_seconds"), _is_amount),
    "args": lambda it: isinstance(it, dict | str) and _can_be_saved(it),
    "kind": lambda it: it in get_args(events.FailureClass),
    "state": lambda it: it in ("waiting", "running", "background"),
    "reason": lambda it: it in ("stop", "length", "repetition"),
}


def to_json(event: Event) -> dict[str, Any]:
    names: tuple[str, ...] = event.__match_args__
    fields = {name: value for name in names if (value := getattr(event, name)) is not None}
    return {"type": _NAMES[type(event)], **fields}


def from_json(fields: object) -> Event | None:
    """Read an event, or return None for anything else. A field of the wrong type counts as missing."""
    if not isinstance(fields, dict) or not isinstance(fields.get("type"), str) or fields["type"] not in _KINDS:
        return None
    kind = _KINDS[fields["type"]]
    names: tuple[str, ...] = kind.__match_args__
    valid = {name: fields[name] for name in names if name in fields and _VALID[name](fields[name])}
    if "id" in names and _is_count(fields.get("id")):
        valid["id"] = str(fields["id"])  # People's own scripts number their calls.
    try:
        return kind(**_DEFAULTS.get(kind, {}) | valid)
    except TypeError:
        return None


def checked(event: Event) -> Event | None:
    """Drop the invalid fields of an event that an adapter filled with whatever its agent sent."""
    return from_json(to_json(event))
