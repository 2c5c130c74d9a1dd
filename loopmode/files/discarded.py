"""Finds uncommitted work that a turn threw away, as with `git reset --hard`, `git stash` or `git clean`."""

from collections.abc import Collection

from loopmode.files.git import SupervisedGit, split, user_git
from loopmode.files.workspace import Workspace


def discarded_work(
    workspace: Workspace,
    git: SupervisedGit,
    before: str,
    after: str,
    *,
    head: str | None,
    users: Collection[str],
    used_git: bool,
) -> list[str]:
    """The files that the turn changed, and that are now just as the commit `head`, from before the turn, has them.

    `users` are the paths with uncommitted work of the user's. The agent's own counts only if it `used_git` and did not
    merely delete a file: clearing up after itself is no accident.
    """
    repository, own = workspace.repository, set(users)
    changes = [change for change in workspace.changes(before, after) if change.old]
    suspects = {change.path for change in changes if change.path in own or (used_git and change.new)}
    if not (repository and suspects):
        return []
    suspects -= {path.removeprefix(repository.prefix) for path in repository.committed_since(head)}
    if suspects:
        suspects -= repository.uncommitted(git)
    # git's status leaves out ignored files and nested repositories, so there it proves nothing.
    present = [change.path for change in changes if change.path in suspects and change.new]
    tracked = set(split(user_git(repository.folder, "ls-files", "-z"))) if present else set()
    return sorted(suspects - (set(present) - tracked))
