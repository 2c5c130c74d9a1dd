"""Works out from the log which turns made the files what they are.

Each path has a chain of versions, and each version was written by a turn or by someone else. A change outside a turn
that leads to a known version, as a revert or a restore does, goes back to that version's chain. So the chains hold only
the work that still stands, however the rest was undone.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from loopmode.core.paths import Change, is_note
from loopmode.core.records import Baseline, Entry, Iteration, Restored, TurnEnd, TurnStart
from loopmode.core.state import State
from loopmode.files.checkout import entry_on_disk
from loopmode.files.commits import Authorship
from loopmode.files.snapshots import Snapshots
from loopmode.files.worktree import work_folder
from loopmode.store import log
from loopmode.store.documents import Document
from loopmode.store.layout import Layout


@dataclass(frozen=True, order=True)
class Step:
    """A turn that may have changed files. Iteration 0 is `prepare`."""

    position: int
    iteration: int
    time: float
    subject: str = ""
    reply: str = ""
    task: str | None = None


@dataclass(frozen=True)
class Edit:
    """What one turn did to one file. Each side is an entry, or None where the file does not exist."""

    step: Step
    old: str | None
    new: str | None


@dataclass(frozen=True, eq=False, repr=False)
class _Version:
    entry: str | None
    step: Step | None = None  # None if no turn wrote it.
    previous: "_Version | None" = None

    def chain(self) -> Iterator["_Version"]:
        """This version and those that led to it, the newest first."""
        version: _Version | None = self
        while version:
            yield version
            version = version.previous


class History:
    def __init__(self, snapshots: Snapshots) -> None:
        self.tree = ""  # The latest snapshot.
        self.first_tree = ""
        self.is_whole = True  # No snapshot has been lost.
        self._snapshots = snapshots
        self._checked: list[Iteration] = []
        self._written: set[str] = set()  # By any turn.
        self._latest: dict[str, _Version] = {}
        self._seen: dict[tuple[str, str | None], _Version] = {}
        self._left_by: dict[int, str] = {}  # Iteration -> the snapshot that `loop restore` brings back.
        self._turn: TurnStart | None = None
        self._end = TurnEnd(iteration=0)
        self._steps = 0

    def edits(self) -> dict[str, list[Edit]]:
        """The turns' edits that still stand, by path and the oldest first."""
        found = {
            path: [Edit(it.step, it.previous.entry, it.entry) for it in latest.chain() if it.step and it.previous]
            for path, latest in sorted(self._latest.items())
        }
        return {path: edits[::-1] for path, edits in found.items() if edits}

    def changes(self) -> list[Change]:
        """Each file that the turns changed, from before the first of them to after the last."""
        whole = (Change(path, edits[0].old, edits[-1].new) for path, edits in self.edits().items())
        return [change for change in whole if change.old != change.new]

    def changed_by_others(self) -> set[str]:
        """The paths with a change that stands, and that was made outside any turn."""
        return {
            path for path, latest in self._latest.items() if any(it.previous and not it.step for it in latest.chain())
        }

    def touched(self) -> list[str]:
        """Every path that has changed since the run began."""
        return list(self._latest)

    def last_checked(self, notes: Collection[str]) -> Iteration | None:
        """The latest iteration whose check saw the work that stands. After a restore, that is not the last one."""
        standing = {path: {self._latest[path].entry} for path in self._written if not is_note(path, notes)}
        for path, edits in self.edits().items():
            standing.get(path, set()).add(edits[-1].new)

        def holds_it(tree: str) -> bool:
            return self._snapshots.has(tree) and all(self._snapshots.entry(tree, p) in standing[p] for p in standing)

        def saw_it(it: Iteration) -> bool:
            return holds_it(it.checked or it.after) or (not it.reverted and holds_it(it.tree))

        return next(filter(saw_it, reversed(self._checked)), None)

    def add(self, entry: Entry) -> None:
        match record := entry.record:
            case TurnStart():
                self._turn = record
                self.move_to(record.before)
            case TurnEnd():
                self._end = record
                if self._turn and self._turn.role == "prepare":
                    self._write(self._changes(self.tree, record.after), self._step(0, entry.time))
                    self.tree = record.after
            case Baseline():
                self._left_by[0] = record.tree
                self._amend_prepared(record.tree)
            case Iteration():
                self._left_by[record.iteration] = record.after
                self._add_iteration(record, self._step(record.iteration, entry.time, record.task))
            case Restored():
                self.move_to(self._left_by.get(record.iteration, self.tree))
                self._forget_after(record.iteration)

    def move_to(self, tree: str) -> None:
        """Follow changes that no turn made."""
        for change in self._changes(self.tree, tree) if self.tree else ():
            self.follow(change)
        self.tree, self.first_tree = tree, self.first_tree or tree

    def follow(self, change: Change) -> None:
        """Follow one change that no turn made."""
        latest = self._version_before(change)
        known = self._seen.get((change.path, change.new))
        earlier = next((version for version in latest.chain() if version.entry == change.new), known) if known else None
        self._set(change.path, earlier or _Version(change.new, None, latest))

    def _add_iteration(self, it: Iteration, step: Step) -> None:
        self.move_to(it.before)
        self._checked.append(replace(it, check_output="", doubtful=None, added_tests={}))
        checked = it.checked or it.after
        not_put_back = {change.path for change in self._changes(it.before, checked)}
        by_turn = [change for change in self._changes(it.before, it.after) if change.path in not_put_back]
        earlier = {change.path: self._version_before(change) for change in by_turn}
        self._write(by_turn, step)
        if it.reverted:
            self._latest |= earlier
            self.move_to(it.tree)
            return
        for change in self._changes(it.after, checked):
            if change.path in not_put_back:
                self.follow(change)
        # A formatter in the check finishes the turn's files.
        self.tree = checked
        self._move_with_amendments(it.tree or checked, earlier, step)

    def _amend_prepared(self, tree: str) -> None:
        """What `prepare` wrote is there to be read and corrected, so it counts as it stands when the run begins."""
        created = {path: edits[-1].step for path, edits in self.edits().items() if edits[0].old is None}
        if created:
            self._move_with_amendments(tree, created, max(created.values()))
        self.move_to(tree)

    def _move_with_amendments(self, tree: str, paths: Collection[str], step: Step) -> None:
        for change in self._changes(self.tree, tree):
            if change.path in paths:
                self._write([change], step)
            else:
                self.follow(change)
        self.tree = tree

    def _forget_after(self, iteration: int) -> None:
        """Drop later edits that cancel out, which a restore finds nothing to undo in."""
        for path, latest in self._latest.items():
            for version in latest.chain():
                if version.entry == latest.entry:
                    self._latest[path] = version
                if version.step and version.step.iteration <= iteration:
                    break

    def _write(self, changes: list[Change], step: Step) -> None:
        for change in changes:
            self._written.add(change.path)
            self._set(change.path, _Version(change.new, step, self._version_before(change)))

    def _version_before(self, change: Change) -> _Version:
        if change.path not in self._latest:
            self._set(change.path, _Version(change.old))
        return self._latest[change.path]

    def _set(self, path: str, version: _Version) -> None:
        self._latest[path] = self._seen[path, version.entry] = version

    def _step(self, iteration: int, time: float, task: str | None = None) -> Step:
        self._steps += 1
        return Step(self._steps, iteration, time, self._end.subject, self._end.reply, task)

    def _changes(self, a: str, b: str) -> list[Change]:
        if a == b:
            return []
        is_stored = bool(a and b) and self._snapshots.has(a) and self._snapshots.has(b)
        self.is_whole &= is_stored
        return self._snapshots.changes(a, b) if is_stored else []


def read_history(layout: Layout, state: State) -> History:
    """A run's history up to now: its files as they are or, if those are in use, as they were last known."""
    folder = work_folder(layout, state)
    history = History(Snapshots(layout.site.store))
    for entry in log.entries(layout.log, "turn", "turn_end", "baseline", "iteration", "restored"):
        history.add(entry)
    if not (layout.archived or state.turn or layout.has_runner()) and folder.is_dir():
        for path in history.touched():
            history.follow(Change(path, None, entry_on_disk(folder, path)))
    elif not state.turn and (restored := Document(layout.site.uncommitted, Authorship).read().restored):
        history.move_to(restored)
    return history
