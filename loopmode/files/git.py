"""Runs git, and knows the user's repository."""

import errno
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from loopmode.core.errors import Stopped, UsageError
from loopmode.core.paths import parents
from loopmode.core.text import one_line
from loopmode.process.child import Stderr, Stdout
from loopmode.process.commands import Commands
from loopmode.process.talk import communicate

# A hook or an alias that starts `loop` passes these on, and they would point git at another repository.
LOCATING_VARIABLES = (
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
)  # fmt: skip
T = TypeVar("T")
TIMEOUT_SECONDS = 3600
STOP_GRACE_SECONDS = 1  # A stop lets a healthy git finish, so that the user's index is left in order.
STDERR_BYTES = 8000
_NO_HOOKS = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")
_DISK_FULL = re.compile(r"no space left|out of diskspace|quota exceeded|unable to write new.index", re.IGNORECASE)
_OBJECT_ID = re.compile(r"[0-9a-f]{40,64}")


class GitError(OSError):
    """git failed, for a reason other than a full disk."""


def require_git() -> None:
    if not shutil.which("git"):
        raise UsageError(
            "git is not on PATH. Install it: loop keeps its snapshots with git, even outside a repository."
        )


def run_git(
    args: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    input: bytes = b"",
    ok: Sequence[int] = (0,),
    inherit: Sequence[int] = (),
    is_stopping: Callable[[], bool] | None = None,
) -> bytes:
    """Run a git command that starts none of the user's hooks or filters, and return its output.

    One that may take long gets `is_stopping`, and raises Stopped once that is true.
    """
    with subprocess.Popen(
        ["git", *args],
        cwd=cwd,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=inherit,
        start_new_session=True,  # So that git does not get the Ctrl-C that asks the runner to stop cleanly.
    ) as git:
        talk = partial(communicate, git, input, TIMEOUT_SECONDS)
        try:
            stdout, stderr = _until_stopped(talk, is_stopping, git.kill) if is_stopping else talk()
        except subprocess.TimeoutExpired as error:
            raise GitError(f"git timed out in {cwd}") from error
        finally:
            git.kill()
    if git.returncode not in ok:
        raise _failure(cwd, stderr, git.returncode)
    return stdout


def _until_stopped(work: Callable[[], T], is_stopping: Callable[[], bool], end_work: Callable[[], None]) -> T:
    from concurrent.futures import ThreadPoolExecutor, wait

    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(work)
        while not wait([result], STOP_GRACE_SECONDS).done:
            if is_stopping():
                end_work()
                raise Stopped
        return result.result()


def _failure(cwd: Path, stderr: bytes, code: int | None) -> OSError:
    message = stderr.decode(errors="replace")
    if _DISK_FULL.search(message):
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    ending = "timed out" if code is None else one_line(message, 500) or f"exit {code}"
    return GitError(f"git failed in {cwd}: {ending}")


def private_environment(store: Path) -> dict[str, str]:
    """The environment for git on the snapshot store, with none of the user's variables, configuration or attributes."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "LC_ALL": "C",
        "GIT_DIR": str(store),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
    }


def user_git(folder: Path, *args: str, input: bytes = b"", ok: Sequence[int] = (0,), **variables: str) -> bytes:
    """Run git in the user's repository, for a command that reads no file's content and so starts no filter."""
    return run_git([*_NO_HOOKS, *args], cwd=folder, env=_user_environment(os.environ, variables), input=input, ok=ok)


def _user_environment(inherited: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """The user's own, but git does not refresh their index on the side."""
    return _without_locations(inherited) | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", **variables}


def _without_locations(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in LOCATING_VARIABLES}


@dataclass(frozen=True)
class SupervisedGit:
    """Runs the git commands that can start the user's filters or hooks. Those may hang, so they run as a check does."""

    commands: Commands
    environment: Mapping[str, str]
    timeout: Callable[[], float]

    def output(self, folder: Path, *args: str, input: bytes = b"", **variables: str) -> bytes:
        """Run one with filters but without hooks, and return its output."""
        env = _user_environment(self.environment, variables)
        code, stdout, stderr = self._run(folder, [*_NO_HOOKS, *args], env, input)
        if code != 0:
            raise _failure(folder, stderr, code)
        return stdout

    def with_hooks(self, folder: Path, *args: str, **variables: str) -> str:
        """Run one as the user would, and return the end of what it and its hooks said."""
        env = _without_locations(self.environment) | variables
        code, _, stderr = self._run(folder, args, env, b"")
        said = stderr.decode(errors="replace")
        return f"{said}\n(timed out)" if code is None else said or f"git gave exit {code}"

    def _run(
        self, folder: Path, args: Sequence[str], env: Mapping[str, str], input: bytes
    ) -> tuple[int | None, bytes, bytes]:
        stdout, stderr = bytearray(), bytearray()

        def collect(piece: Stdout | Stderr) -> None:
            (stdout if isinstance(piece, Stdout) else stderr).extend(piece.data)
            del stderr[:-STDERR_BYTES]

        code = self.commands.run(
            ["git", *args],
            cwd=folder,
            env=env,
            timeout=self.timeout(),
            on_output=collect,
            input=input,
            grace_seconds=STOP_GRACE_SECONDS,
        )
        return code, bytes(stdout), bytes(stderr)


