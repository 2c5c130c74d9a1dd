"""The recap: the part of a prompt that says what happened earlier. It fits a budget, and counts what does not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar, get_args

from loopmode.core.errors import UsageError
from loopmode.core.state import State
from loopmode.core.text import head
from loopmode.memory import checkpoint_file, digest, notes
from loopmode.memory.budget import share_budget
from loopmode.memory.checkpoint_file import SavedCheckpoint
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
    """Render the recap in at most `budget` bytes. It omits the operator's steering, which the prompt has in full."""
    saved = checkpoint_file.read(layout)
    criticism, requirements = feedback.open_items(layout), _open_specs(layout)
    sections = [
        Section("feedback", 8, criticism, len(criticism)),
        Section("specs", 8, requirements, len(requirements)),
        *_fact_sections(layout, saved),
        *_iteration_sections(state, saved),
    ]
    lines = {section.name: [head(line, MAX_LINE) for line in section.lines] for section in sections}
    weights = {section.name: section.weight for section in sections}
    room = budget
    while True:
        shown = share_budget(lines, weights, _line_bytes, room)
        used = sum(_line_bytes(line) for taken in shown.values() for line in taken)
        text = templates.render(
            "recap.md",
            shown=shown,
            left_out={section.name: section.total - len(shown[section.name]) for section in sections},
            checkpoint=saved,
        )
        excess = len(text.encode()) - budget
        if excess <= 0 or not used:
            return text.encode()[: max(0, budget)].decode(errors="ignore")
        room = used - excess


def _read(document: Document[T]) -> T:
    """Read a document, or an empty one if it is damaged. The commands that use the file report the damage."""
    try:
        return document.read()
    except UsageError:
        return document.kind()


def _open_specs(layout: Layout) -> list[str]:
    """The open specs other than tasks, which the goal file lists and of which a turn is given one."""
    waiting = [spec for spec in _read(specs.document(layout)).specs if spec.is_open and spec.position is None]
    waiting.sort(key=lambda spec: get_args(specs.Priority).index(spec.priority))
    return [
        f"{spec.id} ({spec.priority}) {spec.text}"
        + (f" Judged by: `{' '.join(spec.verify.split())}`." if spec.verify else "")
        + (f" [{spec.status}: {spec.evidence}]" if spec.evidence else "")
        for spec in waiting
    ]


def _fact_sections(layout: Layout, saved: SavedCheckpoint) -> list[Section]:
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


def _iteration_sections(state: State, saved: SavedCheckpoint) -> list[Section]:
    first_recent = state.recent[0].iteration if state.recent else state.iteration + 1
    # The digest's gains stand in for facts, so they are only needed where no writer has read.
    notable = (*reversed(saved.digest.setbacks), *reversed(saved.digest.gains if saved.unread else ()))
    earlier = [digest.describe(summary) for summary in notable if summary.iteration < first_recent]
    return [
        Section("recent", 5, [digest.describe(summary) for summary in reversed(state.recent)], state.iteration),
        Section("earlier", 2, earlier, len(earlier)),
    ]


def _line_bytes(line: str) -> int:
    return len(f"- {line}\n".encode())
