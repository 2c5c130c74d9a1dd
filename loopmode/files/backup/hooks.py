"""Deals with changes to git's hooks, which run outside any sandbox at the user's next commit."""

import os
import shlex
from collections.abc import Callable, Collection

from loopmode.core.text import some
from loopmode.files.backup import refs
from loopmode.files.backup.mirror import Mirror
from loopmode.files.git import line


def changed(mirror: Mirror, differences: Collection[str]) -> list[str]:
    hooks = (path for path in differences if path.split("/")[0] == "hooks" and not path.endswith(".sample"))
    return sorted(filter(mirror.differs, hooks))


def put_back(mirror: Mirror, differences: Collection[str], notice: Callable[[str], None]) -> bool:
    """Undo the changes, and say whether there were any."""
    if not (hooks := changed(mirror, differences)):
        return False
    planted = [path for path in hooks if os.path.lexists(mirror.original / path)]
    planted = [path for path in planted if path.rpartition("/")[0] not in planted]
    aside = mirror.set_aside(mirror.original, planted)
    mirror.put_back(path for path in differences if path.split("/")[0] == "hooks")
    where = f" The turn's versions are in {aside}." if planted else ""
    notice(f"Put back git's hooks, since the turn changed {some(hooks)}.{where}")
    return True


def tell_of_path(mirror: Mirror, notice: Callable[[str], None]) -> None:
    """Tell of a new `core.hooksPath`. Installing husky and the like sets this too, so it is left as it is."""
    query = ("config", "--local", "core.hooksPath")
    old, new = (line(refs.git_in(git_dir, *query, ok=(0, 1))) for git_dir in (mirror.copy, mirror.original))
    if old != new:
        undo = f"core.hooksPath {shlex.quote(old)}" if old else "--unset core.hooksPath"
        notice(f"The turn had git take its hooks from {new or '.git/hooks'}. To undo that: git config {undo}")