def join(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


@dataclass(frozen=True)
class Repository:
    """The user's repository, as seen from a folder in it."""

    folder: Path
    top: Path
    git_dir: Path
    common_dir: Path  # Differs from `git_dir` in a linked worktree.

    @classmethod
    def find(cls, folder: Path) -> "Repository | None":
        try:
            found = [line(user_git(folder, "rev-parse", f"--{name}")) for name in ("show-toplevel", "git-dir")]
            found.append(line(user_git(folder, "rev-parse", "--git-common-dir")))
        except GitError:
            return None
        repository = cls(folder.resolve(), *((folder / path).resolve() for path in found))
        # A folder that is ignored whole, as under a home folder that is kept in git, is no part of the repository.
        ignored = repository.prefix and user_git(folder, "check-ignore", str(repository.folder), ok=(0, 1))
        return None if ignored else repository

    @property
    def prefix(self) -> str:
        """The path from the top of the repository to the folder: "" or "some/folder/"."""
        return "".join(f"{part}/" for part in self.folder.relative_to(self.top).parts)

    def head(self) -> str | None:
        with suppress(OSError, ValueError):  # Most of the time two small files tell, and no process is needed.
            value = (self.git_dir / "HEAD").read_text().strip()
            if value.startswith("ref: "):
                value = (self.common_dir / value.removeprefix("ref: ")).read_text().strip()
            if _OBJECT_ID.fullmatch(value):
                return value
        return line(user_git(self.folder, "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1, 128))) or None

    def branch(self) -> str:
        """The branch that is checked out, or "HEAD" if none is."""
        with suppress(OSError, ValueError):
            value = (self.git_dir / "HEAD").read_text().strip()
            if value != "ref: refs/heads/.invalid":  # Which says that the refs are not kept in files.
                return value.removeprefix("ref: refs/heads/") if value.startswith("ref: ") else "HEAD"
        return line(user_git(self.folder, "branch", "--show-current", ok=(0, 128))) or "HEAD"

    def committed_since(self, commit: str | None) -> set[str]:
        """The paths, from the top, that differ between a commit and HEAD. None stands for no commit at all."""
        if (head := self.head()) == commit:
            return set()
        sides = (side or line(user_git(self.top, "hash-object", "-t", "tree", "--stdin")) for side in (commit, head))
        return set(split(user_git(self.top, "diff-tree", "-r", "-z", "--name-only", "--no-renames", *sides)))

    def ignored(self) -> list[str]:
        """The untracked files in the folder that are ignored. A folder that is ignored whole stands for its files."""
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = split(user_git(self.folder, "ls-files", *options))
        # git also lists a folder that merely holds nothing else, and then what is in it.
        holders = {parent for path in listed for parent in parents(path.rstrip("/"))}
        return [path.rstrip("/") for path in listed if path.rstrip("/") not in holders]

    def uncommitted(self, git: SupervisedGit, *, everywhere: bool = False) -> set[str]:
        """What differs from HEAD, staged or not, and what is untracked, in the folder or from the top."""
        folder, prefix = (self.top, "") if everywhere else (self.folder, self.prefix)
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
        return {entry[3:].removeprefix(prefix) for entry in split(git.output(folder, "status", *options, "."))}


def exclude_files(folder: Path, repository: Repository | None) -> list[Path]:
    """Where the user's ignore rules are, apart from `.gitignore` files, the weakest first. They need not exist."""
    configured = line(user_git(folder, "config", "--path", "core.excludesFile", ok=(0, 1, 128)))
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
    if repository is None:
        return [folder / (configured or default)]
    return [repository.top / (configured or default), repository.common_dir / "info/exclude"]
