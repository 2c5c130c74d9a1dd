"""Decides which of a run's edits go into a branch, and what each file holds there after each turn."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from loopmode.core.paths import is_cache, is_note, is_secret, parents
from loopmode.files.snapshots import SYMLINK, Lost, Snapshots, blob_id
from loopmode.ship.history import Edit, Step
from loopmode.ship.transplant import transplant


class Why(Enum):
    """Why an edit is left out. One that has a text needs a person."""

    NO_WORK = ""
    SECRET = "may hold secrets"
    IGNORED = "was ignored when the run began"
    IGNORED_SINCE = "has been ignored since it was made"
    SUBMODULE = "lies in a submodule, and has to be committed there"
    UNCOMMITTED = "cannot be told apart from changes that were not committed"
    LOST = "is no longer stored"


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Paths are from the work folder."""

    committed: Collection[str]  # In the commit on which the run began.
    submodules: Collection[str]
    ignored: Collection[str]
    ignored_since: Collection[str]  # Such as build output that was listed in `.gitignore` a turn late.
    notes: Collection[str]
    no_work: Collection[str]  # The check's own output, and protected files that could not be put back.

    def against(self, path: str) -> Why | None:
        places, is_new = (path, *parents(path)), path not in self.committed
        if is_note(path, self.notes) or path in self.no_work or (is_new and is_cache(path)):
            return Why.NO_WORK
        if any(place in self.submodules for place in places):
            return Why.SUBMODULE
        if is_new and is_secret(path):
            return Why.SECRET
        if is_new and any(place in self.ignored for place in places):
            return Why.IGNORED
        return Why.IGNORED_SINCE if is_new and path in self.ignored_since else None


def replay(
    edits: Sequence[Edit], base: str | None, snapshots: Snapshots, is_committed: Callable[[str], bool]
) -> tuple[Mapping[Step, str | None], Why | None]:
    """Make a file's edits on its version in the base. Gives it after each turn, and why the rest were not made.

    An edit that needs the user's changes takes them along, if the user has committed them.
    """
    if edits[0].old != base:  # A base that was found by its date may hold the first of them.
        held = max((number for number, edit in enumerate(edits, 1) if edit.new == base), default=0)
        edits = edits[held:]
    versions: dict[Step, str | None] = {}
    present, why = base, None
    for edit in edits:
        try:
            present = edit.new if present in (edit.old, edit.new) else _onto(edit, present, snapshots)
        except _Conflict:
            if not (edit.old and is_committed(edit.old)):
                return versions, Why.UNCOMMITTED
            present = edit.new
        except Lost:
            return versions, Why.LOST
        why = Why.LOST if present and not snapshots.has(present) else None
        if not why:  # An old version that the store has dropped joins the next commit.
            versions[edit.step] = present
    return versions, why


class _Conflict(Exception):
    """An edit cannot be made without the changes that came before it."""


def _onto(edit: Edit, present: str | None, snapshots: Snapshots) -> str | None:
    if edit.new is None:
        return None
    if not (edit.old and present) or any(entry.startswith(SYMLINK) for entry in (edit.old, edit.new, present)):
        raise _Conflict
    content = transplant(snapshots.read(edit.old), snapshots.read(edit.new), snapshots.read(present))
    if content is None:
        raise _Conflict
    snapshots.store(content)
    old_mode, new_mode, mode = (entry.split()[0] for entry in (edit.old, edit.new, present))
    return f"{mode if old_mode == new_mode else new_mode} {blob_id(content)}"
