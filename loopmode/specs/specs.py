"""Specs: hard requirements, each closed by evidence. A run never completes while a `must` is open."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from loopmode.core.errors import UsageError
from loopmode.core.records import Check, Claim
from loopmode.core.text import plain, tail
from loopmode.secrets.sources import masker
from loopmode.secrets.stored_text import same_words, storable
from loopmode.store import log
from loopmode.store.documents import Document
from loopmode.store.layout import Layout

Priority = Literal["must", "should", "nice"]
Status = Literal["met", "partial", "not-met"]
Author = Literal["operator", "prepare", "agent"]  # Each may supersede its own specs, and those of the later ones.
MAX_SPECS = 1000
EVIDENCE_TAIL = 400


@dataclass
class Spec:
    id: str
    text: str
    priority: Priority = "must"
    author: Author = "operator"
    status: Literal["open", "superseded"] | Status = "open"
    area: str | None = None
    parent: str | None = None
    supersedes: str | None = None
    verify: str | None = None
    evidence: str | None = None
    code: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    for_next_run: bool = False  # It was added when the run was already complete.
    changed_in: int | None = None  # The iteration that last set its status.
    # The rest are for a task, which is a spec that came from the goal file.
    position: int | None = None  # In the plan's order.
    ticked: bool | None = None  # As the file last showed it. None if it has gone from the file.
    label: str | None = None  # A story's own ID.

    @property
    def is_open(self) -> bool:
        return self.status not in ("met", "superseded")


@dataclass
class Specs:
    specs: list[Spec] = field(default_factory=list)
    last_id: int = 0
    turn: int | None = None  # The latest iteration whose agent changed a spec by a command.
    before_turn: dict[str, Spec | None] = field(default_factory=dict)  # Those specs as they were. None for a new one.

    def note_change(self, spec_id: str, old: Spec | None, turn: int | None) -> None:
        """Remember a spec before an agent's turn changes it. A change by the operator, with no `turn`, stays."""
        if turn is None:
            self.before_turn.pop(spec_id, None)
            return
        if turn != self.turn:
            self.turn, self.before_turn = turn, {}
        self.before_turn.setdefault(spec_id, old and replace(old))

    def remove(self, ids: Collection[str]) -> None:
        """Take specs out. Their children move up to the top."""
        self.specs = [spec for spec in self.specs if spec.id not in ids]
        for spec in self.specs:
            if spec.parent in ids:
                spec.parent = None

    def find(self, spec_id: str) -> Spec:
        """The spec with this ID, which must be in force."""
        spec = next((spec for spec in self.specs if spec.id == spec_id.strip().upper()), None)
        if spec is None:
            raise UsageError(f"there is no spec {spec_id}. `loop spec list` shows them.")
        if spec.status == "superseded":
            raise UsageError(f"{spec.id} was superseded. `loop spec list` shows what replaced it.")
        return spec

    def tree(self) -> Iterator[tuple[int, Spec]]:
        """Each spec and its depth, parents before their children."""
        children: dict[str | None, list[Spec]] = {}
        for spec in reversed(self.specs):
            children.setdefault(spec.parent, []).append(spec)
        stack = [(0, spec) for spec in children.pop(None, [])]
        while stack:
            depth, spec = stack.pop()
            yield depth, spec
            stack += [(depth + 1, child) for child in children.pop(spec.id, [])]


def document(layout: Layout) -> Document[Specs]:
    return Document(layout.specs, Specs)


def add(
    layout: Layout,
    text: str,
    *,
    author: Author,
    priority: Priority = "must",
    area: str | None = None,
    parent: str | None = None,
    supersedes: str | None = None,
    verify: str | None = None,
) -> Spec:
    text = storable(layout, text, "the spec")
    area = None if area is None else storable(layout, area, "--area")
    if verify is not None:
        _check_command(layout, verify)
    with document(layout).edit() as book:
        old = None if supersedes is None else book.find(supersedes)
        if old and get_args(Author).index(author) > get_args(Author).index(old.author):
            whose = "is the operator's" if old.author == "operator" else "was captured from the goal"
            raise UsageError(f"{old.id} {whose}, and cannot be changed from inside a turn. Meet it as it stands.")
        for other in book.specs:
            if other is not old and other.status != "superseded" and same_words(other.text, text):
                raise UsageError(f"{other.id} already says that. To change it, add --supersedes {other.id}.")
        if len(book.specs) >= MAX_SPECS:
            raise UsageError(f"a run holds {MAX_SPECS:,} specs at most. Let one --verify command cover several.")
        spec = Spec(f"S{book.last_id + 1}", text, priority, author, area=area, verify=verify)
        spec.for_next_run = author == "operator" and log.catch_up(layout).state.phase == "done"
        spec.parent = None if parent is None else book.find(parent).id
        turn = _open_turn(layout) if author == "agent" else None
        book.note_change(spec.id, None, turn)
        if old:
            book.note_change(old.id, old, turn)
            _replace(book, old, spec)
        book.specs.append(spec)
        book.last_id += 1
    return spec


def _open_turn(layout: Layout) -> int | None:
    turn = log.catch_up(layout).state.turn
    return turn.iteration if turn else None


def _check_command(layout: Layout, command: str) -> None:
    storable(layout, command, "--verify")
    if masker(layout)(command) != command:
        raise UsageError("--verify holds a secret, which is never stored. Refer to it as $NAME, in single quotes.")


def _replace(book: Specs, old: Spec, new: Spec) -> None:
    """Supersede a spec with a new one, which takes its place in the tree."""
    if new.parent is not None and new.parent != old.parent:
        raise UsageError(f"a spec that supersedes {old.id} takes its place in the tree. Leave out --parent.")
    new.supersedes, new.parent, new.area = old.id, old.parent, new.area or old.area
    old.status = "superseded"
    for child in book.specs:
        if child.parent == old.id:
            child.parent = new.id


