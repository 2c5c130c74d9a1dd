"""`--worktree`: a copy of the project that is also a git worktree, on a branch of the run's own."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.state import State
from loopmode.files import worktree
from loopmode.files.git import GitError, Repository, line, user_git
from loopmode.files.project_copy.copy import ProjectCopy
from loopmode.store.layout import Layout


def require_repository(project: Path) -> Repository:
    repository = Repository.find(project)
    if repository is None or repository.head() is None:
        raise UsageError("--worktree needs a git repository with a commit. Make one, or leave the flag out.")
    if Path.home().resolve().is_relative_to(repository.top):
        raise UsageError("--worktree would copy your whole home folder. Give the project its own repository.")
    return repository


@dataclass(frozen=True)
class Worktree:
    """Marks in its git folder say how far it has been made, so that a crash at any point overwrites no work."""

    checkout: Repository
    top: Path
    originals: Path | None = None  # The run's worktree in the project of which this one is a copy.

    @classmethod
    def of(cls, layout: Layout, state: State) -> "Worktree":
        """The run's worktree, which need not exist yet."""
        checkout = require_repository(layout.project)
        return cls(checkout, *worktree.place_of(layout, state, checkout))

    @property
    def folder(self) -> Path:
        return self.top / self.checkout.prefix

    @property
    def branch(self) -> str:
        return f"loop/{self.top.name}"

    @cached_property
    def copy(self) -> ProjectCopy:
        return ProjectCopy(self.checkout.top, self.top)

    @property
    def fresh_mark(self) -> Path:
        """Exists while it holds the checkout's files, and no runner has started on them."""
        return self._git_dir / "loop-fresh"

    @property
    def setup_mark(self) -> Path:
        """Holds the --setup command that has succeeded here."""
        return self._git_dir / "loop-setup"

    @property
    def made_at(self) -> float:
        """When the copy and its setup were finished."""
        return max(mark.stat().st_mtime for mark in self._git_dir.glob("loop-*"))

    @cached_property
    def _git_dir(self) -> Path:
        """The worktree's own git folder. It is deleted with the worktree, so it must be no other."""
        named = worktree.git_folder_of(self.top)
        if not (named and named.is_dir() and named.parent == self.checkout.common_dir / "worktrees"):
            raise UsageError(
                f"{self.top} is no longer a worktree of this repository. "
                "Move it aside, and `loop resume` makes a new one with the run's files."
            )
        return named

    def ensure(self, is_stopping: Callable[[], bool]) -> None:
        """Make whatever is missing."""
        try:
            if self.originals and not self.top.exists():
                self._copy_originals(self.originals, is_stopping)
            if not (self.top / ".git").exists():
                self._add()
            has_sources, has_dependencies = self._git_dir / "loop-ready", self._git_dir / "loop-dependencies"
            if not has_sources.exists():
                self._copy_index()
                self.fresh_mark.touch()
            if not has_dependencies.exists():
                self.copy.fill(is_stopping, with_sources=not has_sources.exists())
                has_sources.touch()
                has_dependencies.touch()
        except (GitError, FileNotFoundError) as error:
            raise UsageError(f"the worktree {self.top} cannot be used: {error}") from error
        self.folder.mkdir(parents=True, exist_ok=True)

    def remove(self) -> None:
        """Delete the folder. The branch goes too, unless it has commits of its own."""
        git_dir = self._git_dir if (self.top / ".git").exists() else None
        self.copy.delete()
        if git_dir:
            shutil.rmtree(git_dir, ignore_errors=True)
        user_git(self.checkout.top, "branch", "--delete", self.branch, ok=(0, 1))
        with suppress(OSError):
            self.top.parent.rmdir()

    def _copy_originals(self, original: Path, is_stopping: Callable[[], bool]) -> None:
        named = worktree.git_folder_of(original)
        if not named or named.parent.parent == self.checkout.common_dir:
            raise UsageError(
                f"this project is a copy, and shares the run's worktree {original} and its branch with the original. "
                "`loop end` archives the run here, and leaves the original's alone."
            )
        if (self.checkout.common_dir / "worktrees" / named.name).is_dir():  # Or the copy is older than the worktree.
            unfinished = self.top.with_name(f".{self.top.name}")
            self.top.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            ProjectCopy(original, self.top).fill(is_stopping, into=unfinished)
            shutil.copy2(original / ".git", unfinished / ".git")
            unfinished.rename(self.top)
            worktree.connect(self.checkout, self.top)

    def _add(self) -> None:
        self.top.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        exists = user_git(self.checkout.top, "branch", "--list", self.branch)  # Its folder was removed.
        where = (str(self.top), self.branch) if exists else ("-b", self.branch, str(self.top), "HEAD")
        user_git(self.checkout.top, "worktree", "add", "--force", "--no-checkout", *where)

    def _copy_index(self) -> None:
        """Start from the checkout's index, which knows what a sparse checkout leaves out, and unstage everything."""
        for file in (*self.checkout.git_dir.glob("index"), *self.checkout.git_dir.glob("sharedindex.*")):
            shutil.copy2(file, self._git_dir / file.name)
        (self._git_dir / "index.lock").unlink(missing_ok=True)
        head = line(user_git(self.top, "rev-parse", "HEAD"))
        user_git(self.top, "read-tree", "--no-recurse-submodules", "--reset", head)
