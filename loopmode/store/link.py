"""The project's `.loop` link, and the line that has git ignore it."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from loopmode.store.location import LINK, NO_LINK, VISIBLE, stays_with_project

_SECOND_NAME = "link"  # In the data folder. Its count of names says whether the link still exists, wherever that is.


def _target(project: Path, data: Path) -> Path:
    """Relative if the data moves with the project, so that the link holds wherever the two are mounted."""
    return Path(os.path.relpath(data / VISIBLE, project)) if stays_with_project(data) else data / VISIBLE


def is_in_place(project: Path, data: Path) -> bool:
    with suppress(OSError):
        return (project / LINK).readlink() == _target(project, data)
    return False


def make(project: Path, data: Path) -> None:
    """Point the link at a data folder, in place of any other link or file of its name."""
    _have_git_ignore(project)
    if not is_in_place(project, data):
        (project / LINK).unlink(missing_ok=True)
        with suppress(FileExistsError):  # Another command has just made it.
            (project / LINK).symlink_to(_target(project, data))
    if not stays_with_project(data):
        _give_second_name(project / LINK, data / _SECOND_NAME)


def _give_second_name(link: Path, second: Path) -> None:
    with suppress(OSError, NotImplementedError):  # Such as on another file system.
        if not (second.is_symlink() and os.path.samestat(second.lstat(), link.lstat())):
            second.unlink(missing_ok=True)
            os.link(link, second, follow_symlinks=False)


def is_deleted(data: Path) -> bool:
    """Whether the link to a data folder is known to be deleted, and not only moved or on a disk that is away."""
    second = data / _SECOND_NAME
    return second.is_symlink() and second.lstat().st_nlink == 1


def tracked_files(project: Path) -> set[Path]:
    """What git tracks in a folder of the link's name, each by its path in that."""
    import subprocess

    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", "ls-files", "-z", f"{LINK}/"]
    with suppress(FileNotFoundError):
        listed = os.fsdecode(subprocess.run(command, cwd=project, env=env, capture_output=True, check=False).stdout)
        return {Path(path).relative_to(LINK) for path in listed.split("\0")[:-1]} - {Path()}
    return set()


def do_without(data: Path) -> None:
    """Record that the project's `.loop` stays a folder, since git tracks files in it, and tell the user."""
    (data / NO_LINK).touch()
    sys.stderr.write(
        f"git tracks files in {LINK}/, so that folder is left as it is, and is no link to the run's data. "
        f"The settings and prompts that count from now on, and the log, are in {data / VISIBLE}.\n"
    )


def _have_git_ignore(project: Path) -> None:
    """Add the link to the repository's `info/exclude`. To git a link is a file, so a rule `.loop/` does not match."""
    with suppress(OSError):
        if git := _common_git_folder(project):
            exclude, rule = git / "info/exclude", LINK.encode()
            rules = exclude.read_bytes() if exclude.exists() else b""
            if rule not in rules.splitlines():
                exclude.parent.mkdir(exist_ok=True)
                with exclude.open("ab") as file:
                    file.write(rule + b"\n" if rules.endswith(b"\n") else b"\n" + rule + b"\n")


def _common_git_folder(project: Path) -> Path | None:
    """Found without starting git, since every command asks."""
    for folder in (project, *project.parents):
        git = folder / ".git"
        if git.is_file():  # A linked worktree, or a submodule.
            git = folder / os.fsdecode(git.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")
        if (git / "commondir").exists():
            return git / os.fsdecode((git / "commondir").read_bytes()).rstrip("\r\n")
        if (git / "HEAD").exists():
            return git
    return None
