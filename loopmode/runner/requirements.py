"""The oldest git and SQLite that a run works with."""

import os
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.versions import older_version
from loopmode.files.git import require_git, run_git

MINIMUM_GIT = "2.25"  # For `reset --pathspec-from-file`.
MINIMUM_SQLITE = "3.34"  # For the trigram index of the history.


def checked_git() -> str:
    """Return git's version. A git that is missing or too old is a usage error."""
    require_git()
    printed = run_git(["--version"], cwd=Path("/"), env=os.environ).decode(errors="replace").strip()
    if found := older_version(printed, MINIMUM_GIT):
        raise UsageError(f"git is version {found}, and loop needs {MINIMUM_GIT} or later. Install a newer git.")
    return printed.removeprefix("git version ")


def checked_sqlite() -> str:
    """Return the version of Python's SQLite. One that is too old is a usage error."""
    import sqlite3

    if found := older_version(sqlite3.sqlite_version, MINIMUM_SQLITE):
        raise UsageError(
            f"this Python has SQLite {found}, and loop needs {MINIMUM_SQLITE} or later. "
            "Install loop under a Python that brings its own, such as uv's or conda's."
        )
    return sqlite3.sqlite_version
