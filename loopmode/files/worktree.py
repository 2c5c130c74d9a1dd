"""`--worktree`: a branch and a folder of the run's own.

The folder lies outside the project, so that neither the project's tools nor deleting `.loop/` can reach it.
"""

import hashlib
import os
import re
import shutil
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.paths import CACHES, OWN_FILES, is_cache, is_own
from loopmode.core.settings import Settings
from loopmode.core.state import State
from loopmode.files import own_output
from loopmode.files.checkout import is_beyond_link
from loopmode.files.git import GitError, Repository, SupervisedGit, line, split, user_git
from loopmode.store.layout import Layout

_APPLICATION = "loopmode"


def work_folder(layout: Layout, state: State) -> Path:
    """The folder in which a run last worked: its worktree, or else the project, wherever that is now.

    A worktree is known by the run's own name in its path. The logged path of a project may be that of an original,
    of which this one is a copy.
    """
    if state.goal and state.start and _folder_name(state.goal.run) in Path(state.start.folder).parts:
        return Path(state.start.folder)
    return layout.project


def ensure_worktree(layout: Layout, settings: Settings, run: str, git: SupervisedGit, *, scripts: list[str]) -> Path:
    """The project's place in the run's worktree, which is made on first use. `scripts` are those of the check."""
    repository = Repository.find(layout.project)
    if repository is None or repository.head() is None:
        raise UsageError("--worktree needs a git repository with a commit. Make one, or leave the flag out.")
    name = _folder_name(run)
    top = _home(repository) / name
    try:
        if not (top / ".git").exists():
            _add(repository, git, top, f"loop/{name}")
        ready = _ready_mark(top)
        if not ready.exists():
            _copy_uncommitted(layout, repository, git, top, [settings.file, *scripts], settings.max_files)
            ready.touch()
    except GitError as error:
        raise UsageError(f"the worktree {top} cannot be used: {error}") from error
    (top / repository.prefix).mkdir(parents=True, exist_ok=True)
    return (top / repository.prefix).resolve()


def require_relative(scripts: list[str], project: Path) -> None:
    """Refuse a check script that is named by its place in the checkout: it would run there, unprotected."""
    if inside := sorted(own_output.inside(project.resolve(), filter(os.path.isabs, scripts))):
        raise UsageError(
            f"with --worktree, the check must run the worktree's {inside[0]}. Name it by its relative path."
        )


def _folder_name(run: str) -> str:
    return re.sub(r"[^\w-]+", "-", run, flags=re.ASCII)


def worktrees_folder() -> Path:
    """The folder that holds all of this user's worktrees."""
    from platformdirs import user_data_path

    return user_data_path(_APPLICATION) / "worktrees"


def _home(repository: Repository) -> Path:
    digest = hashlib.sha256(os.fsencode(repository.folder)).hexdigest()[:8]
    return worktrees_folder() / f"{repository.folder.name}-{digest}"


def _ready_mark(top: Path) -> Path:
    """The file that says that the uncommitted files are copied. Copying them again would overwrite the work."""
    return top / line(user_git(top, "rev-parse", "--git-path", "loop-ready"))


def _add(repository: Repository, git: SupervisedGit, top: Path, branch: str) -> None:
    top.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if user_git(repository.top, "branch", "--list", branch):  # The folder was removed, and its commits remain.
        git.output(repository.top, "worktree", "add", "--force", str(top), branch)
        if line(user_git(top, "rev-parse", "HEAD")) != repository.head():
            _ready_mark(top).touch()
    else:
        git.output(repository.top, "worktree", "add", "-b", branch, str(top), "HEAD")


def _copy_uncommitted(
    layout: Layout, repository: Repository, git: SupervisedGit, top: Path, always: list[str], max_files: int
) -> None:
    """Copy what is uncommitted into a new worktree, and the files in `always` even if they are ignored."""
    source = repository.top
    needed = [str(layout.project / path) for path in always]
    submodules = {row.partition("\t")[2] for row in split(user_git(source, "ls-files", "-zs")) if row[:6] == "160000"}
    paths = repository.uncommitted(git, everywhere=True) | submodules
    paths |= own_output.inside(source, filter(os.path.isfile, needed))
    paths -= own_output.inside(source, [*own_output.redirected_to(), *own_output.reports(layout.site)])
    paths = {path for path in paths if not is_own(path) and (not is_cache(path) or os.path.lexists(top / path))}
    if len(paths) > max_files:
        raise UsageError(f"{source} holds over {max_files:,} uncommitted files. List some in .gitignore.")
    for path in paths:
        if (top / path).is_symlink() or (top / path).is_file():
            (top / path).unlink()
    for path in sorted(path for path in paths if not is_beyond_link(source, path)):
        original, copy = source / path, top / path
        if original.is_symlink() or original.is_file():
            shutil.rmtree(copy, ignore_errors=True)  # Where a folder has become a file.
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(original, copy, follow_symlinks=False)
        elif (original / ".git").exists():
            leave = shutil.ignore_patterns(".git", *OWN_FILES, *CACHES)
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(original, copy, symlinks=True, ignore=leave)
