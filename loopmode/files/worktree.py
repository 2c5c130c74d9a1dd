"""`--worktree`: a branch and a folder of the run's own.

The folder lies outside the project, so that neither the project's tools nor deleting `.loop/` can reach it.
"""

import hashlib
import os
import re
import shutil
from pathlib import Path

from loopmode.check.protection import scripts_of
from loopmode.core.errors import UsageError
from loopmode.core.paths import CACHES, OWN_FILES, is_cache, is_own
from loopmode.core.settings import Settings
from loopmode.files import own_output
from loopmode.files.checkout import is_beyond_link
from loopmode.files.git import GitError, Repository, line, split, user_git
from loopmode.store.layout import Layout

_APPLICATION = "loopmode"


def work_folder(layout: Layout, settings: Settings, run: str) -> Path:
    """The project or, with `--worktree`, its place in the run's worktree, which is made on first use."""
    if not settings.worktree:
        return layout.project
    repository = Repository.find(layout.project)
    if repository is None or repository.head() is None:
        raise UsageError("--worktree needs a git repository with a commit. Make one, or leave the flag out.")
    name = re.sub(r"[^\w-]+", "-", run, flags=re.ASCII)
    top = _home(repository) / name
    try:
        if not (top / ".git").exists():
            _add(repository, top, f"loop/{name}")
        ready = _ready_mark(top)
        if not ready.exists():
            _copy_uncommitted(layout, repository, settings, top)
            ready.touch()
    except GitError as error:
        raise UsageError(f"the worktree {top} cannot be used: {error}") from error
    (top / repository.prefix).mkdir(parents=True, exist_ok=True)
    return (top / repository.prefix).resolve()


def require_movable_check(layout: Layout, settings: Settings) -> None:
    """A script that is named by its place in the checkout would run there, where nothing protects it."""
    absolute = filter(os.path.isabs, scripts_of(settings.check, layout.project) if settings.worktree else ())
    for path in own_output.inside(layout.project.resolve(), absolute):
        raise UsageError(f"with --worktree, the check must run the worktree's {path}. Name it by its relative path.")


def is_run_worktree(folder: Path) -> bool:
    return f"/{_APPLICATION}/worktrees/" in str(folder)


def _home(repository: Repository) -> Path:
    from platformdirs import user_data_path

    digest = hashlib.sha256(os.fsencode(repository.folder)).hexdigest()[:8]
    return user_data_path(_APPLICATION) / "worktrees" / f"{repository.folder.name}-{digest}"


def _ready_mark(top: Path) -> Path:
    """It exists once the uncommitted files are copied. Copying them again would overwrite the agent's work."""
    return top / line(user_git(top, "rev-parse", "--git-path", "loop-ready"))


def _add(repository: Repository, top: Path, branch: str) -> None:
    top.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if user_git(repository.top, "branch", "--list", branch):  # The folder was removed, and its commits remain.
        user_git(repository.top, "worktree", "add", "--force", str(top), branch)
        if line(user_git(top, "rev-parse", "HEAD")) != repository.head():
            _ready_mark(top).touch()
    else:
        user_git(repository.top, "worktree", "add", "-b", branch, str(top), "HEAD")


def _copy_uncommitted(layout: Layout, repository: Repository, settings: Settings, top: Path) -> None:
    source = repository.top
    needed = [str(layout.project / path) for path in (settings.file, *scripts_of(settings.check, layout.project))]
    submodules = {row.partition("\t")[2] for row in split(user_git(source, "ls-files", "-zs")) if row[:6] == "160000"}
    paths = repository.uncommitted(everywhere=True) | submodules
    paths |= own_output.inside(source, filter(os.path.isfile, needed))  # Even if they are ignored.
    paths -= own_output.inside(source, [*own_output.redirected_to(), *own_output.reports(layout)])
    paths = {path for path in paths if not is_own(path) and (not is_cache(path) or os.path.lexists(top / path))}
    if len(paths) > settings.max_files:
        raise UsageError(f"{source} holds over {settings.max_files:,} uncommitted files. List some in .gitignore.")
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
