"""Turns what the user typed into one of the models that an agent offers."""

from collections.abc import Sequence

from loopmode.core.events import Error
from loopmode.core.text import some


def resolve(wanted: str, available: Sequence[str]) -> str | Error:
    """Find a model by its exact `provider/id`, else by its exact id, else by a unique part of a name in any case."""
    if wanted in available:
        return wanted
    names, part = list(dict.fromkeys(available)), wanted.casefold()
    exact = [name for name in names if part in (name.casefold(), name.casefold().partition("/")[2])]
    match exact or [name for name in names if part in name.casefold()]:
        case [only]:
            return only
        case []:
            offer = f"The agent offers {some(names, 20)}." if names else "The agent offers none: log in to it first."
            return Error(f'No model matches "{wanted}". {offer}', "fatal")
        case several:
            return Error(f'The model "{wanted}" is ambiguous. Name one of {some(several, 20)}.', "fatal")


def complete(wanted: str, known: Sequence[str]) -> str | Error:
    """Find a model in an incomplete list. What begins like a full name, or matches nothing, is taken as typed."""
    part, names = wanted.casefold(), [name.casefold() for name in known]
    is_fragment = any(part in name for name in names) and not any(name.startswith(part) for name in names)
    return resolve(wanted, known) if is_fragment else wanted
