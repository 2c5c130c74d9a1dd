"""Gives a command the settings as flags. They are made from `Settings`, so the two cannot drift apart."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

from loopmode.core.errors import UsageError
from loopmode.core.settings import FIELDS, flag, parse_settings

Flags = dict[str, object]


def with_flags(only: Collection[str] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The function takes `flags`: the text of those that were given, by setting name, and checked."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def command(**given: Any) -> None:
            flags = read_assignments(given.pop("set") or [])
            named = {name: given.pop(name) for name in FIELDS if name in given}
            flags |= {name: value for name, value in named.items() if value not in (None, False, [])}
            for name, value in named.items():
                if isinstance(value, str) and not value.strip():  # As from `--max "$UNSET"`.
                    raise UsageError(f"{flag(name)} is blank. Give it a value, or clear it with `--set {name}=`.")
            parse_settings(flags, "on the command line")
            function(**given, flags=flags)

        own = [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "flags"]
        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own] + _parameters(only)
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _parameters(only: Collection[str]) -> list[inspect.Parameter]:
    def parameter(name: str, kind: Any, default: object, option: Any) -> inspect.Parameter:
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
        )

    found = []
    for name, field in FIELDS.items():
        about = field.metadata
        if about["panel"] and (not only or name in only):
            kind = bool if field.type is bool else list[str] | None if field.default == () else str | None
            help_text = about["help"] + (f" Default: {field.default}." if field.default else "")
            option = typer.Option(
                flag(name), help=help_text, metavar=about["metavar"] or None, rich_help_panel=about["panel"]
            )
            found.append(parameter(name, kind, False if kind is bool else None, option))
    anything = typer.Option(
        "--set", metavar="KEY=VALUE", help="Any setting. An empty value is its default. Repeatable."
    )
    return [*found, parameter("set", list[str] | None, None, anything)]


def read_assignments(texts: list[str]) -> Flags:
    pairs = [text.partition("=") for text in texts]
    for name, equals, _ in pairs:
        if not equals:
            raise UsageError(f'a setting is given as KEY=VALUE, and "{name}" has no "=".')
    return {name.strip().removeprefix("--").replace("-", "_"): value for name, _, value in pairs}
