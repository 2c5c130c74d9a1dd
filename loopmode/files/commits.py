"""Adds commits to the user's repository: `--commit`, and the undoing of an agent's own commits.

Each commit is built in a scratch index. What the user has staged stays staged, and a refusal leaves no trace.
"""

import posixpath
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from loopmode.core.errors import Stopped
from loopmode.core.paths import is_cache, parents
from loopmode.core.text import plain, some
from loopmode.files.checkout import entry_on_disk
from loopmode.files.git import GitError, Repository, SupervisedGit, join, line, split, user_git
from loopmode.files.workspace import Workspace
from loopmode.store.documents import Document
from loopmode.store.layout import SitePaths

_UNFINISHED = {
    "MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert",
    "rebase-merge": "rebase", "rebase-apply": "rebase",
}  # fmt: skip
HOOK_RUNS = 3  # A hook that fixes files and then fails is run again on what it fixed.


@dataclass(frozen=True)
class Committed:
    """A commit's id, or why it was refused. Neither is set when there was nothing to commit."""

    id: str | None = None
    refused: str | None = None


@dataclass
class Authorship:
    """Whose uncommitted changes are whose."""

    users: list[str] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    under_way: list[str] = field(default_factory=list)  # In a commit that the user's index may not know of yet.
    parent: str | None = None  # Of that commit.
    restored: str | None = None  # A state of the run that `loop restore` has brought back since the last turn.


@dataclass(frozen=True)
class Beginning:
    """The repository when the run began."""

    branch: str = ""
    head: str | None = None
    ignored: tuple[str, ...] = ()  # Files, and folders that were ignored whole.


def stored_beginning(paths: SitePaths) -> Document[Beginning]:
    return Document(paths.beginning, Beginning)


def describe_branch(branch: str) -> str:
    return "a detached HEAD" if branch == "HEAD" else f"the branch {branch}"


def note_restored(paths: SitePaths, tree: str) -> None:
    """Record that `loop restore` brought back a state of the run, whose changes are therefore the agent's."""
    with Document(paths.uncommitted, Authorship).edit() as authorship:
        authorship.restored = tree


