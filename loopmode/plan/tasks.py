"""A plan's items as specs: matching the two, following the file's edits, and choosing the next task. All pure.

A task's spec remembers the tick that the file last showed. If the file shows another now, the file was edited and
the spec follows. If not, any difference is the spec's news, and the file is to follow.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Literal

from loopmode.core.records import Claim
from loopmode.plan.items import Item, Mark, words_of
from loopmode.specs.specs import Spec, Specs, split_claim

Editor = Literal["operator", "agent", "reverted"]  # Whose edits the file may hold. A reverted turn's ticks are void.
Pairs = list[tuple[Spec | None, Item]]
SETBACKS_TO_YIELD = 3
TICKED_BEFORE = "ticked before any turn had it"


def tasks_of(book: Specs) -> list[Spec]:
    """The tasks in force, in the plan's order."""
    tasks = [spec for spec in book.specs if spec.position is not None and spec.status != "superseded"]
    return sorted(tasks, key=lambda task: task.position or 0)


def next_task(tasks: Iterable[Spec], setbacks: Mapping[str, int], taken: Collection[str] = ()) -> Spec | None:
    """The first open task that is not `taken`. Each third time that one is blocked or stuck, it goes to the back."""
    free = [task for task in tasks if task.is_open and task.id not in taken]
    return min(free, key=lambda task: setbacks.get(task.id, 0) // SETBACKS_TO_YIELD, default=None)


def pair(book: Specs, items: Sequence[Item]) -> Pairs:
    """Each item with its spec, or with None if it is new."""
    known = sorted((spec for spec in book.specs if spec.position is not None), key=lambda spec: spec.position or 0)
    old, new = [words_of(spec.text) for spec in known], [words_of(item.text) for item in items]
    # Aligning the lists first tells apart items with the same words, such as a "Run the tests" in each section.
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    found = {j + step: i + step for i, j, size in blocks for step in range(size)}
    rules: tuple[Callable[[int, int], bool], ...] = (
        lambda i, j: old[i] == new[j],
        lambda i, j: bool(items[j].label) and known[i].label == items[j].label,
        lambda i, j: items[j].ticked and _is_annotated(new[j], old[i]),
    )
    left = sorted(set(range(len(known))) - set(found.values()))
    for is_same in rules:
        for j in range(len(items)):
            if j not in found and (i := next((i for i in left if is_same(i, j)), None)) is not None:
                found[j] = i
                left.remove(i)
    return [(known[found[j]] if j in found else None, item) for j, item in enumerate(items)]


def _is_annotated(words: str, original: str) -> bool:
    """Whether a text is another with a remark added, as in "Add loans (see loans.py)"."""
    rest = words.lstrip("✅✓✔ ")
    return rest.startswith(original) and not rest[len(original) :][:1].isalnum()


def follow(book: Specs, items: Sequence[Item], editor: Editor, turn: int | None = None) -> Pairs:
    """Bring the specs up to date with the file's items, and return each item with its spec."""
    pairs: Pairs = []
    for position, (spec, item) in enumerate(pair(book, items)):
        if spec is None:
            spec = _add(book, item, editor, turn)
        elif editor != "reverted" and item.ticked != bool(spec.ticked):
            _take_tick(book, spec, item.ticked, turn)
        if editor == "operator" and not item.ticked:
            spec.text = item.text
        spec.position, spec.ticked, spec.label = position, item.ticked, item.label or None
        pairs.append((spec, item))
    listed = {spec.id for spec, _ in pairs if spec}
    missing = [task for task in tasks_of(book) if task.id not in listed and task.ticked is not None]
    if editor == "operator":
        book.remove({task.id for task in missing})
    for task in missing:
        task.ticked = None
    return pairs


def _add(book: Specs, item: Item, editor: Editor, turn: int | None) -> Spec:
    book.last_id += 1
    spec = Spec(f"S{book.last_id}", item.text, author="operator" if editor == "operator" else "agent")
    book.note_change(spec.id, None, turn)
    book.specs.append(spec)
    if item.ticked and editor != "reverted":
        spec.status, spec.evidence, spec.changed_in = "met", TICKED_BEFORE, turn
    return spec


def _take_tick(book: Specs, spec: Spec, ticked: bool, turn: int | None) -> None:
    if spec.status != "superseded" and ticked == spec.is_open:
        book.note_change(spec.id, spec, turn)
        spec.status, spec.changed_in = "met" if ticked else "open", turn
        spec.evidence = (f"ticked in iteration {turn}" if turn else TICKED_BEFORE) if ticked else None


def ticks_due(pairs: Pairs, claimed: Collection[str] = ()) -> dict[Mark, bool]:
    """The marks that lag behind their specs, or behind a claim, and what each should show."""
    due = {}
    for spec, item in pairs:
        if spec and spec.status != "superseded":
            is_done = item.ticked if item.ticked != bool(spec.ticked) else not spec.is_open
            if (is_done or spec.id in claimed) != item.ticked:
                due[item.mark] = not item.ticked
    return due


def addressed(claim: Claim, tasks: Sequence[Spec], own: str | None) -> Claim:
    """A `SPEC_MET:` line with the ID of the task that it means: the one that it names, or else the turn's `own`."""
    if claim.marker != "SPEC_MET":
        return claim
    word, evidence = split_claim(claim)
    if re.fullmatch(r"S\d+", word):
        is_bare = not evidence and any(task.id == word for task in tasks)
        return replace(claim, text=f"{word} the agent said so") if is_bare else claim
    named = [task for task in tasks if _names(claim, task)]
    meant = min(named, key=lambda task: (-len(task.text), task.id != own)).id if named else own
    return replace(claim, text=f"{meant} {claim.text or 'the agent said so'}") if meant else claim


def _names(claim: Claim, task: Spec) -> bool:
    """Whether a claim begins with a task's label or text.

    A number or a single word has to be set off from the rest: "3 tests pass" names no story 3.
    """
    label, said = task.label or "", words_of(claim.text)
    if label and not label.isdigit() and split_claim(claim)[0] == label.upper():
        return True
    return any(
        _is_annotated(said, name) if " " in name else re.match(rf"{re.escape(name)}(?:$|[:,;.]\s|\s[-–—(])", said)
        for name in filter(None, (words_of(task.text), words_of(label)))
    )
