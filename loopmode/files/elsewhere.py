"""Reverts what a turn changed elsewhere in the repository, when the project is only a folder of it.

Snapshots cover the project's folder alone, since the rest may be huge. Of the rest, git has all that is committed, so
only the uncommitted files are stored before a turn.
"""

import os
import posixpath
import shlex
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.core.paths import Change, is_cache, is_own, is_secret, parents
from loopmode.core.text import some
from loopmode.files import checkout, own_output
from loopmode.files.checkout import UNSTORABLE
from loopmode.files.git import GitError, Repository, SupervisedGit, split, user_git
from loopmode.files.snapshots import SYMLINK, blob_id
from loopmode.files.workspace import Workspace
from loopmode.store.documents import Document

MAX_FILES = 1000


@dataclass
class _Before:
    """The rest of the repository before a turn."""

    is_known: bool = False
    head: str | None = None
    uncommitted: dict[str, str | None] = field(default_factory=dict)  # Path from the top -> entry.


def note_elsewhere(workspace: Workspace, git: SupervisedGit, head: str | None) -> None:
    repository, before = workspace.repository, _Before()
    if not (repository and repository.prefix):
        return
    with suppress(GitError):
        paths = _outside(repository, repository.uncommitted(git, everywhere=True))
        if len(paths) <= MAX_FILES:
            before = _Before(True, head, {path: _stored(workspace, repository.top, path) for path in paths})
    Document(workspace.paths.elsewhere, _Before).write(before, durable=False)


def revert_elsewhere(workspace: Workspace, git: SupervisedGit, head: str | None) -> list[str]:
    """Undo the changes since `note_elsewhere`, and return their paths from the project's folder."""
    repository = workspace.repository
    if not (repository and repository.prefix):
        return []
    before = Document(workspace.paths.elsewhere, _Before).read()
    try:
        changed = repository.uncommitted(git, everywhere=True) | repository.committed_since(head)
        paths = _outside(repository, changed | before.uncommitted.keys())
        paths = sorted(set(paths) - own_output.inside(repository.top, own_output.redirected_to()))
        if len(paths) > MAX_FILES or not (before.is_known and before.head == head):
            if paths:
                workspace.notice(f"Not reverted, being outside {repository.prefix} and unknown: {some(paths)}")
            return []
        clean = [path for path in paths if path not in before.uncommitted]
        old = before.uncommitted | _committed(workspace, repository, git, head, clean)
    except GitError as error:
        workspace.notice(f"Nothing outside {repository.prefix} is reverted: {error}")
        return []
    changes = [Change(path, _stored(workspace, repository.top, path), old.get(path)) for path in paths]
    done = _apply(workspace, repository, [change for change in changes if change.old != change.new])
    return [posixpath.relpath(path, repository.prefix) for path in done]


def _apply(workspace: Workspace, repository: Repository, changes: list[Change]) -> list[str]:
    """No snapshot has these files, so what is about to be replaced is first copied to where the user can find it."""
    top, aside = repository.top, workspace.paths.set_aside / str(time.time_ns())
    possible = [it for it in changes if UNSTORABLE not in (it.old, it.new) and not _was_unseen(workspace, top, it)]
    for change in (change for change in possible if change.old):
        (aside / change.path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(top / change.path, aside / change.path, follow_symlinks=False)
    done = checkout.apply(top, workspace.snapshots, possible).done
    if aside.exists():
        undo = shlex.join(["cp", "-R", f"{aside}/.", str(top)])
        workspace.notice(f"Also reverted, outside {repository.prefix}: {some(done)}. To undo that: {undo}")
    if spared := sorted({change.path for change in changes}.difference(done)):
        workspace.notice(f"Not reverted, being outside {repository.prefix} and in no snapshot: {some(spared)}")
    return done


def _was_unseen(workspace: Workspace, top: Path, change: Change) -> bool:
    """Whether a file that looks new is older than the turn: it was ignored until now, or was renamed."""
    began = workspace.paths.turn_began.stat().st_mtime_ns
    return change.new is None and (top / change.path).lstat().st_mtime_ns < began


def _outside(repository: Repository, paths: Iterable[str]) -> list[str]:
    """The paths that are neither in the project's folder nor in that of another run, which minds its own."""
    above = set(parents(repository.prefix))

    def is_in_another_run(path: str) -> bool:
        return any(os.path.lexists(repository.top / it / ".loop") for it in parents(path) if it not in above)

    files = (path for path in paths if not (path.startswith(repository.prefix) or path.endswith("/")))
    return [path for path in files if not (is_own(path) or is_cache(path) or is_in_another_run(path))]


def _stored(workspace: Workspace, top: Path, path: str) -> str | None:
    """Put a file into the store, and return its entry."""
    entry = checkout.entry_on_disk(top, path)
    if entry and is_secret(path):
        return UNSTORABLE
    if entry and entry != UNSTORABLE and not workspace.snapshots.has(entry):
        file = top / path
        workspace.snapshots.store(os.fsencode(file.readlink()) if entry.startswith(SYMLINK) else file.read_bytes())
    return entry


def _committed(
    workspace: Workspace, repository: Repository, git: SupervisedGit, commit: str | None, paths: list[str]
) -> dict[str, str | None]:
    """Put a commit's versions of files into the store, as a checkout would write them, and return their entries."""
    if not (commit and paths):
        return {}
    entries: dict[str, str | None] = {}
    for row in split(user_git(repository.top, "--literal-pathspecs", "ls-tree", "-z", commit, "--", *paths)):
        description, _, path = row.partition("\t")
        mode, kind, id = description.split()
        if kind == "blob":
            how = ("blob", id) if mode == SYMLINK else ("--filters", f"--path={path}", id)
            content = git.output(repository.top, "cat-file", *how)
            workspace.snapshots.store(content)
            entries[path] = f"{mode} {blob_id(content)}"
    return entries
