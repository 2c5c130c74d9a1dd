"""Applies a function to all the free text in a record. The log masks secrets this way, so a new field is covered."""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

T = TypeVar("T")


def map_text(record: T, change: Callable[[str], str]) -> T:
    """A copy with `change` applied to every string, except those typed as `Verbatim` or as a `Literal`."""
    value: Any = record
    if isinstance(value, str):
        value = change(value)
    elif isinstance(value, tuple):
        value = tuple(map_text(item, change) for item in value)
    elif isinstance(value, dict):
        value = {key: map_text(item, change) for key, item in value.items()}
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.replace(value, **_changed_fields(value, change))
    result: T = value
    return result


def _changed_fields(record: Any, change: Callable[[str], str]) -> dict[str, Any]:
    kind: type = type(record)
    return {name: map_text(value, change) for name in _text_fields(kind) if (value := getattr(record, name))}


@cache
def _text_fields(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind) if _holds_text(field.type))


def _holds_text(annotation: object) -> bool:
    if get_origin(annotation) in (Annotated, Literal):
        return False
    return annotation is str or dataclasses.is_dataclass(annotation) or any(map(_holds_text, get_args(annotation)))
