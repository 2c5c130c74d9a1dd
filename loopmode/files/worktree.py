"""Where a run's worktree is.

It lies outside the project, so that the project's tools do not meet it. It stays where it is when the project is moved,
and a copy of the project gets one of its own.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from loopmode.core.state import State
from loopmode.files.git import Repository, line
from loopmode.store import location
from loopmode.store.documents import write_atomically
from loopmode.store.layout import Layout


def work_folder(layout: Layout, state: State) -> Path:
    """The folder in which a run last worked: its worktree, or else the project, wherever that is now."""
    return worktree_folder(layout, state) or layout.project


def worktree_folder(layout: Layout, state: State) -> Path | None:
    """The project's place in the worktree in which a run last worked, if it did. It need not exist."""
    if not (state.start and (logged := _logged_top(state))):
        return None
    repository = Repository.find(layout.project) if layout.project.is_dir() else None
    return place_of(layout, state, repository)[0] / Path(state.start.folder).relative_to(logged)


def place_of(layout: Layout, state: State, repository: Repository | None) -> tuple[Path, Path | None]:
    """The top of a run's worktree and, in a copy of a project, that of the original's, which is not to be touched."""
    new, logged = _home(layout) / _folder_name(state), _logged_top(state)
    is_originals = logged is not None and _is_originals(layout, repository, logged)
    top = new if logged is None or is_originals else logged
    with suppress(OSError):
        connect(repository, top)
    return top, logged if logged and is_originals and (logged / ".git").exists() else None


def _folder_name(state: State) -> str:
    return re.sub(r"[^\w-]+", "-", state.goal.run if state.goal else "", flags=re.ASCII)


def _logged_top(state: State) -> Path | None:
    """The worktree in which the run last worked. It is known by the run's own name in the path."""
    name, folder = _folder_name(state), Path(state.start.folder if state.start else "")
    return next((above for above in (folder, *folder.parents) if name and above.name == name), None)


def _worktrees_folder() -> Path:
    """The same on macOS, whose usual folder has a space in its name: that breaks the first line of a venv's scripts."""
    configured = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (configured if configured.is_absolute() else Path.home() / ".local/share").resolve() / "loopmode/worktrees"


def _home(layout: Layout) -> Path:
    """The folder for one project's worktrees. Data that stays with a project has the same name in a copy of it."""
    is_unique = not location.stays_with_project(layout.data)
    return _worktrees_folder() / (layout.data.name if is_unique else location.name_for(layout.project))


def git_folder_of(top: Path) -> Path | None:
    """The folder of a repository that a worktree's `.git` file names."""
    with suppress(OSError):
        return (top / line((top / ".git").read_bytes()).removeprefix("gitdir: ")).resolve()
    return None


def _is_originals(layout: Layout, repository: Repository | None, top: Path) -> bool:
    """Whether a logged worktree belongs to another project, of which this one is a copy."""
    if top.parent == _home(layout).resolve():
        return False
    owner, theirs = location.owner_of(layout.data), git_folder_of(top)
    is_in_use = theirs and theirs.exists() and not (repository and theirs.parent.parent == repository.common_dir)
    return bool(is_in_use or (owner and owner.is_copy))


def connect(repository: Repository | None, top: Path) -> None:
    """Have a worktree and its repository name each other, after either was moved or copied.

    `git worktree repair` would do it for all of a repository's worktrees, and so take the original's for a copy.
    """
    named = git_folder_of(top)
    ours = repository.common_dir / "worktrees" / named.name if repository and named else None
    if ours and ours != named and ours.is_dir():
        write_atomically(ours / "gitdir", os.fsencode(top / ".git") + b"\n")
        write_atomically(top / ".git", b"gitdir: " + os.fsencode(ours) + b"\n")