def set_status(
    layout: Layout,
    spec_id: str,
    status: Status,
    evidence: str,
    code: Sequence[str] = (),
    tests: Sequence[str] = (),
    *,
    by_agent: bool = False,
) -> Spec:
    evidence = storable(layout, evidence, "the evidence")
    traced_code, traced_tests = (tuple(_trace(layout, place) for place in places) for places in (code, tests))
    with document(layout).edit() as book:
        spec = book.find(spec_id)
        if spec.verify:
            raise UsageError(f"loop itself judges {spec.id}, after each turn. Make this pass: {spec.verify}")
        turn = _open_turn(layout) if by_agent else None
        book.note_change(spec.id, spec, turn)
        spec.status, spec.evidence, spec.changed_in = status, evidence, turn
        spec.code, spec.tests = traced_code or spec.code, traced_tests or spec.tests
    return spec


def _trace(layout: Layout, place: str) -> str:
    """Check and mask a path, which may have a line or a test's name after a colon."""
    trace = storable(layout, place, "the path")
    if not any(path and Path(path).exists() for path in (place, place.partition(":")[0])):
        raise UsageError(f"{trace} does not exist. Give a path from this folder.")
    return trace


def clear(layout: Layout) -> int:
    with document(layout).edit() as book:
        removed, book.specs = len(book.specs), []
    return removed


def carry_over(archived: Layout, layout: Layout) -> None:
    """Give the coming run the specs that were added for it, under the IDs that were printed."""
    with suppress(UsageError):  # A damaged file must not keep a run from ending.
        old = document(archived).read()
        ids = {spec.id for spec in old.specs if spec.for_next_run and spec.is_open}
        if ids:
            coming = (spec for spec in old.specs if spec.id in ids)
            kept = [replace(it, for_next_run=False, parent=it.parent if it.parent in ids else None) for it in coming]
            document(layout).write(Specs(kept, old.last_id))


def open_musts(layout: Layout) -> list[str]:
    try:
        specs = document(layout).read().specs
    except UsageError as error:
        return [str(error)]  # What cannot be read cannot be known to be met.
    return [f"{spec.id} {spec.text}" for spec in specs if spec.is_open and spec.priority == "must"]


def verify_commands(layout: Layout) -> dict[str, str]:
    """Every --verify command by its spec's ID, also of a spec that was met, since later work may have broken it."""
    with suppress(UsageError):  # `open_musts` reports a damaged file.
        in_force = [spec for spec in document(layout).read().specs if spec.status != "superseded"]
        return {spec.id: spec.verify for spec in in_force if spec.verify}
    return {}


def record_verified(layout: Layout, results: Mapping[str, Check]) -> None:
    """Set each spec's status from the result of its command."""
    if not results:
        return
    with suppress(UsageError), document(layout).edit() as book:
        for spec in book.specs:
            if (result := results.get(spec.id)) and spec.status != "superseded":
                if result.check == "pass":
                    spec.status, spec.evidence = "met", "its command passed"
                else:
                    spec.status, spec.evidence = "not-met", _failure(f"{result.check_detail} {result.check_output}")


def undo_turn(layout: Layout, iteration: int) -> None:
    """Undo what the agent's commands did to specs in an iteration that was reverted."""
    if not document(layout).path.exists():
        return
    with suppress(UsageError), document(layout).edit() as book:
        if book.turn != iteration:
            return
        added = {spec.id: spec for spec in book.specs if book.before_turn.get(spec.id, spec) is None}
        book.specs = [book.before_turn.get(spec.id) or spec for spec in book.specs if spec.id not in added]
        for spec in book.specs:
            while spec.parent in added:
                spec.parent = added[spec.parent].supersedes or added[spec.parent].parent
        book.turn, book.before_turn = None, {}


def reopen_after(layout: Layout, iteration: int) -> None:
    """Reopen the specs that were met after an iteration to which the files have gone back."""
    if not document(layout).path.exists():
        return
    with suppress(UsageError), document(layout).edit() as book:
        for spec in book.specs:
            if spec.status == "met" and (spec.verify or (spec.changed_in or 0) > iteration):
                spec.status, spec.evidence, spec.changed_in = "open", None, None


def _failure(output: str) -> str:
    ending = tail(" ".join(plain(output).split()), EVIDENCE_TAIL)
    return f"its command failed: {ending}" if ending else "its command failed"


def split_claim(claim: Claim) -> tuple[str, str]:
    """The ID and the evidence of a `SPEC_MET:` line."""
    spec_id, _, evidence = " ".join(claim.text.split()).partition(" ")
    return spec_id.strip("`*:,.").upper(), evidence.lstrip("-–—: ")


def close_claimed(layout: Layout, claims: Sequence[Claim]) -> list[str]:
    """Act on `SPEC_MET: ID evidence` lines by the rules of `loop spec set`, and return the IDs that were closed."""
    closed = []
    for spec_id, evidence in (split_claim(claim) for claim in claims if claim.marker == "SPEC_MET"):
        with suppress(UsageError):  # The spec stays open, and the next prompt shows that.
            closed.append(set_status(layout, spec_id, "met", evidence, by_agent=True).id)
    return closed


def add_claimed(layout: Layout, claims: Sequence[Claim]) -> list[str]:
    """Add a `must` for each `SPEC: text` line of a prepare turn, and return the new IDs."""
    added = []
    for line in (claim.text for claim in claims if claim.marker == "SPEC"):
        with suppress(UsageError):  # Blank, or already added through the command.
            added.append(add(layout, line, author="prepare").id)
    return added
