"""`--worktree`: a branch and a folder of the run's own.

The folder lies outside the project, so that the project's tools do not meet it. It stays where it is when the project
is moved, and a copy of the project gets a copy of it.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.paths import CACHES, OWN_FILES, is_cache, is_own
from loopmode.core.settings import Settings
from loopmode.core.state import State
from loopmode.files import own_output
from loopmode.files.checkout import is_beyond_link
from loopmode.files.git import GitError, Repository, SupervisedGit, line, split, user_git
from loopmode.store import location
from loopmode.store.documents import write_atomically
from loopmode.store.layout import Layout

_APPLICATION = "loopmode"


def work_folder(layout: Layout, state: State) -> Path:
    """The folder in which a run last worked: its worktree, or else the project, wherever that is now.

    The logged path may be that of an original, of which this project is a copy. The answer is never the original's.
    """
    name, logged = _folder_name(state.goal.run if state.goal else ""), Path(state.start.folder if state.start else "")
    if not (last := _top_in(logged, name)):
        return layout.project
    repository = Repository.find(layout.project) if layout.project.is_dir() else None
    if _is_originals(layout, repository, last):
        return _home(layout) / name / logged.relative_to(last)
    with suppress(OSError):
        _connect(repository, last)
    return logged


def ensure_worktree(
    layout: Layout, settings: Settings, run: str, git: SupervisedGit, *, scripts: list[str], logged: str = ""
) -> Path:
    """The project's place in the run's worktree, which is made on first use.

    `scripts` are those of the check, and `logged` is the folder in which the run last worked.
    """
    repository = Repository.find(layout.project)
    if repository is None or repository.head() is None:
        raise UsageError("--worktree needs a git repository with a commit. Make one, or leave the flag out.")
    name = _folder_name(run)
    top, last = _home(layout) / name, _top_in(Path(logged), name)
    if last and (last / ".git").exists():
        if not _is_originals(layout, repository, last):
            top = last
        elif not top.exists():
            _copy_worktree(repository, last, top)
    _connect(repository, top)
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
    """The folder that holds all of this user's worktrees. macOS's own has a space in it, which breaks many builds."""
    from platformdirs.unix import Unix

    return Unix(_APPLICATION).user_data_path / "worktrees"


def _home(layout: Layout) -> Path:
    """The folder for one project's worktrees. Data that stays with a project has the same name in a copy of it."""
    is_unique = not location.stays_with_project(layout.data)
    return worktrees_folder() / (layout.data.name if is_unique else location.name_for(layout.project))


def _top_in(folder: Path, name: str) -> Path | None:
    """The worktree that a folder lies in. It is known by the run's own name in the path."""
    return next((above for above in (folder, *folder.parents) if name and above.name == name), None)


def _git_folder_of(top: Path) -> Path | None:
    """The folder of a repository that a worktree's `.git` file names."""
    with suppress(OSError):
        return (top / line((top / ".git").read_bytes()).removeprefix("gitdir: ")).resolve()
    return None


def _is_originals(layout: Layout, repository: Repository | None, top: Path) -> bool:
    """Whether a logged worktree belongs to another project, of which this one is a copy."""
    if top.parent == _home(layout).resolve():
        return False
    owner, theirs = location.owner_of(layout.data), _git_folder_of(top)
    is_in_use = theirs and theirs.exists() and not (repository and theirs.parent.parent == repository.common_dir)
    return bool(is_in_use or (owner and owner.is_copy))


def _connect(repository: Repository | None, top: Path) -> None:
    """Have a worktree and its repository name each other, after either was moved or copied.

    `git worktree repair` would do it for all of a repository's worktrees, and so take the original's for a copy.
    """
    named = _git_folder_of(top)
    ours = repository.common_dir / "worktrees" / named.name if repository and named else None
    if ours and ours != named and ours.is_dir():
        write_atomically(ours / "gitdir", os.fsencode(top / ".git") + b"\n")
        write_atomically(top / ".git", b"gitdir: " + os.fsencode(ours) + b"\n")


def _copy_worktree(repository: Repository, original: Path, top: Path) -> None:
    named = _git_folder_of(original)
    if not named or named.parent.parent == repository.common_dir:
        raise UsageError(
            f"this project is a copy, and shares the run's worktree {original} and its branch with the original. "
            "`loop end` archives the run here, and leaves the original's alone."
        )
    if (repository.common_dir / "worktrees" / named.name).is_dir():  # Or the copy is older than the worktree.
        unfinished = top.with_name(f".{top.name}")
        shutil.rmtree(unfinished, ignore_errors=True)
        top.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copytree(original, unfinished, symlinks=True)
        unfinished.rename(top)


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
