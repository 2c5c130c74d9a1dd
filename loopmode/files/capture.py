"""Takes snapshots, and decides what stays out of them.

An unchanged folder costs one git process, and a changed one three. A stored file that must stay out from some point on
(it grew too large, or became ignored) keeps its last stored version, so that it does not look deleted.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.paths import CACHES, OWN_FILES, SECRETS, is_cache, is_ignore_file, is_own, is_secret, parents
from loopmode.core.text import plain, some
from loopmode.files import own_output
from loopmode.files.checkout import MAX_FILE_BYTES, is_beyond_link
from loopmode.files.git import GitError, Repository, split, user_git
from loopmode.files.git_index import GitIndex
from loopmode.files.snapshots import Lost, Snapshots
from loopmode.store.documents import Document
from loopmode.store.layout import SitePaths

MAX_TOTAL_BYTES = 10_000_000_000
BATCH_FILES, BATCH_BYTES = 5000, 100_000_000  # For one git process: a step of the progress display.
REFRESH_EVERY = 50  # Snapshots.
ATTEMPTS = 4
OVERHEAD_BYTES = 12_000  # For a changed file: the rest of its block on disk, and the trees above it.

SECRET, LARGE, UNREADABLE = "may hold secrets", "over 50 MB", "unreadable"


@dataclass
class LeftOut:
    """What stays out of snapshots. It lasts for the run, so that `loop restore` and a resumed runner agree."""

    litter: list[str] = field(default_factory=list)  # Patterns for the agents' own files.
    outputs: list[str] = field(default_factory=list)
    noticed: dict[str, str] = field(default_factory=dict)  # Path -> why.


@dataclass
class _Work:
    """What one snapshot has to do."""

    sizes: dict[str, int] = field(default_factory=dict)  # Files to store.
    gone: list[str] = field(default_factory=list)
    displaced: list[str] = field(default_factory=list)  # Gone, but something that git refuses is in their place.
    withheld: dict[str, str] = field(default_factory=dict)


class Capture:
    def __init__(
        self,
        paths: SitePaths,
        folder: Path,
        repository: Repository | None,
        *,
        ignored_files: Sequence[str],
        notice: Callable[[str], None],
        progress: Callable[[int, int], None] | None,
        found_secrets: Callable[[list[str]], None] | None,
    ) -> None:
        self._paths, self._folder, self._repository = paths, folder, repository
        self._notice, self._progress, self._found_secrets = notice, progress, found_secrets
        self._snapshots = Snapshots(paths.store)
        self._document = Document(paths.left_out, LeftOut)
        self._left_out = self._document.read()
        self._left_out.litter = list(dict.fromkeys([*self._left_out.litter, *ignored_files]))
        self._left_out.outputs = sorted(
            {*self._left_out.outputs, *own_output.inside(folder, own_output.redirected_to())}
        )
        self._excluded = [*OWN_FILES, *CACHES, *self._left_out.litter]
        self._index = GitIndex(paths, folder, repository, self._excluded)
        self._tree: str | None = None  # What the index holds, if that is known.
        self._taken = 0
        self.added_bytes = 0  # Roughly what these snapshots have added to the store, before compression.
        self._flooded = False
        self._included: set[str] = set()  # In spite of the rules, being tracked or protected.
        self._awaited: set[str] = set()  # Those of them that are not in the index, so git will not list them.
        self._frozen: set[str] = set()  # Ignored since they were stored.
        self._tracked = self._tracked_exceptions("") if repository else set()
        self.include(self._tracked)

    def include(self, paths: Iterable[str]) -> None:
        """Store these paths although they are ignored."""
        new = {path for path in paths if path not in self._included and not is_own(path)}
        self._included |= new
        self._awaited |= new
        self._frozen -= new

    def snapshot(self, max_files: int) -> str:
        with self._index.locked():
            for attempt in range(1, ATTEMPTS):
                with suppress(GitError):  # Most likely, a file changed while git was reading it.
                    return self._take(max_files)
                if attempt == ATTEMPTS - 1:  # Then the index is damaged, or names objects that are gone.
                    self._index.file.unlink(missing_ok=True)
            return self._take(max_files)

    def withheld(self) -> set[str]:
        """Files of which some version was kept out of the snapshots, although no rule ignores them."""
        return self._left_out.noticed.keys() | self.outputs()

    def outdated(self) -> set[str]:
        """Files of which a snapshot may hold only an earlier version."""
        return self._left_out.noticed.keys() | self._frozen

    def outputs(self) -> set[str]:
        """The files that hold loop's own output."""
        return {*self._left_out.outputs, *own_output.inside(self._folder, own_output.reports(self._paths))}

    @property
    def litter(self) -> list[str]:
        """Patterns for the agents' own files."""
        return self._left_out.litter

    def unseen_by(self, tree: str, paths: Collection[str]) -> set[str]:
        """The paths that may have existed when a snapshot was taken, although it lacks them."""
        if not paths:
            return set()
        withheld = self.withheld()
        named = {path for path in paths if path in withheld or is_secret(path) or is_cache(path)}
        try:
            return named | self._index.ignored_in(tree, paths)
        except Lost:  # With its ignore rules gone, any of them may have.
            return set(paths)

    def _take(self, max_files: int) -> str:
        known, self._tree = self._tree, None  # A failure below leaves the index in between.
        if known and not self._snapshots.has(known):
            self._index.rebuild_last_tree()
            known = None
        is_first = not self._index.file.exists()
        if is_first or not known:
            known = None
            self._document.write(self._left_out, durable=False)
            self._awaited = set(self._included)
            self._freeze_ignored()
        changed, new = self._differences(max_files)
        work = self._plan(changed, new, max_files, refuse=is_first and not self._taken)
        self._remember(work.withheld)
        self._store(work)
        self._taken += 1
        self.added_bytes += sum(size + OVERHEAD_BYTES for size in work.sizes.values())
        if self._taken % REFRESH_EVERY == 0:
            self._index.refresh()
        touched = [*work.sizes, *work.gone, *work.displaced]
        if not is_first and any(map(is_ignore_file, touched)):
            self._freeze_ignored()
        self._awaited = (self._awaited | self._included.intersection(touched)).difference(work.sizes)
        self._tree = known if known and not touched else self._index.tree()
        return self._tree

    def _differences(self, max_files: int) -> tuple[list[str], list[str]]:
        opened: set[str] = set()
        while True:
            changed, new = self._index.differences()
            nested = {path for path in new if path.endswith("/")}
            nested |= {f"{path}/" for path in changed if os.path.lexists(f"{self._folder}/{path}/.git")}
            nested = {folder for folder in nested - opened if not (self._folder / folder).is_symlink()}
            if not nested or len(new) > max_files:
                awaited = {path for path in self._awaited if _is_file_or_link(self._folder / path)}
                return changed, [*(path for path in new if not path.endswith("/") and path not in awaited), *awaited]
            self._index.look_inside(nested)
            opened |= nested
            for folder in nested:
                self._tracked |= (tracked := self._tracked_exceptions(folder))
                self.include(tracked)

    def _plan(self, changed: list[str], new: list[str], max_files: int, *, refuse: bool) -> _Work:
        excess = f"over {max_files:,} files" if len(new) > max_files else None
        work = self._classify(changed, [] if excess else new)
        if sum(work.sizes.values()) > MAX_TOTAL_BYTES:
            excess, work = f"over {MAX_TOTAL_BYTES // 10**9} GB of files", self._classify(changed, [])
        if excess and refuse:
            self._index.file.unlink(missing_ok=True)
            raise UsageError(
                f"{self._folder} holds {excess}, too much to snapshot. Start in the project's own folder, or list "
                "what is not source in .gitignore. `--set max_files=N` raises the limit on their number."
            )
        if excess and not self._flooded:
            self._notice(f"New files are left out of snapshots: {excess} have appeared. List them in .gitignore.")
        self._flooded = bool(excess)
        return work

    def _classify(self, changed: list[str], new: list[str]) -> _Work:
        work = _Work()
        own = self.outputs() if changed or new else set()
        for path in new:
            if path in own:
                continue
            # A secret stays one when the agent's `git add -A` makes it a tracked file.
            if is_secret(path) and (path not in self._tracked or path in self._left_out.noticed):
                work.withheld[path] = SECRET
            elif path not in self._included or not is_beyond_link(self._folder, path):
                self._examine(path, work)
        for path in changed:
            if is_beyond_link(self._folder, path):
                work.displaced.append(path)
            elif not os.path.lexists(f"{self._folder}/{path}") or not (path in own or path in self._frozen):
                self._examine(path, work)
        return work

    def _examine(self, path: str, work: _Work) -> None:
        absolute = f"{self._folder}/{path}"
        try:
            status = os.lstat(absolute)
        except (FileNotFoundError, NotADirectoryError):
            work.gone.append(path)
            return
        except OSError:
            work.withheld[path] = UNREADABLE
            return
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            work.displaced.append(path)
        elif status.st_size > MAX_FILE_BYTES:
            work.withheld[path] = LARGE
        elif stat.S_ISREG(status.st_mode) and not os.access(absolute, os.R_OK):
            work.withheld[path] = UNREADABLE
        else:
            work.sizes[path] = status.st_size

    def _store(self, work: _Work) -> None:
        if work.displaced:
            self._index.remove(work.displaced)
        batch, size, total = list(work.gone), 0, len(work.sizes)
        shown = False
        for done, (path, file_size) in enumerate(work.sizes.items()):
            if len(batch) >= BATCH_FILES or size >= BATCH_BYTES:
                if self._progress and not self._taken:
                    self._progress(done, total)
                    shown = True
                self._index.update(batch)
                batch, size = [], 0
            batch.append(path)
            size += file_size
        if batch:
            self._index.update(batch)
        if self._progress and shown:
            self._progress(total, total)

    def _remember(self, withheld: dict[str, str]) -> None:
        new = {path: why for path, why in withheld.items() if path not in self._left_out.noticed}
        if not new:
            return
        self._left_out.noticed |= new
        for why in sorted(set(new.values())):
            paths = sorted(path for path in new if new[path] == why)
            if why == SECRET and self._found_secrets:
                self._found_secrets(paths)
            self._notice(plain(f"Left out of snapshots, reverts and commits ({why}): {some(paths)}"))
        self._document.write(self._left_out)

    def _freeze_ignored(self) -> None:
        ignored = self._index.ignored() - self._included if self._index.file.exists() else set()
        repositories = {folder + "/" for path in ignored for folder in parents(path)}
        repositories = {folder for folder in repositories if os.path.lexists(self._folder / folder / ".git")}
        for folder in repositories | {""} if ignored and self._repository else repositories:
            self._included |= ignored & self._tracked_exceptions(folder)
        self._frozen = ignored - self._included

    def _tracked_exceptions(self, folder: str) -> set[str]:
        """What the repository at this folder tracks, although the rules would leave it out."""
        patterns = [f"--exclude={pattern}" for pattern in (*self._excluded, *SECRETS)]
        try:
            listed = user_git(self._folder / folder, "ls-files", "-z", "-ci", "--exclude-standard", *patterns)
        except GitError:
            return set()
        return {os.path.normpath(folder + path) for path in split(listed)}


def _is_file_or_link(path: Path) -> bool:
    return os.path.isfile(path) or os.path.islink(path)  # noqa: PTH113, PTH114 (these never raise)
