"""The part of a prompt that remembers. It fits a budget, and counts whatever does not."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar, get_args

from loopmode.core.errors import UsageError
from loopmode.core.state import State
from loopmode.core.text import head
from loopmode.memory import checkpoint_file, digest, notes
from loopmode.memory.checkpoint_file import Saved
from loopmode.memory.facts import WEIGHTS, Replacements, standing_rows
from loopmode.specs import feedback, specs
from loopmode.steering.queue_file import stored_queue
from loopmode.store.documents import Document
from loopmode.store.layout import Layout

if TYPE_CHECKING:
    from loopmode.store.templates import Templates

T = TypeVar("T")
MAX_LINE = 600


@dataclass(frozen=True)
class Section:
    name: str
    weight: int  # Its share of a budget that is too small for everything.
    lines: Sequence[str]  # The most important first.
    total: int  # With those that are not even candidates.


def recap(layout: Layout, templates: "Templates", state: State, *, budget: int) -> str:
    """At most `budget` bytes. The operator's steering is no part of it: the prompt has that word for word."""
    saved = checkpoint_file.read(layout)
    criticism, requirements = feedback.open_items(layout), _open_specs(layout)
    sections = [
        Section("feedback", 8, criticism, len(criticism)),
        Section("specs", 8, requirements, len(requirements)),
        *_fact_sections(layout, saved),
        *_iteration_sections(state, saved),
    ]
    order = _in_order_of_need(sections)
    room = budget
    while True:
        shown, used = _take(order, room)
        text = templates.render(
            "recap.md",
            shown={section.name: shown.get(section.name, []) for section in sections},
            left_out={section.name: section.total - len(shown.get(section.name, [])) for section in sections},
            checkpoint=saved,
        )
        excess = len(text.encode()) - budget
        if excess <= 0 or not used:
            return text.encode()[: max(0, budget)].decode(errors="ignore")
        room = used - excess


def _read(document: Document[T]) -> T:
    """A damaged file costs the recap one section. The commands that use the file name it."""
    try:
        return document.read()
    except UsageError:
        return document.kind()


def _open_specs(layout: Layout) -> list[str]:
    waiting = [spec for spec in _read(specs.document(layout)).specs if spec.is_open]
    waiting.sort(key=lambda spec: get_args(specs.Priority).index(spec.priority))
    return [
        f"{spec.id} ({spec.priority}) {spec.text}"
        + (f" Judged by: `{' '.join(spec.verify.split())}`." if spec.verify else "")
        + (f" [{spec.status}: {spec.evidence}]" if spec.evidence else "")
        for spec in waiting
    ]


def _fact_sections(layout: Layout, saved: Saved) -> list[Section]:
    noted = _read(notes.summary(layout))
    corrections = Replacements(noted.corrections)
    written = [fact for fact in reversed(saved.facts) if fact.kind in WEIGHTS and not corrections.of_fact(fact)]
    if any(fact.rows for fact in written):
        standing = standing_rows(_read(stored_queue(layout)))
        written = [fact for fact in written if standing.issuperset(fact.rows)]
    sections = []
    for kind, weight in WEIGHTS.items():
        facts = [fact for fact in (*noted.newest, *written) if fact.kind == kind]
        total = noted.standing.get(kind, 0) + saved.retired.get(kind, 0) + sum(not fact.note for fact in facts)
        facts.sort(key=lambda fact: -fact.iteration)
        sections.append(Section(kind, weight, [fact.line for fact in facts], total))
    return sections


def _iteration_sections(state: State, saved: Saved) -> list[Section]:
    first_recent = state.recent[0].iteration if state.recent else state.iteration + 1
    # The digest's gains stand in for facts, so they are only needed where no writer has read.
    notable = (*reversed(saved.digest.setbacks), *reversed(saved.digest.gains if saved.unread else ()))
    earlier = [digest.describe(past) for past in notable if past.iteration < first_recent]
    return [
        Section("recent", 5, [digest.describe(past) for past in reversed(state.recent)], state.iteration),
        Section("earlier", 2, earlier, len(earlier)),
    ]


def _in_order_of_need(sections: Sequence[Section]) -> list[tuple[str, str]]:
    """Every line, by its section's name, interleaved so that any prefix gives each section its share."""
    ranked = []
    for section in sections:
        used, lines = 0, []
        for line in section.lines:
            lines.append((used / section.weight, section.name, head(line, MAX_LINE)))
            used += min(len(line), MAX_LINE)
        ranked.append(lines)
    return [(name, line) for _, name, line in heapq.merge(*ranked, key=lambda item: item[0])]


def _take(order: Sequence[tuple[str, str]], room: int) -> tuple[dict[str, list[str]], int]:
    shown: dict[str, list[str]] = {}
    used, full = 0, set()
    for name, line in order:
        size = len(line.encode()) + len("- \n")
        if name in full or used + size > room:
            full.add(name)
        else:
            shown.setdefault(name, []).append(line)
            used += size
    return shown, used
