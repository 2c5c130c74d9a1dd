"""Tells the operator what a turn has thrown away, each time with the command that undoes it."""

import shlex
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from loopmode.core.text import count, some
from loopmode.files.backup.catalog import Catalog, Version
from loopmode.files.backup.files import Changed
from loopmode.files.backup.restoring import is_missing
from loopmode.files.commits import describe_branch
from loopmode.files.discarded import discarded_work
from loopmode.files.git import SupervisedGit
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

    def tell_of_ignored_files(self, changed: Changed, catalog: Catalog, moment: int, iteration: int) -> None:
        """`moment` and `iteration` are those from before the turn."""
        undo = f"loop restore {iteration} --ignored"
        vanished = [version for version in changed.vanished if is_missing(self._workspace.folder, version.path)]
        if files := self._worth_telling("vanished", vanished, catalog, moment):
            self._notice(
                f"The turn deleted {count(len(files), 'ignored file')}: {some(sorted(it.path for it in files))}. "
                + (f"To undo that: {undo}" if any(version.copy for version in files) else "There is no backup.")
            )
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
        elif users or used_git:
            paths = discarded_work(self._workspace, self._git, before, after, head=head, users=users, used_git=used_git)
            only = f" -- {shlex.join(paths)}" if len(paths) <= PATHS_IN_A_COMMAND else ""
            if paths:
                self._notice(f"The turn discarded uncommitted work in {some(paths)}. To bring it back: {undo}{only}")

    def tell_of_held_space(self, held: Mapping[str, Path]) -> None:
        if paths := self._untold("held", held)[:PATHS_IN_A_COMMAND]:
            remove = shlex.join(["rm", *(str(held[path]) for path in paths)])
            self._notice(f"The backup holds the only copy of the deleted {some(paths)}. To free its space: {remove}")

    def _worth_telling(self, what: str, files: list[Version], catalog: Catalog, moment: int) -> list[Version]:
        """Build output comes and goes. So files that are newer than the run get one notice for each top folder."""
        start = catalog.of_iteration(0) if files else None
        tops = {it.path: it.path.partition("/")[0] for it in files if start and it.since > start.last}
        if untold := set(self._untold(what, tops.values())):
            catalog.mark_undo_point(moment)
        return [version for version in files if version.path not in tops or tops[version.path] in untold]

    def _untold(self, what: str, paths: Iterable[str]) -> list[str]:
        new = sorted({path for path in paths if (what, path) not in self._told})
        self._told.update((what, path) for path in new)
        return new
