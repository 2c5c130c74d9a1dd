"""Names the branch that `loop ship` makes, and opens its pull request."""

import itertools
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from loopmode.core.errors import UsageError
from loopmode.files.git import GitError, Repository, line, user_git

NAME_WORDS = 6


def require_valid(repository: Repository, name: str) -> None:
    is_valid = user_git(repository.top, "check-ref-format", "--normalize", f"refs/heads/{name}", ok=(0, 1))
    if line(is_valid) != f"refs/heads/{name}" or name.startswith("-") or name == "HEAD":
        raise UsageError(f'--branch "{name}" is no valid name for a branch. Try one like `fix-the-parser`.')


def make_branch(repository: Repository, name: str | None, title: str, commits: Sequence[str]) -> str:
    """Point a branch at the last commit, and return its name. One that exists moves only if it was shipped earlier."""
    if name is None:
        stem = "loop/" + ("-".join(re.findall(r"[a-z0-9]+", title.lower())[:NAME_WORDS])[:60] or "work")
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        name = next(free for free in names if _tip(repository, free) in ("", *commits))
    tip = _tip(repository, name)
    if tip not in ("", *commits):
        raise UsageError(f"the branch {name} exists, and holds other work. Name another with --branch, or delete it.")
    if tip != commits[-1]:
        try:
            user_git(repository.top, "branch", "--force", "--no-track", name, commits[-1])
        except GitError as error:
            raise UsageError(f"the branch {name} cannot be made. Name another with --branch. {error}") from error
    return name


def _tip(repository: Repository, name: str) -> str:
    return line(user_git(repository.top, "rev-parse", "-q", "--verify", f"refs/heads/{name}", ok=(0, 1)))


@dataclass(frozen=True)
class Destination:
    """Where a pull request goes."""

    repository: Repository
    remote: str
    base: str | None  # None leaves it to `gh`, which takes the default branch.

    @classmethod
    def find(cls, repository: Repository, began_on: str) -> "Destination":
        if not shutil.which("gh"):
            raise UsageError("--pr needs GitHub's `gh` on PATH. Install it, or leave the flag out and push yourself.")
        remotes = line(user_git(repository.top, "remote")).split()
        keys = (f"branch.{began_on}.pushRemote", "remote.pushDefault", f"branch.{began_on}.remote")
        configured = [line(user_git(repository.top, "config", "--get", key, ok=(0, 1))) for key in keys]
        only = remotes if len(remotes) == 1 else []
        remote = next((name for name in (*configured, "origin", *only) if name in remotes), None)
        if remote is None:
            raise UsageError("--pr needs a remote to push to. Add one with `git remote add origin URL`.")
        is_there = user_git(repository.top, "for-each-ref", f"refs/remotes/{remote}/{began_on}")
        return cls(repository, remote, began_on if is_there and began_on != "HEAD" else None)

    def open_request(self, branch: str, title: str, body: str) -> None:
        """Both commands get the terminal, since either may ask for a login."""
        top, ref = self.repository.top, f"refs/heads/{branch}"
        if subprocess.run(["git", "push", self.remote, f"{ref}:{ref}"], cwd=top, stdout=sys.stderr).returncode:
            raise UsageError(f"the push to {self.remote} failed. The branch {branch} is made; run this again to retry.")
        base = ["--base", self.base] if self.base else []
        create = ["gh", "pr", "create", "--head", branch, *base, "--title", title, "--body", body]
        if subprocess.run(create, cwd=top).returncode:
            raise UsageError(f"{branch} is pushed, but `gh` opened no pull request. Its reason is above.")
