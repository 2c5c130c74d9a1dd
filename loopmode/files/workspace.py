"""The files that a run works on: all that the runner does to them goes through here."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from loopmode.check.edited_tests import edited_tests
from loopmode.check.protection import Protection
from loopmode.core.errors import UsageError
from loopmode.core.paths import NOTES, Change
from loopmode.core.settings import Settings
from loopmode.core.text import plain, some
from loopmode.files import checkout
from loopmode.files.capture import Capture
from loopmode.files.commits import Commits, Committed, Run
from loopmode.files.git import GitError, Repository
from loopmode.files.snapshots import EMPTY, ID_DIGITS, Lost, Snapshots
from loopmode.store.layout import Layout


class Workspace:
    def __init__(
        self,
        layout: Layout,
        folder: Path,
        settings: Settings,
        *,
        ignored_files: Sequence[str],
        notice: Callable[[str], None],
        progress: Callable[[int, int], None] | None = None,
        found_secrets: Callable[[list[str]], None] | None = None,
    ) -> None:
        self.settings = settings
        self.snapshots = Snapshots(layout.site.store)
        self._layout, self._folder, self._notice = layout, folder.resolve(), notice
        self._repository = repository = Repository.find(self._folder)
        if repository:
            repository.hide_loop_folder()
        elif settings.commit:
            raise UsageError(f"--commit needs a git repository, and {folder} is in none. Run `git init` first.")
        self._capture = Capture(
            layout,
            self._folder,
            repository,
            ignored_files=ignored_files,
            notice=notice,
            progress=progress,
            found_secrets=found_secrets,
        )
        self._protection = Protection(layout, self._folder, self._capture, notice)
        self._commits = Commits(layout, repository, notice) if repository else None
        self._rewrites: tuple[tuple[str, str], ...] = ()  # The last two turns whose files changed during the check.

    def snapshot(self) -> str:
        self._layout.create()
        tree = self._capture.snapshot(self.settings.max_files)
        if self._commits:
            self._commits.keep_up(is_committing=self.settings.commit)
        return tree

    def changes(self, a: str, b: str) -> list[Change]:
        return self.snapshots.changes(a, b)

    def edited_tests(self, a: str, b: str, goal_file: str) -> list[str]:
        def read(entry: str) -> str:
            with suppress(Lost):
                return self.snapshots.read(entry).decode("utf-8-sig", errors="replace")
            return ""

        return edited_tests(self.changes(a, b), goal_file, read)

    def offer_undo(self, who: str, a: str, b: str) -> None:
        """For changes before the baseline, which `loop restore 0` does not reach."""
        if existing := [change.path for change in self.changes(a, b) if change.old]:
            self._notice(plain(f"{who} changed your {some(existing)}. To undo that: loop restore {a[:ID_DIGITS]}"))

    def begin_turn(self) -> None:
        """Notes the time by the file system's clock, which is the one that dates the turn's files."""
        self._layout.site.turn_began.touch()

    def head(self) -> str | None:
        return self._repository.head() if self._repository else None

    def first_seen(self, fingerprint: str, iteration: int) -> int:
        """The earliest iteration of this run with that fingerprint. A link is the smallest atomic record there is."""
        link = self._layout.fingerprints / (fingerprint or "-")
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(str(iteration))
        return int(link.readlink().name)

    def adopt_protected(self) -> list[str]:
        """The protected files as they are now become the ones to put back."""
        self._protection.adopt(self.snapshot(), self.settings)
        return self.protected()

    def put_back_protected(self) -> list[str]:
        self._layout.create()
        return self._protection.put_back(self.settings)

    def protected(self) -> list[str]:
        return self._protection.paths()

    def tampered(self) -> list[str]:
        return self._protection.tampered()

    def note_uncommitted(self) -> None:
        """Before the baseline: whatever is uncommitted now is the user's, and is never committed."""
        if self._commits:
            self._commits.begin()

    def note_user_changes(self, a: str, b: str) -> None:
        if self._commits:
            self._commits.note_between_turns(self._changed(a, b), lambda restored: self._changed(restored, b))

    def note_iteration(self, before: str, after: str, *, checked: str, tree: str) -> None:
        """Whose changes are whose, given the snapshots around a turn and around its check."""
        self.note_user_changes(after, checked)
        if not (self.settings.commit or self.settings.keep_best):
            return
        by_turn = self.changes(before, after)
        touched, during_check = {change.path for change in by_turn}, self._changed(checked, tree)
        if touched & during_check:
            self._rewrites = (*self._rewrites[-1:], (after, tree))
        if self._commits and self.settings.commit:
            older = self._capture.unseen_by(before, [change.path for change in by_turn if change.old is None])
            self._commits.note_agents(touched - older, others=during_check - touched)

    def commit(self, message: str, run: Run) -> Committed:
        """Commit the work of the iterations that were noted, as far as it is still uncommitted."""
        if not self._commits:
            return Committed(refused="the folder is in no git repository")
        return self._commits.commit(message, run, withheld=self._capture.withheld())

    def revert(self, before: str, after: str, *, checked: str, head_before: str | None, iteration: int) -> list[str]:
        """Undo a turn, sparing the notes and whatever has changed since. Safe to repeat."""
        if not self.snapshots.can_show(before, after):
            self._notice("Nothing can be reverted: the snapshot from before the turn was lost with .loop/.")
            return []
        overruled, protected = self._changed(after, checked), set(self.protected())
        paths = self._changed(before, after) - overruled - protected - set(NOTES)
        present = self._as_formatted(after)
        changes = [change for change in self.changes(present, before) if change.path in paths]
        applied = self._go_back(before, changes, spare=self._only_copies(before, changes))
        if applied.spared:
            self._notice(plain(f"Not reverted, being changed since the turn or older than it: {some(applied.spared)}"))
        if rewritten := sorted(self._changed(after, present).intersection(applied.done)):
            undo = f"loop restore {present[:ID_DIGITS]}"
            self._notice(plain(f"The check seems to rewrite {some(rewritten)}. For the files as it left them: {undo}"))
        if self._commits:
            try:
                undone = paths.difference(applied.spared) | (overruled & protected)
                self._commits.undo(head_before, undone, f"Revert iteration {iteration}")
            except GitError as error:
                self._notice(f"The revert is in the files but in no commit: {error}")
        return applied.done

    def restore(self, present: str, target: str, *, is_the_runs: bool = False) -> checkout.Applied:
        """Bring back a snapshot. `present` is one that was just taken, and restoring that one undoes this."""
        if self._commits and is_the_runs:
            self._commits.note_restored(target)
        return self._go_back(target, self.changes(present, target))

    def _as_formatted(self, after: str) -> str:
        """A turn's file that changes during the check is taken for the user's edit, and is spared.

        When that happens after a second turn as well, it is a formatter in the check, and must not defeat the revert.
        """
        match self._rewrites:
            case ((earlier, _), (latest, tree)) if earlier != latest == after:
                return tree
        return after

    def _only_copies(self, before: str, changes: list[Change]) -> set[str]:
        """Files older than the turn that its first snapshot holds nowhere: ignored ones that the agent renamed."""
        older: dict[str, str] = {}
        for change in changes:
            with suppress(OSError):
                began = self._layout.site.turn_began.stat().st_mtime_ns
                if change.old and (self._folder / change.path).lstat().st_mtime_ns < began:
                    older[change.path] = change.old.split()[1]
        held = {change.new.split()[1] for change in self.changes(EMPTY, before) if change.new} if older else set()
        return {path for path, blob in older.items() if blob not in held}

    def _changed(self, a: str, b: str) -> set[str]:
        return {change.path for change in self.changes(a, b)}

    def _go_back(self, target: str, changes: list[Change], spare: Collection[str] = ()) -> checkout.Applied:
        extra = [change.path for change in changes if change.new is None]
        older = self._capture.unseen_by(target, extra).union(spare)
        applied = checkout.apply(self._folder, self.snapshots, (c for c in changes if c.path not in older))
        return checkout.Applied(applied.done, sorted([*applied.spared, *older]))
