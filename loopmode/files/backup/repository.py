"""Guards the user's repository: compares it with its mirror, and undoes or records the damage.

The git folders of its submodules and worktrees lie inside its own, and each is looked at by itself. A *place* is the
path to one of them: "" or, for example, "modules/lib/".
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from loopmode.core.text import count, some
from loopmode.files.backup import damage, hooks, refs
from loopmode.files.backup.damage import Condition, Occasion, is_put_back
from loopmode.files.backup.mirror import Mirror, is_object
from loopmode.files.backup.refs import STASH, Ref
from loopmode.files.backup.scan import Status
from loopmode.files.git import GitError, line
from loopmode.store.layout import SitePaths

Differences = Mapping[str, Status | None]
_ESSENTIAL = ("HEAD", "config", "packed-refs", "refs", "objects", "commondir", "gitdir")
_REFS = ("refs/heads/", "refs/tags/", STASH, f"logs/{STASH}", "packed-refs", "reftable/")


@dataclass(frozen=True)
class Look:
    """The circumstances of one comparison."""

    occasion: Occasion
    iteration: int = 0  # That is open, or comes next.
    first_commit: str | None = None  # On which the run began. The agent may rewrite what it has put on top of that.
    guards_hooks: bool = False  # A changed hook is taken for the turn's.

    @property
    def follows_a_turn(self) -> bool:
        return self.occasion in ("turn", "crash")


@dataclass(frozen=True)
class Reviewed:
    was_destroyed: bool = False  # The main git folder was put back whole.
    is_repaired: bool = False  # Anything was.
    used_index: bool = False


class RepositoryBackup:
    def __init__(self, paths: SitePaths, git_dir: Path, notice: Callable[[str], None]) -> None:
        self.mirror = Mirror(paths, git_dir)
        self._paths, self._git_dir, self._notice = paths, git_dir, notice
        self._is_left_unreadable = False  # It was so before the turn, which is therefore not the cause.

    def fits(self, room: float) -> bool:
        """Whether the repository can be kept: where it must be copied, it has to fit `room`."""
        self.mirror.differences()
        return self.mirror.size() <= room or self.mirror.can_share()

    def review(self, look: Look) -> Reviewed:
        """Undo or record the damage, as far as the occasion allows, and bring the mirror up to date."""
        mirror, differences = self.mirror, self.mirror.differences()
        if self._is_left_unreadable:
            look = Look("idle", look.iteration)
        is_repaired = False
        for place in mirror.places() if differences and mirror.exists else ():
            names = [path.removeprefix(place) for path in differences if path.startswith(place)]
            if not (names and (mirror.copy / place).is_dir() and self._is_in_use(place)):
                continue
            is_mended = self._mend(place, "config", names, look)
            condition = self._condition(place, names)
            if is_put_back(condition, look.occasion):
                self._put_back(place)
                if not place:
                    mirror.update(mirror.differences())
                    return Reviewed(was_destroyed=True, is_repaired=True)
                is_repaired = True
            elif condition == "unreadable" and not place:
                self._leave_unreadable()
                return Reviewed()
            elif condition == "sound" or (condition == "replaced" and self._shares_history(place)):
                is_repaired |= self._review_readable(place, names, differences, look) or is_mended
                if not is_repaired:
                    continue
            else:
                self._set_backup_aside(place)
            differences = mirror.differences()
        self._is_left_unreadable = False
        mirror.update({path: status for path, status in differences.items() if not self._is_spoilt(path, look)})
        return Reviewed(is_repaired=is_repaired, used_index=any(Path(path).name == "index" for path in differences))

    def _is_in_use(self, place: str) -> bool:
        """A worktree's git folder goes when the worktree is removed, which is no accident."""
        back_link = self.mirror.copy / place / "gitdir"
        return not back_link.is_file() or (self._git_dir / place / line(back_link.read_bytes())).is_file()

    def _condition(self, place: str, names: list[str]) -> Condition:
        at_stake = (name for name in names if name in _ESSENTIAL or name.startswith("objects/"))
        if not any(self.mirror.had(place + name) and (name in _ESSENTIAL or is_object(name)) for name in at_stake):
            return "sound"
        return damage.condition_of(self._git_dir / place, self.mirror.copy / place)

    def _shares_history(self, place: str) -> bool:
        """Whether it holds a first commit of the backup's, as a new clone does."""
        roots = line(refs.git_in(self.mirror.copy / place, "rev-list", "--max-parents=0", "--all", ok=(0, 128))).split()
        return (self._git_dir / place).is_dir() and bool(refs.held(self._git_dir / place, roots))

    def _put_back(self, place: str) -> None:
        aside = self.mirror.put_back_all(place)
        self._notice(
            f"The git repository {self._git_dir / place} was destroyed, and is back with its history, branches and "
            "stash." + (f" What was in its place is in {aside}." if aside else "")
        )

    def _leave_unreadable(self) -> None:
        if not self._is_left_unreadable:
            self._notice(
                f"The git repository {self._git_dir} is gone or unreadable. No turn did that, so it is left as it is. "
                "To bring it back: loop stop; loop restore"
            )
        self._is_left_unreadable = True

    def _set_backup_aside(self, place: str) -> None:
        aside = self.mirror.set_backup_aside(place)
        self._notice(
            f"{self._git_dir / place} is not the repository that was there before, and is left as it is. "
            f"The backup of that one is in {aside}."
        )

    def _review_readable(self, place: str, names: list[str], differences: Differences, look: Look) -> bool:
        """Says whether anything was put back."""
        repaired = [self._mend(place, "index", names, look)]
        objects = [place + name for name in names if name.startswith("objects/") and is_object(name)]
        if look.occasion == "turn":
            repaired.append(self._put_back_objects({path: differences[path] for path in objects}))
        if look.guards_hooks and not place:
            repaired.append(hooks.put_back(self.mirror, differences, self._notice))
        elif look.occasion == "crash" and not place and (changed := hooks.changed(self.mirror, differences)):
            self._notice(f"Changed since the last turn began, and left as it is: git's {some(changed)}")
        try:
            if look.occasion != "turn" and any(differences[path] is None for path in objects):
                self._keep_missing_refs(place, look)
            elif look.follows_a_turn and any(name.startswith(_REFS) for name in names):
                self._keep_lost_refs(place, look)
            if look.occasion == "turn" and not place and "config" in names:
                hooks.tell_of_path(self.mirror, self._notice)
        except GitError as error:
            self._notice(f"What has become of the repository's branches could not be read: {error}")
        return any(repaired)

    def _mend(self, place: str, name: str, names: list[str], look: Look) -> bool:
        """Put back an index or a config that is gone or corrupt, in a git folder that is still there."""
        path, is_there = place + name, (self._git_dir / place / "HEAD").exists()
        if not (name in names and is_there and is_put_back("unreadable", look.occasion) and self._is_broken(path)):
            return False
        aside = self.mirror.set_aside(self._git_dir, [path]) if os.path.lexists(self._git_dir / path) else None
        self.mirror.put_back([path])
        what = f"was corrupt. That version is in {aside}" if aside else "was deleted"
        self._notice(f"Put back {self._git_dir / path}, which {what}.")
        return True

    def _is_broken(self, path: str) -> bool:
        if not self.mirror.had(path):
            return False
        return not damage.is_usable(self._git_dir / path) and damage.is_usable(self.mirror.copy / path)

    def _is_spoilt(self, path: str, look: Look) -> bool:
        """Whether a file that was left broken must be kept from overwriting its backup."""
        place, _, name = path.rpartition("/")
        is_left = name in ("index", "config") and not is_put_back("unreadable", look.occasion)
        return is_left and (self._git_dir / place / "HEAD").exists() and self._is_broken(path)

    def _put_back_objects(self, objects: Differences) -> bool:
        """Put back objects that were edited, as by a `sed -i` over all files, or deleted without being packed."""
        old = [path for path in objects if (self.mirror.copy / path).is_file()]
        is_repacked = any(path.endswith(".pack") and status for path, status in objects.items())
        damaged = [path for path in old if (self.mirror.differs(path) if objects[path] else not is_repacked)]
        if damaged:
            self.mirror.put_back(damaged)
            self._notice(f"Put back {count(len(damaged), 'file')} of git's objects, which the turn deleted or changed.")
        return bool(damaged)

    def _keep_missing_refs(self, place: str, look: Look) -> None:
        """Keep the refs whose commits only the backup still has, as after a new clone."""
        old = refs.read_refs(self.mirror.copy / place)
        held = refs.held(self._git_dir / place, [ref.id for ref in old])
        missing = [ref for ref in old if ref.id not in held]
        if lost := [replace(ref, lost_in=look.iteration, place=place, by_turn=False) for ref in missing]:
            unchanged = set(refs.read_refs(self._git_dir / place)).intersection(old)
            refs.keep_lost(self._paths, self.mirror.copy, lost, list(unchanged))
            if look.occasion != "restore":
                names = some([ref.describe() for ref in lost])
                self._notice(f"The repository no longer has the commits of {names}. To bring them back: loop restore")

    def _keep_lost_refs(self, place: str, look: Look) -> None:
        git_dir, backup = self._git_dir / place, self.mirror.copy / place
        if (backup / "commondir").exists():  # A worktree's branches are those of the main git folder.
            return
        old, new = refs.read_refs(backup), refs.read_refs(git_dir)
        ids, unchanged = {ref.name: ref.id for ref in new if ref.name != STASH}, set(new)
        survivors: list[Ref] = []
        lost: dict[Ref, str] = {}
        for ref in old:
            gone = replace(ref, lost_in=look.iteration, place=place)
            if ref in unchanged or (ref.name in ids and refs.is_ancestor(git_dir, ref.id, ids[ref.name])):
                survivors.append(ref)
            elif ref.name not in ids:
                lost[gone] = gone.describe()
            elif place or not self._is_agents_own(ref, ids[ref.name], look.first_commit):
                lost[gone] = f"commits of {gone.describe()}"
        if lost:
            refs.keep_lost(self._paths, self.mirror.copy, list(lost), survivors)
            names, undo = some(list(lost.values())), f"loop restore {max(look.iteration - 1, 0)} .git"
            self._notice(f"Deleted during iteration {look.iteration}: {names}. To undo that: {undo}")

    def _is_agents_own(self, ref: Ref, new: str, first_commit: str | None) -> bool:
        """Whether the branch that is checked out was only amended or reset above the run's first commit."""
        if line(refs.git_in(self.mirror.copy, "symbolic-ref", "-q", "HEAD", ok=(0, 1))) != ref.name:
            return False
        return first_commit is None or refs.is_ancestor(self._git_dir, first_commit, new)
