"""Turns the work that stands into commits on top of the one on which the run began."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from loopmode.check.protection import stored_reference
from loopmode.core.errors import UsageError
from loopmode.core.paths import Change, is_cache, is_note
from loopmode.core.settings import Settings
from loopmode.core.state import State
from loopmode.files.capture import LARGE, LeftOut
from loopmode.files.commits import Beginning
from loopmode.files.git import GitError, Repository, SupervisedGit, user_git
from loopmode.files.git_index import GitIndex
from loopmode.files.snapshots import EMPTY, Snapshots
from loopmode.files.worktree import work_folder
from loopmode.plan.file import all_ticked
from loopmode.ship import messages
from loopmode.ship.history import Edit, History, Step
from loopmode.ship.messages import Message
from loopmode.ship.selection import Rules, Why, replay
from loopmode.ship.staging import SUBMODULE, Staging
from loopmode.ship.users_commits import UsersCommits
from loopmode.store.documents import Document
from loopmode.store.layout import Layout

Files = dict[str, str | None]  # Path -> entry.


@dataclass
class Shipment:
    """The commits, and how they differ from the files that were checked. Paths are from the work folder."""

    commits: dict[str, Message] = field(default_factory=dict)  # By id, the oldest first.
    listed: list[Message] = field(default_factory=list)  # What they hold: more than one message, if squashed.
    changes: list[Change] = field(default_factory=list)
    left_out: dict[Why, list[str]] = field(default_factory=lambda: defaultdict(list))
    users: list[str] = field(default_factory=list)  # Had changes of the user's when the check ran.
    too_large: list[str] = field(default_factory=list)  # For a snapshot, so nothing is known of their changes.
    elsewhere: list[str] = field(default_factory=list)  # Changed outside the work folder. From the repository's top.
    with_secrets: list[str] = field(default_factory=list)  # Gained a line that looks like a secret.


@dataclass(frozen=True, kw_only=True)
class Shipper:
    layout: Layout
    state: State
    settings: Settings
    history: History
    repository: Repository
    beginning: Beginning
    git: SupervisedGit
    mask: Callable[[str], str]

    @property
    def _snapshots(self) -> Snapshots:
        return Snapshots(self.layout.site.store)

    def ship(self, *, squash_as: str | None) -> Shipment:
        """Write the commits. No ref leads to them yet."""
        self._require_ready()
        withheld = Document(self.layout.site.left_out, LeftOut).read().noticed
        shipment = Shipment(too_large=[path for path, why in withheld.items() if why == LARGE])
        shipment.elsewhere = self._changed_elsewhere()
        with tempfile.TemporaryDirectory(prefix="loop-ship-") as scratch:
            staging = Staging(self.repository, self.beginning.head, self._snapshots, self.git, Path(scratch))
            by_step = self._select(staging, shipment)
            self._commit(staging, by_step, shipment, squash_as)
        return shipment

    def _require_ready(self) -> None:
        if not self.history.first_tree:
            raise UsageError("there is nothing to ship, since the run has not begun. `loop run` starts it.")
        if not self.history.is_whole:
            raise UsageError("some of this run's snapshots were lost, so its work cannot be told from yours. Use git.")
        base = self.beginning.head
        if base and not user_git(self.repository.top, "rev-parse", "-q", "--verify", f"{base}^{{commit}}", ok=(0, 1)):
            raise UsageError(f"the commit on which the run began, {base[:12]}, is not in the repository. Fetch it.")
        try:
            user_git(self.repository.top, "var", "GIT_COMMITTER_IDENT")
        except GitError as error:
            raise UsageError(
                "git does not know who you are. Set user.name and user.email with `git config`."
            ) from error

    def _changed_elsewhere(self) -> list[str]:
        """What differs from the base in the rest of the repository, of which there are no snapshots."""
        folder, prefix = work_folder(self.layout, self.state), self.repository.prefix
        worked_in = Repository.find(folder) if prefix and folder.is_dir() else None
        if worked_in is None:
            return []
        changed = worked_in.uncommitted(self.git, everywhere=True) | worked_in.committed_since(self.beginning.head)
        return sorted(path for path in changed if not (path.startswith(prefix) or is_cache(path)))

    def _select(self, staging: Staging, shipment: Shipment) -> dict[Step, Files]:
        """The files that each turn contributes. What is left out is noted in the shipment."""
        rules, edits = self._rules(staging), self.history.edits()
        for path in list(edits):
            if why := rules.against(path):
                shipment.left_out[why].append(path)
                del edits[path]
        first = {change.path: change.new for change in self._snapshots.changes(EMPTY, self.history.first_tree)}
        prefix = self.repository.prefix
        paths = [path for path in {*first, *rules.committed, *edits} if not rules.against(path)]
        dirty = staging.uncommitted({prefix + path: first.get(path) for path in paths})
        by_step: dict[Step, Files] = defaultdict(dict)
        users_commits = UsersCommits(self.layout, self.repository, self.beginning.head)
        for path in edits:
            base = staging.checked_out(prefix + path) if prefix + path in dirty else first.get(path)
            versions, why = replay(edits[path], base, self._snapshots, partial(users_commits.hold, path))
            for step, entry in versions.items():
                by_step[step][prefix + path] = entry
            if why and not self._are_only_ticks(path, edits[path]):
                shipment.left_out[why].append(path)
            if (last := [base, *versions.values()][-1]) != base:
                shipment.changes.append(Change(path, base, last))
            if self._gains_a_secret(base, versions):
                shipment.with_secrets.append(path)
        # A committed file that no snapshot has may only be large, or outside a sparse checkout.
        others = {path for path in first if prefix + path in dirty} | self.history.changed_by_others()
        shipment.users = sorted(filter(self._is_users, others))
        return by_step

    def _rules(self, staging: Staging) -> Rules:
        prefix, state = self.repository.prefix, self.state
        committed = {path.removeprefix(prefix): it for path, it in staging.committed.items() if path.startswith(prefix)}
        output = {*state.check_writes, *(state.baseline.check_writes if state.baseline else ())}
        first_tree = self.history.first_tree
        untracked_output = {it for it in output if it not in committed and self._snapshots.entry(first_tree, it)}
        return Rules(
            committed=committed,
            submodules={path for path, entry in committed.items() if entry.startswith(SUBMODULE)},
            ignored=set(self.beginning.ignored),
            ignored_since=self._ignored_since(),
            notes=self.settings.notes,
            no_work={*untracked_output, *stored_reference(self.layout.site).read().stuck},
        )

    def _ignored_since(self) -> set[str]:
        """The turns' files that the latest ignore rules match, and those of the start did not."""
        index, history = GitIndex(self.layout.site, self.layout.project, self.repository, excluded=()), self.history
        ignored = index.ignored_in(history.tree, history.edits())
        return ignored - index.ignored_in(history.first_tree, ignored)

    def _are_only_ticks(self, path: str, edits: list[Edit]) -> bool:
        """Whether these edits only tick the goal file, so that nobody will miss them."""

        def ticked(entry: str | None) -> str:
            return all_ticked(path, self._snapshots.read_text(entry))

        return path == os.path.normpath(self.settings.file) and all(ticked(it.old) == ticked(it.new) for it in edits)

    def _is_users(self, path: str) -> bool:
        state = self.state
        is_output = path in state.check_writes or (state.baseline and path in state.baseline.check_writes)
        is_goal = path == os.path.normpath(self.settings.file)
        return not (is_output or is_goal or is_cache(path) or is_note(path, self.settings.notes))

    def _gains_a_secret(self, base: str | None, versions: Mapping[Step, str | None]) -> bool:
        """Whether any commit would add one: a later commit that removes it leaves it in the history."""
        read = self._snapshots.read_text
        known = set(read(base).splitlines())
        lines = dict.fromkeys(line for entry in versions.values() for line in read(entry).splitlines())
        added = "\n".join(line for line in lines if line not in known)
        return self.mask(added) != added

    def _commit(self, staging: Staging, by_step: dict[Step, Files], shipment: Shipment, title: str | None) -> None:
        trees, groups = [staging.tree()], []
        for steps in messages.group(by_step):
            staging.stage({path: entry for step in steps for path, entry in by_step[step].items()})
            if (tree := staging.tree()) != trees[-1]:
                trees.append(tree)
                groups.append(steps)
        if trees[0] == trees[-1]:
            return
        shipment.listed = [messages.message_of(steps) for steps in groups]
        planned = list(zip(trees[1:], shipment.listed, groups, strict=True))
        if title is not None:
            planned = [(trees[-1], messages.squashed(title, groups), groups[-1])]
        parent = self.beginning.head
        for tree, message, steps in planned:
            parent = staging.commit(tree, parent, self.mask(message.text), steps[-1].time)
            shipment.commits[parent] = message
