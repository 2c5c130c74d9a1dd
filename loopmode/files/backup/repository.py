"""Guards the user's repository: compares it with its mirror after a turn, and undoes or records the damage."""

import filecmp
import os
import shlex
import stat
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from loopmode.core.text import count, some
from loopmode.files.backup import refs
from loopmode.files.backup.mirror import Mirror, is_object
from loopmode.files.backup.refs import STASH, Ref
from loopmode.files.backup.scan import Status
from loopmode.files.git import GitError, line
from loopmode.store.layout import SitePaths

Differences = Mapping[str, Status | None]
_ESSENTIAL = ("HEAD", "config", "packed-refs", "refs", "objects")
_REFS = ("refs/heads/", "refs/tags/", STASH, f"logs/{STASH}", "packed-refs", "reftable/")


class RepositoryBackup:
    def __init__(self, paths: SitePaths, git_dir: Path, notice: Callable[[str], None]) -> None:
        self.mirror = Mirror(paths, git_dir)
        self._paths, self._git_dir, self._notice = paths, git_dir, notice

    def begin(self, room: float) -> bool:
        """Take the repository as it is. Says whether it can be kept: where it must be copied, it has to fit `room`."""
        mirror, differences = self.mirror, self.mirror.differences()
        if self._is_destroyed(differences):
            aside = mirror.set_aside(mirror.copy, [""])
            self._notice(f"This is not the repository that the last runner saw. The backup of that one is in {aside}.")
            differences = mirror.differences()
        if mirror.size() > room and not mirror.can_share():
            return False
        mirror.update(differences)
        return True

    def take(self) -> bool:
        """Take over the operator's changes, unless the repository is destroyed. Says whether it had to be put back."""
        differences = self.mirror.differences()
        if self._is_destroyed(differences):
            self.put_back()
            return True
        self.mirror.update(differences)
        return False

    def is_destroyed(self) -> bool:
        return self._is_destroyed(self.mirror.differences())

    def is_unreadable(self) -> bool:
        try:
            refs.read_refs(self._git_dir)
        except OSError:
            return True
        return False

    def put_back(self) -> None:
        aside = self.mirror.put_back_all()
        self._notice(
            f"The git repository {self._git_dir} was destroyed, and is back with its history, branches and stash."
            + (f" What was in its place is in {aside}." if aside else "")
        )
        self.mirror.update(self.mirror.differences())

    def review(self, iteration: int, first_commit: str | None) -> Differences | None:
        """Undo or record what a turn did to the repository. Returns what it changed, or None if it was destroyed.

        `first_commit` is the one on which the run began. The agent may rewrite what it has put on top of that.
        """
        differences = self.mirror.differences()
        if self._is_destroyed(differences):
            self.put_back()
            return None
        if differences and self.mirror.exists:
            repaired = [self._put_back_objects(differences), self._put_back_hooks(differences)]
            try:
                if any(path.startswith(_REFS) for path in differences):
                    self._keep_lost_refs(iteration, first_commit)
                if "config" in differences:
                    self._tell_of_hooks_path()
            except GitError as error:
                self._notice(f"What the turn did to the repository's branches could not be read: {error}")
            differences = self.mirror.differences() if any(repaired) else differences
        self.mirror.update(differences)
        return differences

    def _is_destroyed(self, differences: Differences) -> bool:
        """Whether git cannot read the repository, or it holds none of the commits to which its refs led."""
        replaced = (path for path in differences if self.mirror.had(path))
        if not (self.mirror.exists and any(path in _ESSENTIAL or is_object(path) for path in replaced)):
            return False
        try:
            known = refs.read_refs(self.mirror.copy)
        except GitError:  # Then the mirror is no better.
            return False
        return self.is_unreadable() or (bool(known) and not refs.holds_any(self._git_dir, known))

    def _put_back_objects(self, differences: Differences) -> bool:
        """Put back objects that were edited, as by a `sed -i` over all files, or deleted without being packed."""
        old = [path for path in differences if is_object(path) and (self.mirror.copy / path).is_file()]
        is_repacked = any(path.endswith(".pack") and status for path, status in differences.items())
        damaged = [path for path in old if (self._differs(path) if differences[path] else not is_repacked)]
        if damaged:
            self.mirror.put_back(damaged)
            self._notice(f"Put back {count(len(damaged), 'file')} of git's objects, which the turn deleted or changed.")
        return bool(damaged)

    def _put_back_hooks(self, differences: Differences) -> bool:
        """Hooks run outside any sandbox, at the user's next commit."""
        hooks = [path for path in differences if path.split("/")[0] == "hooks" and not path.endswith(".sample")]
        changed = sorted(path for path in hooks if self._differs(path))
        if not changed:
            return False
        planted = [path for path in changed if os.path.lexists(self._git_dir / path)]
        planted = [path for path in planted if path.rpartition("/")[0] not in planted]
        aside = self.mirror.set_aside(self._git_dir, planted)
        self.mirror.put_back(path for path in differences if path.split("/")[0] == "hooks")
        where = f" The turn's versions are in {aside}." if planted else ""
        self._notice(f"Put back git's hooks, since the turn changed {some(changed)}.{where}")
        return True

    def _differs(self, path: str) -> bool:
        old, new = self.mirror.copy / path, self._git_dir / path
        if not (os.path.lexists(old) and os.path.lexists(new)):
            return not (old.is_dir() or (new.is_dir() and not new.is_symlink()))
        if old.is_symlink() and new.is_symlink():
            return old.readlink() != new.readlink()
        kinds = {file.lstat().st_mode & (stat.S_IXUSR | ~0o7777) for file in (old, new)}
        return len(kinds) > 1 or (old.is_file() and not (old.samefile(new) or filecmp.cmp(old, new, shallow=False)))

    def _tell_of_hooks_path(self) -> None:
        """Installing husky and the like sets this too, so it is left as it is."""
        query = ("config", "--local", "core.hooksPath")
        old, new = (line(refs.git_in(git_dir, *query, ok=(0, 1))) for git_dir in (self.mirror.copy, self._git_dir))
        if old != new:
            undo = f"core.hooksPath {shlex.quote(old)}" if old else "--unset core.hooksPath"
            self._notice(f"The turn had git take its hooks from {new or '.git/hooks'}. To undo that: git config {undo}")

    def _keep_lost_refs(self, iteration: int, first_commit: str | None) -> None:
        old, new = refs.read_refs(self.mirror.copy), refs.read_refs(self._git_dir)
        ids, unchanged = {ref.name: ref.id for ref in new if ref.name != STASH}, set(new)
        survivors: list[Ref] = []
        lost: dict[Ref, str] = {}
        for ref in old:
            if ref in unchanged or (ref.name in ids and refs.is_ancestor(self._git_dir, ref.id, ids[ref.name])):
                survivors.append(ref)
            elif ref.name not in ids:
                lost[replace(ref, lost_in=iteration)] = ref.describe()
            elif not self._is_agents_own(ref, ids[ref.name], first_commit):
                lost[replace(ref, lost_in=iteration)] = f"commits of {ref.describe()}"
        if lost:
            refs.keep_lost(self._paths, self.mirror.copy, list(lost), survivors)
            undo = f"loop restore {max(iteration - 1, 0)} .git"
            self._notice(f"Deleted during iteration {iteration}: {some(list(lost.values()))}. To undo that: {undo}")

    def _is_agents_own(self, ref: Ref, new: str, first_commit: str | None) -> bool:
        """Whether the branch that is checked out was only amended or reset above the run's first commit."""
        if line(refs.git_in(self.mirror.copy, "symbolic-ref", "-q", "HEAD", ok=(0, 1))) != ref.name:
            return False
        return first_commit is None or refs.is_ancestor(self._git_dir, first_commit, new)
