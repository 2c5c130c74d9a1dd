"""What the runner does around each turn so that no accident is final: back up, look for damage, repair it or tell."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from loopmode.attempt.site import Site
from loopmode.core.errors import Stopped, UsageError
from loopmode.core.records import TurnStart
from loopmode.core.settings import Settings
from loopmode.core.state import last_tree
from loopmode.core.text import some
from loopmode.files.backup import restoring
from loopmode.files.backup.repository import Look, RepositoryBackup
from loopmode.files.commits import Commits
from loopmode.files.elsewhere import note_elsewhere
from loopmode.files.git import GitError, SupervisedGit
from loopmode.prompt import goal_file
from loopmode.runner import folder_repair
from loopmode.runner.folder_repair import HeldFolder
from loopmode.runner.loss_notices import LossNotices
from loopmode.runner.store_limit import MB, StoreLimit
from loopmode.sandbox.sandbox import Sandbox
from loopmode.secrets import sources
from loopmode.secrets.masker import Masker
from loopmode.store.config import given_paths
from loopmode.store.layout import Layout
from loopmode.store.log import Log

FRESH_SECONDS = 0.25


class Safeguards:
    def __init__(
        self,
        layout: Layout,
        log: Log,
        site: Site,
        commits: Commits | None,
        git: SupervisedGit,
        settings: Callable[[], Settings],
        mask: Masker,
        sandbox: Sandbox,
    ) -> None:
        self._layout, self._log, self._site, self._commits, self._git = layout, log, site, commits, git
        self._settings, self._mask, self._workspace, self._sandbox = settings, mask, site.workspace, sandbox
        self._paths, self._folder, self._notice = site.workspace.paths, site.workspace.folder, log.notice
        is_stopping, repository = site.commands.is_stopping, site.workspace.repository
        self._files = site.workspace.open_backup(is_stopping)
        self._repository = RepositoryBackup(self._paths, repository.common_dir, log.notice) if repository else None
        self.store_limit = StoreLimit(layout, settings, added=self._added, notice=log.notice, is_stopping=is_stopping)
        self._held = [HeldFolder(folder) for folder in dict.fromkeys((self._folder, layout.project.resolve()))]
        self._names: set[str] = set()  # At the folder's top, before the turn.
        self._notices = LossNotices(site.workspace, git)
        self._goal_problem: str | None = None
        self._has_begun = False
        self._last_turn = ("", 0.0)  # Its snapshot, and when its backup was done.
        self._first_commit: str | None = None
        self._head: str | None = None  # Before the turn.
        self._branch = ""
        self._used_git = False  # The turn changed the index.

    def close(self) -> None:
        self._files.close()
        restoring.release_links(self._paths, self._folder)
        for held in self._held:
            held.close()

    def require_own_folder(self) -> None:
        """Refuse to go on in a folder that was put in the place of the run's, while that lives on elsewhere."""
        for held in self._held:
            if held.is_moved and held.path.is_dir():
                raise UsageError(
                    f"{held.path} was moved, and another folder is in its place, which is left as it is. "
                    "Move it back, or run `loop stop` and `loop resume` where it is now."
                )

    def begin(self) -> None:
        """Make the first backup, and say what it cannot hold. What fails here is tried again before the turn."""
        state = self._log.state
        is_cut_off = state.turn_end is not None and state.turn_end.cut == "crash"
        iteration = state.turn.iteration if state.turn else state.iteration
        with suppress(Stopped, OSError):
            self._layout.made_again.unlink(missing_ok=True)  # From here on, this is the run's folder.
            room = min(self._settings().store_mb * MB / 2, shutil.disk_usage(self._layout.data).free / 4)
            if self._repository and not self._repository.fits(room):
                self._repository = None
                self._notice("The git repository is not backed up: it cannot be linked, and is too large to copy.")
            self.take_operators_changes()
            self._has_begun = True
            self._keep_goal_file()
            self._take_files(self._site.snapshot(), iteration, after_turn=is_cut_off)
            if not self._files.can_keep_large_files():
                self._notice(
                    "Ignored files are backed up only while they fit an eighth of store_mb, since files here can be "
                    f"neither cloned nor linked into {self._layout.data}. To keep them all, set "
                    "XDG_STATE_HOME to a folder on the project's file system before the project's first run."
                )

    def before_turn(self, start: TurnStart) -> None:
        settings, (tree, ended_at) = self._settings(), self._last_turn
        is_quick = start.before == tree and time.monotonic() - ended_at < FRESH_SECONDS
        if settings.check or settings.commit or not is_quick:  # Or else nothing has run since the last backup.
            self._back_up(start.before)
        self._names = folder_repair.names_in(self._folder)
        if self._commits and (repository := self._workspace.repository):
            self._head, self._branch = repository.head(), repository.branch()
            with suppress(GitError):
                self._first_commit = self._commits.beginning.head
            if settings.keep_best:
                note_elsewhere(self._workspace, self._git, self._head)
        self._keep_goal_file()
        self.store_limit.keep()

    def end(self) -> None:
        """Back up what the last check and commit have left."""
        if self._has_begun and self._log.state.turn is None and all(held.is_in_place for held in self._held):
            with suppress(Stopped, OSError):
                self._back_up(self._log.state.tree or self._site.snapshot())

    def take_operators_changes(self) -> None:
        """Back up the folder's repository as it is, after a time in which no turn or check ran."""
        for held in self._held:
            held.hold_again()
        if self._repository:
            self._repository.review(Look("idle", self._log.state.iteration + 1))

    @contextmanager
    def around_check(self) -> Iterator[None]:
        """Put back what a check that is no part of an iteration does to the repository."""
        self.take_operators_changes()
        yield
        if all(held.is_in_place for held in self._held) and self._review_repository(self._log.state.iteration + 1):
            self._site.standby.discard()

    def repair_folder(self) -> None:
        """Put back a repository, hooks or a whole folder that the open turn or its check has destroyed."""
        turn = self._log.state.turn
        if turn is None or any(held.is_moved for held in self._held):
            return
        is_deleted = not self._held[0].is_in_place
        if any(held.holds_another_project() for held in self._held):
            self.take_operators_changes()
            self._site.standby.discard()
            return
        is_destroyed = self._review_repository(turn.iteration)
        tree = last_tree(self._log.state)
        if is_deleted or is_destroyed or folder_repair.is_emptied(self._workspace, self._names, tree):
            folder_repair.put_back_if_mostly_gone(self._layout, self._log, self._folder)
        self._put_back_git_file()
        for held in self._held:
            held.hold_again()
        if is_deleted or is_destroyed:
            self._site.standby.discard()  # It stands in the old folder.
        sources.look_again(self._mask)

    def after_turn(self, start: TurnStart, after: str) -> None:
        """Tell of what the turn has thrown away, each time with the command that undoes it."""
        iteration = self._log.state.iteration if start.role == "prepare" else start.iteration
        with suppress(Stopped, GitError):
            users = self._commits.users_paths() if self._commits else []
            self._notices.tell_of_branch(self._branch, self._head)
            self._notices.tell_of_discarded_work(start.before, after, self._head, users, used_git=self._used_git)
            if self._commits and (exposed := self._notices.committed_ignored(self._head, self._commits.beginning)):
                self._notice(
                    f"The agent committed {some(exposed)}, which was ignored when the run began and may be private. "
                    "Take it out of the history before you push.",
                    "fatal",
                )
        with suppress(Stopped):
            self._take_files(after, iteration, after_turn=True)
            self._last_turn = (after, time.monotonic())

    def watch_for_freed_space(self) -> Callable[[], None]:
        """Returns a function to call while the disk is full, so that deleting a large file does free its space."""
        in_place = self._files.large_and_in_place()
        with suppress(OSError):
            self._notices.tell_of_held_space(self._files.held_for_deleted_files())

        def release_deleted() -> None:
            if paths := self._files.release_deleted(in_place):
                self._notice(f"Dropped the backup of {some(paths)}, which you deleted to make space.")

        return release_deleted

    def _back_up(self, tree: str) -> None:
        sources.look_again(self._mask)
        self.take_operators_changes()
        last = self._log.state.iteration
        before = self._files.catalog.latest(iteration=last) if self._settings().check else None
        changed = self._files.take(tree, last)
        self._notices.tell_of_limits(changed)
        if before:
            self._notices.tell_of_vanished(changed, self._files.catalog, before.last, last, who="You or the check")

    def _added(self) -> int:
        mirrored = self._repository.mirror.added_bytes if self._repository else 0
        return self._workspace.capture.added_bytes + self._files.added_bytes + mirrored

    def _review_repository(self, iteration: int) -> bool:
        """Says whether it was destroyed."""
        if not self._repository:
            return False
        look = Look("turn", iteration, self._first_commit, self._guards_hooks(self._repository))
        reviewed = self._repository.review(look)
        self._used_git = reviewed.used_index
        return reviewed.was_destroyed

    def _guards_hooks(self, repository: RepositoryBackup) -> bool:
        """Whether a turn can change git's hooks without the operator's leave."""
        hooks = repository.mirror.original / "hooks"
        if any(path.is_relative_to(hooks) for path in given_paths(self._settings().allow_write, self._layout.project)):
            return False
        return not (self._sandbox.choice.mechanism == "bubblewrap" and repository.mirror.had("hooks"))

    def _put_back_git_file(self) -> None:
        """In a worktree or a submodule, `.git` is a file that leads to the repository."""
        if self._workspace.repository and not os.path.lexists(self._folder / ".git"):
            version = self._files.catalog.at(self._files.moment, ".git")
            if version and restoring.bring_back(self._paths, self._folder, [version]).done:
                self._notice("The turn deleted .git, which links this folder to its repository. It is back.")

    def _take_files(self, tree: str, iteration: int, *, after_turn: bool = False) -> None:
        catalog, last = self._files.catalog, self._log.state.iteration
        before = catalog.latest(iteration=last) if after_turn else None
        changed = self._files.take(tree, iteration)
        self._notices.tell_of_limits(changed)
        if before:
            self._notices.tell_of_vanished(changed, catalog, before.last, last, who="The turn")
            self._notices.tell_of_replaced(changed, catalog, before.last, last)

    def _keep_goal_file(self) -> None:
        name, goal = self._settings().file, self._log.state.goal
        is_stale = goal_file.is_stale(self._layout, goal, self._folder / name)
        problem = None if is_stale else goal_file.keep_last_good(self._layout, self._folder, name, self._mask)
        if problem and problem != self._goal_problem:
            self._notice(f"{problem} Prompts hold its last good text until it is written again.")
        self._goal_problem = problem