class Commits:
    """Knows whose uncommitted changes are whose, and commits the agent's."""

    def __init__(self, workspace: Workspace, repository: Repository, git: SupervisedGit) -> None:
        self._workspace, self._repository, self.git = workspace, repository, git
        self._folder, self._notice = repository.folder, workspace.notice
        self._scratch = workspace.paths.commit_index
        self._document = Document(workspace.paths.uncommitted, Authorship)
        self._authorship = self._document.read()
        self._told: set[str] = set()
        self._head: str | None = ""  # When the user's paths were last checked; "" if they are due.

    @cached_property
    def beginning(self) -> Beginning:
        """Recorded by the run's first runner, and again at the baseline: `prepare` may have come long before."""
        document = stored_beginning(self._workspace.paths)
        return document.read() if document.path.exists() else self._record_beginning(())

    def _record_beginning(self, ignored: Collection[str]) -> Beginning:
        now = Beginning(self._repository.branch(), self._repository.head())
        return self._store_beginning(now, [*ignored, *self._repository.ignored()])

    def _store_beginning(self, beginning: Beginning, more_ignored: Collection[str]) -> Beginning:
        self.beginning = replace(beginning, ignored=tuple(sorted({*beginning.ignored, *more_ignored})))
        stored_beginning(self._workspace.paths).write(self.beginning)
        return self.beginning

    def users_paths(self) -> list[str]:
        """The paths in which the user had, or may still have, uncommitted work."""
        return self._authorship.users

    def note_uncommitted(self) -> None:
        """Take whatever is uncommitted now for the user's, so that it is never committed."""
        with suppress(GitError):  # A repository that git cannot read refuses the commit, and says why there.
            self._record_beginning(self.beginning.ignored)
            self._note_users([path for path in self._repository.uncommitted(self.git) if not is_cache(path)])

    def catch_up(self, *, is_committing: bool) -> None:
        """Finish what a crash cut short, and release the paths that the user has committed since."""
        authorship = self._authorship
        with suppress(GitError, Stopped):
            _ = self.beginning
            self._update_index()
            if is_committing and authorship.users and (head := self._repository.head()) != self._head:
                authorship.users, self._head = (
                    sorted(self._repository.uncommitted(self.git).intersection(authorship.users)),
                    head,
                )
                self._save()
        if authorship.users and not self._document.path.exists():
            self._save()

    def _note_users(self, paths: Collection[str]) -> None:
        if paths:
            self._authorship.users, self._head = sorted({*self._authorship.users, *paths}), ""
            self._save()

    def note_between_turns(self, a: str, b: str) -> None:
        """Take the changes between two snapshots for the user's, except where a file is just as a restore left it."""
        changed = self._workspace.snapshots.changed_paths
        paths = changed(a, b)
        if restored := self._authorship.restored:
            users = paths & changed(restored, b)
            self._note_agents(paths - users, others=users)
            self._authorship.restored = None
            self._save()
        else:
            self._note_users(paths)

    def note_turn(self, before: str, after: str, *, checked: str, tree: str) -> None:
        """Take a turn's changes for the agent's, and those during its check for the check's or the user's."""
        by_turn = self._workspace.changes(before, after)
        touched = {change.path for change in by_turn}
        added = [change.path for change in by_turn if change.old is None]
        older = self._workspace.capture.unseen_by(before, added)
        if renamed := self._workspace.renamed_from_ignored(before, added):
            self._store_beginning(self.beginning, renamed)
        during_check = self._workspace.snapshots.changed_paths(checked, tree)
        self._note_agents(touched - older, others=during_check - touched)

    def _note_agents(self, paths: set[str], *, others: set[str]) -> None:
        self._note_users(others.difference(self._authorship.users))
        if not paths.issubset(self._authorship.agents):
            self._authorship.agents = sorted(paths.union(self._authorship.agents))
            self._save()

    def commit(self, message: str) -> Committed:
        """Commit all that the agent has left uncommitted, with the user's hooks."""
        try:
            paths = self._due(self._workspace.capture.withheld())
            if not paths:
                return Committed()
            with self._committing(paths) as index:
                for _ in range(HOOK_RUNS):
                    offered = [entry_on_disk(self._folder, path) for path in paths]
                    committed = self._commit_once(paths, index, message)
                    if not committed.refused or offered == [entry_on_disk(self._folder, path) for path in paths]:
                        break
                return committed
        except GitError as error:
            return Committed(refused=str(error))

    def _commit_once(self, paths: list[str], index: str, message: str) -> Committed:
        self._stage(paths, index)
        if not user_git(self._folder, "diff", "--cached", "--raw", GIT_INDEX_FILE=index):
            return Committed()
        parent = self._repository.head()
        # Housekeeping in the background would be killed with the rest of the command's processes.
        commit = ("-c", "maintenance.auto=false", "-c", "gc.auto=0", "commit", "-qm", plain(message))
        said = self.git.with_hooks(self._folder, *commit, GIT_INDEX_FILE=index)
        if (head := self._repository.head()) == parent:
            return Committed(refused=plain(said).strip())
        self._head = head if self._head == parent else ""
        return Committed(id=head)

    def undo(self, since: str | None, paths: Collection[str], message: str) -> None:
        """If commits on top of `since` changed these paths, add one that changes them back."""
        head, folder = self._repository.head(), self._folder
        if head is None or head == since:
            return
        if since and line(user_git(folder, "merge-base", since, head, ok=(0, 1))) != since:
            self._notice("The agent moved HEAD off its history, so the revert is in the files but in no commit.")
            return
        base = since or line(user_git(folder, "hash-object", "-t", "tree", "--stdin"))
        fields = split(user_git(folder, "diff-tree", "-r", "-z", "--no-renames", base, head))
        changed = {path: row[1:].split() for row, path in zip(fields[::2], fields[1::2], strict=True)}
        from_top = {path: posixpath.normpath(self._repository.prefix + path) for path in paths}
        rows = {path: changed[from_top[path]] for path in paths if from_top[path] in changed}
        if not rows:
            return
        # The agent's commit shows an identity that works here.
        name, email, _ = line(user_git(folder, "log", "-1", "--no-show-signature", "--format=%cn%n%ce%n")).split("\n")
        identity = ("-c", f"user.name={name}", "-c", f"user.email={email}")
        with self._committing(list(rows)) as index:
            entries = join(f"{row[0]} {row[2]}\t{from_top[path]}" for path, row in rows.items())
            user_git(folder, "update-index", "--replace", "-z", "--index-info", input=entries, GIT_INDEX_FILE=index)
            tree = line(user_git(folder, "write-tree", GIT_INDEX_FILE=index))
            commit = line(user_git(folder, *identity, "commit-tree", "-p", head, "-m", message, tree))
            user_git(folder, *identity, "update-ref", "-m", message, "HEAD", commit, head)

    def _due(self, withheld: set[str]) -> list[str]:
        self._update_index()
        authorship, uncommitted = self._authorship, self._repository.uncommitted(self.git)
        authorship.agents = [path for path in authorship.agents if path in uncommitted]
        shared = set(authorship.agents).intersection(authorship.users)
        ignored = set(self.beginning.ignored)
        private = {path for path in authorship.agents if not ignored.isdisjoint((path, *parents(path)))}
        if untold := sorted(shared - private - self._told):
            self._notice(f"Left out of commits, since you or the check changed them too: {some(untold)}")
        if untold := sorted(private - self._told):
            self._notice(f"Left out of commits, since they were ignored when the run began: {some(untold)}")
        self._told = shared | private
        return [path for path in authorship.agents if path not in self._told and path not in withheld]

    def _stage(self, paths: list[str], index: str) -> None:
        gone = {path for path in paths if entry_on_disk(self._folder, path) is None}
        for options, chosen in ((["--force-remove"], gone), (["--add", "--replace"], set(paths) - gone)):
            if chosen:
                update = ("update-index", *options, "-z", "--stdin")
                self.git.output(self._folder, *update, input=join(sorted(chosen)), GIT_INDEX_FILE=index)

    @contextmanager
    def _committing(self, paths: list[str]) -> Iterator[str]:
        """Gives a scratch index that matches HEAD. Afterwards, the user's index learns of the new commit."""
        for marker, operation in _UNFINISHED.items():
            if (self._repository.git_dir / marker).exists():
                raise GitError(f"a {operation} is under way in the repository. Finish or abort it.")
        if (branch := self._repository.branch()) != self.beginning.branch:
            raise GitError(
                f"{describe_branch(branch)} is checked out, and loop commits only on "
                f"{describe_branch(self.beginning.branch)}, where the run began. Switch back to it."
            )
        self._authorship.under_way = sorted({*self._authorship.under_way, *paths})
        self._authorship.parent = head = self._repository.head()
        self._save()
        try:
            Path(f"{self._scratch}.lock").unlink(missing_ok=True)
            self._scratch.unlink(missing_ok=True)
            with suppress(FileNotFoundError):  # The copy saves git from reading every file again.
                shutil.copy2(self._repository.git_dir / "index", self._scratch)
            source = ("--reset", head) if head else ("--empty",)
            user_git(self._folder, "read-tree", "--no-recurse-submodules", *source, GIT_INDEX_FILE=str(self._scratch))
            yield str(self._scratch)
        finally:
            self._scratch.unlink(missing_ok=True)
            with suppress(GitError, Stopped):  # The index is locked just now. The next commit or start tries again.
                self._update_index()

    def _update_index(self) -> None:
        authorship = self._authorship
        if not authorship.under_way:
            return
        if self._repository.head() != authorship.parent:
            reset = ("--literal-pathspecs", "reset", "--pathspec-from-file=-", "--pathspec-file-nul")
            self.git.output(self._folder, *reset, input=join(authorship.under_way))
        authorship.under_way = []
        self._save()

    def _save(self) -> None:
        self._document.write(self._authorship, durable=False)
