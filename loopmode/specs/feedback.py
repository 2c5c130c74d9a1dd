"""Standing criticism of the agent's behaviour. It outlives runs: the project's as F1, F2, the user's as G1, G2."""

from dataclasses import dataclass, field
from typing import Literal

from loopmode.core.errors import UsageError
from loopmode.secrets.stored_text import same_words, storable
from loopmode.store.config import user_folder
from loopmode.store.documents import Document
from loopmode.store.layout import Layout

Scope = Literal["project", "global"]
SCOPES: tuple[Scope, ...] = ("project", "global")  # The project's first, so that global items never crowd them out.
_PREFIX = {"project": "F", "global": "G"}


@dataclass
class Item:
    id: str
    text: str
    scope: Scope
    category: str | None = None
    resolved: bool = False

    @property
    def line(self) -> str:
        return f"{self.id} ({self.category}) {self.text}" if self.category else f"{self.id} {self.text}"


@dataclass
class _Items:
    items: list[Item] = field(default_factory=list)
    last_id: int = 0


def document(layout: Layout, scope: Scope) -> Document[_Items]:
    return Document(layout.feedback if scope == "project" else user_folder() / layout.feedback.name, _Items)


def scope_of(item_id: str) -> Scope:
    return "global" if item_id.upper().startswith(_PREFIX["global"]) else "project"


def add(layout: Layout, scope: Scope, text: str, category: str | None = None) -> Item:
    text = storable(layout, text, "the feedback")
    category = None if category is None else storable(layout, category, "--category")
    with document(layout, scope).edit() as kept:
        for other in kept.items:
            if not other.resolved and same_words(other.text, text):
                raise UsageError(f"{other.id} already says that. `loop feedback list` shows it.")
        kept.last_id += 1
        kept.items.append(Item(f"{_PREFIX[scope]}{kept.last_id}", text, scope, category))
    return kept.items[-1]


def resolve(layout: Layout, item_id: str) -> Item:
    stored = document(layout, scope_of(item_id))
    if stored.path.exists():
        with stored.edit() as kept:
            for item in kept.items:
                if item.id == item_id.upper():
                    item.resolved = True
                    return item
    raise UsageError(f"there is no feedback {item_id}. `loop feedback list` shows it all.")


def clear(layout: Layout, scope: Scope) -> int:
    stored = document(layout, scope)
    if not stored.path.exists():
        return 0
    with stored.edit() as kept:
        removed, kept.items = len(kept.items), []
    return removed


def everything(layout: Layout) -> list[Item]:
    return [item for scope in SCOPES for item in document(layout, scope).read().items]


def open_items(layout: Layout) -> list[str]:
    lines = []
    for scope in SCOPES:
        try:
            lines += [item.line for item in document(layout, scope).read().items if not item.resolved]
        except UsageError as error:
            lines.append(str(error))
    return lines
