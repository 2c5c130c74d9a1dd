"""Tells what state a git folder is in, and decides whether loop may put its backup in that folder's place."""

import hashlib
from pathlib import Path
from typing import Literal

from loopmode.files.backup import refs
from loopmode.files.git import GitError, Repository, user_git

Condition = Literal["sound", "unreadable", "replaced"]  # A replaced one holds none of the commits to which refs led.
# When it is looked at: after a turn or a check that the runner watched, after a crash during one, after a time in
# which nothing of the run's ran, or for `loop restore`.
Occasion = Literal["turn", "crash", "idle", "restore"]


def is_put_back(condition: Condition, occasion: Occasion) -> bool:
    """Whether the backup takes the place of a git folder, or of a file in it. What the user may have done stands."""
    if condition == "replaced":
        return occasion == "turn"
    return condition == "unreadable" and occasion != "idle"


def condition_of(git_dir: Path, backup: Path) -> Condition:
    if git_dir.is_file():  # It leads to a repository elsewhere, or to none.
        return "replaced" if Repository.find(git_dir.parent) else "unreadable"
    is_readable = _is_readable(git_dir)
    try:
        known = refs.read_refs(backup)
    except GitError:  # Then the fault may be git's, and the backup is no better.
        return "sound"
    if not is_readable:
        return "unreadable"
    return "replaced" if known and not refs.held(git_dir, [ref.id for ref in known]) else "sound"


def _is_readable(git_dir: Path) -> bool:
    """A failure to start git says nothing of the folder, and is raised."""
    if not git_dir.is_dir():
        return False
    try:
        refs.read_refs(git_dir)
    except GitError:
        return False
    return True


def is_usable(file: Path) -> bool:
    """Whether a git folder's `index` or `config` exists, and is one."""
    if not (file.is_file() and (content := file.read_bytes())):
        return False
    if file.name == "index":  # It ends with its checksum, or with zeros under `index.skipHash`.
        sums = (hashlib.new(name, content[:-size]).digest() for name, size in (("sha1", 20), ("sha256", 32)))
        return content.startswith(b"DIRC") and (content.endswith(bytes(20)) or any(map(content.endswith, sums)))
    return bool(user_git(Path("/"), "config", "--file", str(file), "--list", ok=(0, 128))) and b"\0" not in content
