"""Tells the operator what a turn has thrown away, each time with the command that undoes it."""

import shlex
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from loopmode.core.paths import parents
from loopmode.core.text import count, some
from loopmode.files.backup.catalog import Catalog, Version
from loopmode.files.backup.deleted_folder import is_mass_deletion
from loopmode.files.backup.files import Changed
from loopmode.files.backup.restoring import is_missing
from loopmode.files.commits import Beginning, describe_branch
from loopmode.files.discarded import discarded_work
from loopmode.files.git import SupervisedGit, split, user_git
from loopmode.files.snapshots import EMPTY, ID_DIGITS
from loopmode.files.workspace import Workspace

PATHS_IN_A_COMMAND = 20


class LossNotices:
    def __init__(self, workspace: Workspace, git: SupervisedGit) -> None:
        self._workspace, self._git, self._notice = workspace, git, workspace.notice
        self._told: set[tuple[str, str]] = set()

    def tell_of_limits(self, changed: Changed) -> None:
        """Say what the backup cannot hold, once for each path."""
        if changed.too_many:
            self._notice(f"Not backed up, since the project holds over twice max_files: {some(changed.too_many)}")
        if paths := self._untold("not kept", changed.not_kept):
            self._notice(f"Not backed up, being unreadable or too much to copy: {some(paths)}")
        if paths := self._untold("overwritten", changed.overwritten):
            self._notice(
                f"Overwritten in place, so the earlier content cannot be brought back: {some(paths)}. The backup of a "
                "large file is only a link to it. `--read-only PATH` guards such data."
            )

    def tell_of_vanished(self, changed: Changed, catalog: Catalog, moment: int, iteration: int, *, who: str) -> None:
        """`moment` and `iteration` are those from before the ignored files went."""
        undo = f"loop restore {iteration} --ignored"
        vanished = [version for version in changed.vanished if is_missing(self._workspace.folder, version.path)]
        if files := self._worth_telling("vanished", vanished, catalog, moment):
            self._notice(
                f"{who} deleted {count(len(files), 'ignored file')}: {some(sorted(it.path for it in files))}. "
                + (f"To undo that: {undo}" if any(version.copy for version in files) else "There is no backup.")
            )

    def tell_of_replaced(self, changed: Changed, catalog: Catalog, moment: int, iteration: int) -> None:
        undo = f"loop restore {iteration} --ignored"
        replaced = [version for version in changed.replaced if version.path not in changed.overwritten]
        if files := self._worth_telling("replaced", replaced, catalog, moment):
            paths = some(sorted(version.path for version in files))
            self._notice(f"The turn rewrote the ignored {paths}. For the old content, move that away, and run: {undo}")

    def tell_of_branch(self, old: str, head: str | None) -> None:
        repository = self._workspace.repository
        if repository and (new := repository.branch()) != old:
            back = f"--detach {head}" if old == "HEAD" else shlex.quote(old)
            self._notice(
                f"The turn switched from {describe_branch(old)} to {describe_branch(new)}. loop commits only where "
                f"the run began. To go back: git switch {back}"
            )

    def tell_of_discarded_work(
        self, before: str, after: str, head: str | None, users: Collection[str], *, used_git: bool
    ) -> None:
        undo = f"loop restore {before[:ID_DIGITS]}"
        if after == EMPTY != before:
            self._notice(f"The turn deleted every file. To undo that: {undo}")
        elif is_mass_deletion(self._workspace.snapshots, before, after):
            gone = [change.path for change in self._workspace.changes(before, after) if change.new is None]
            self._notice(f"The turn deleted {count(len(gone), 'file')}: {some(gone)}. To undo the turn: {undo}")
        elif users or used_git:
            paths = discarded_work(self._workspace, self._git, before, after, head=head, users=users, used_git=used_git)
            only = f" -- {shlex.join(paths)}" if len(paths) <= PATHS_IN_A_COMMAND else ""
            if paths:
                self._notice(f"The turn discarded uncommitted work in {some(paths)}. To bring it back: {undo}{only}")

    def committed_ignored(self, head: str | None, beginning: Beginning) -> list[str]:
        """The files that were ignored when the run began, and that a commit since `head` has added."""
        repository, ignored = self._workspace.repository, set(beginning.ignored)
        if not (repository and ignored and (new := repository.head()) and new != head):
            return []
        log = ("log", "-z", "--format=", "--name-only", "--no-renames", "--diff-filter=A", "--relative")
        added = split(user_git(repository.folder, *log, "--no-show-signature", f"{head}..{new}" if head else new, "--"))
        return self._untold("committed", (path for path in added if not ignored.isdisjoint((path, *parents(path)))))

    def tell_of_held_space(self, held: Mapping[str, Path]) -> None:
        if paths := self._untold("held", held)[:PATHS_IN_A_COMMAND]:
            remove = shlex.join(["rm", *(str(held[path]) for path in paths)])
            self._notice(f"The backup holds the only copy of the deleted {some(paths)}. To free its space: {remove}")

    def _worth_telling(self, what: str, files: list[Version], catalog: Catalog, moment: int) -> list[Version]:
        """Build output comes and goes, so a file that the run has written gets one notice.

        Those that did not exist at the start share one for each top folder.
        """
        start = catalog.of_iteration(0) if files else None
        groups = {
            it.path: it.path if catalog.at(start.last, it.path) else it.path.partition("/")[0]
            for it in files
            if start and it.since > start.last
        }
        untold = set(self._untold(what, groups.values()))
        told = [version for version in files if version.path not in groups or groups[version.path] in untold]
        if told:
            catalog.mark_undo_point(moment)
        return told

    def _untold(self, what: str, paths: Iterable[str]) -> list[str]:
        new = sorted({path for path in paths if (what, path) not in self._told})
        self._told.update((what, path) for path in new)
        return new
