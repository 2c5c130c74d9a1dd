"""Finds changes that no snapshot shows, and that could have swayed the check. It is asked once, as a run completes."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from loopmode.check import file_kinds
from loopmode.core.paths import CACHES, OWN_FILES, is_cache, is_own
from loopmode.files import own_output
from loopmode.files.git import GitError, private_environment, run_git, split, user_git
from loopmode.files.workspace import Workspace

DEPENDENCY_FOLDERS = ("node_modules", ".venv", "venv", "vendor")
BUILD_PRODUCTS = (".o", ".a", ".so", ".d", ".pyc", ".class", ".log", ".out", ".tsbuildinfo", ".coverage", "cache")
MOST = 20


def changed_unseen(workspace: Workspace, since: float, until: float) -> list[str]:
    """Files that were written in this time, and are ignored, withheld, a dependency's, or outside the work folder.

    The time ends where the latest check began, so what the check writes each time is not among them. Nor are ignored
    folders other than dependencies, which hold what builds make.
    """
    own = own_output.redirected_to()
    found = []
    for path in _unseen(workspace):
        if not path.name.endswith(BUILD_PRODUCTS) and str(path) not in own and since < _written_at(path) < until:
            found.append(os.path.relpath(path, workspace.folder))
            if len(found) == MOST:
                break
    return found


def _unseen(workspace: Workspace) -> Iterator[Path]:
    folder, repository = workspace.folder, workspace.repository
    yield from (folder / path for path in workspace.capture.withheld() if not is_own(path))
    with suppress(GitError):
        for path in _ignored(workspace):
            if Path(path).name in DEPENDENCY_FOLDERS:
                yield from _code_in(folder / path)
            elif not (path.endswith("/") or is_own(path) or is_cache(path)):
                yield folder / path
        if repository and repository.prefix:
            listed = split(user_git(repository.top, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
            outside = (path for path in listed if not path.startswith(repository.prefix) and not is_cache(path))
            yield from (repository.top / path for path in outside if not is_own(path))


def _ignored(workspace: Workspace) -> list[str]:
    """The ignored files, and each ignored folder as one entry that ends in `/`."""
    command = ["ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"]
    command += [f"--exclude={pattern}" for pattern in (*CACHES, *OWN_FILES)]
    if workspace.repository:
        return split(user_git(workspace.folder, *command))
    places = {"GIT_WORK_TREE": str(workspace.folder), "GIT_INDEX_FILE": str(workspace.paths.index)}
    return split(run_git(command, cwd=workspace.folder, env=private_environment(workspace.paths.store) | places))


def _code_in(dependencies: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(dependencies):
        folders[:] = [name for name in folders if name == ".pnpm" or not name.startswith((".", "__pycache__"))]
        yield from (Path(parent, name) for name in files if file_kinds.is_code(name) or name.endswith(".pth"))


def _written_at(path: Path) -> float:
    """When a file was last written. For one that is gone, when its folder last changed."""
    for place in (path, *path.parents):
        with suppress(OSError):
            return place.lstat().st_mtime
    return 0
