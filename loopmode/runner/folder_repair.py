"""Puts back a work folder that a turn or a check has deleted or emptied, and no folder that is the user's doing."""

import os
from contextlib import suppress
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.paths import is_own
from loopmode.core.state import last_tree
from loopmode.core.text import count
from loopmode.files.backup import deleted_folder
from loopmode.files.backup.repository import Look
from loopmode.files.commits import stored_beginning
from loopmode.files.git import Repository
from loopmode.files.workspace import Workspace
from loopmode.files.worktree import work_folder
from loopmode.store.layout import Layout
from loopmode.store.log import Log


class HeldFolder:
    """A folder that is kept open, which tells its deletion from a move."""

    def __init__(self, path: Path) -> None:
        self.path, self._descriptor = path, os.open(path, os.O_RDONLY)

    def close(self) -> None:
        os.close(self._descriptor)

    @property
    def is_deleted(self) -> bool:
        with suppress(OSError):  # In an overlay, as in a container, a deleted folder may still count a link.
            if Path(f"/proc/self/fd/{self._descriptor}").readlink().name.endswith(" (deleted)"):
                return True
        return not os.fstat(self._descriptor).st_nlink

    @property
    def is_in_place(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(os.fstat(self._descriptor), self.path.stat())
        return False

    @property
    def is_moved(self) -> bool:
        return not (self.is_in_place or self.is_deleted)

    def holds_another_project(self) -> bool:
        """Whether it was deleted, and a repository with commits has been put in its place."""
        if self.is_in_place or not (self.path / ".git").exists():
            return False
        repository = Repository.find(self.path)
        return repository is not None and repository.head() is not None

    def hold_again(self) -> None:
        """Take the folder that is in the place of a deleted one."""
        if not self.is_in_place and self.is_deleted and self.path.is_dir():
            gone, self._descriptor = self._descriptor, os.open(self.path, os.O_RDONLY)
            os.close(gone)


def names_in(folder: Path) -> set[str]:
    """The names at a folder's top that are neither loop's nor git's."""
    return {name for name in os.listdir(folder) if name != ".git" and not is_own(name)}  # noqa: PTH208 (each turn)


def is_emptied(workspace: Workspace, names_before: set[str], tree: str) -> bool:
    """Whether a folder has lost all that it held, where no destroyed git folder would show that."""
    folder = workspace.folder
    if (folder / ".git").is_dir():
        return False
    if not (names := names_in(folder)):
        return True
    if len(names_before) < deleted_folder.MASS_FILES or not names.isdisjoint(names_before):
        return False
    return deleted_folder.is_mass_deletion(workspace.snapshots, tree, workspace.snapshot())


def put_back_if_mostly_gone(layout: Layout, log: Log, folder: Path) -> None:
    tree = last_tree(log.state)
    if deleted_folder.is_mostly_gone(layout.site, folder, tree):
        if paths := deleted_folder.put_back_missing(layout.site, folder, tree, log.notice):
            files = count(len(paths), "file")
            log.notice(f"{folder} was deleted or emptied, and is back as it was before, with {files}.", "fatal")
        layout.create()
        layout.made_again.unlink(missing_ok=True)  # By loop, so it is still the run's.


def require_project(layout: Layout) -> None:
    if not layout.project.is_dir():
        raise UsageError(f"{layout.project} is gone. `loop restore` brings it back.")


def repair_after_crash(layout: Layout, log: Log) -> None:
    """Put back what a turn whose runner died has destroyed, if the project is still the folder that the run had."""
    state = log.state
    if not (state.crashed and state.turn and state.turn_end is None) or layout.made_again.exists():
        return
    require_project(layout)
    folder = work_folder(layout, state).resolve()
    look = Look("crash", state.turn.iteration, stored_beginning(layout.site).read().head)
    if deleted_folder.review_repository(layout.site, look, log.notice).was_destroyed or not folder.is_dir():
        put_back_if_mostly_gone(layout, log, folder)
