"""The project's `.loop` link, and the line that has git ignore it."""

import os
from contextlib import suppress
from pathlib import Path

from loopmode.store.location import LINK, VISIBLE, stays_with_project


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
