"""Adds commits to the user's repository: `--commit`, and the undoing of an agent's own commits.

Each commit is built in a scratch index. What the user has staged stays staged, and a refusal leaves no trace.
"""

import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.core.paths import is_cache
from loopmode.core.text import plain, some, tail
from loopmode.files.checkout import entry_on_disk
from loopmode.files.git import LOCATING_VARIABLES, GitError, Repository, join, line, split, user_git
from loopmode.store.documents import Document
from loopmode.store.layout import Layout

Run = Callable[[Sequence[str]], tuple[int, str]]
_UNFINISHED = {
    "MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert",
    "rebase-merge": "rebase", "rebase-apply": "rebase",
}  # fmt: skip


@dataclass(frozen=True)
class Committed:
    """Neither field is set when there was nothing to commit."""

    id: str | None = None
    refused: str | None = None


@dataclass
class Ledger:
    """Whose uncommitted changes are whose."""

    users: list[str] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    under_way: list[str] = field(default_factory=list)  # In a commit that the user's index may not know of yet.
    parent: str | None = None  # Of that commit.
    restored: str | None = None  # A state of the run that `loop restore` has brought back since the last turn.


class Commits:
    def __init__(self, layout: Layout, repository: Repository, notice: Callable[[str], None]) -> None:
        self._repository, self._folder, self._notice = repository, repository.folder, notice
        self._scratch = layout.site.commit_index
        self._document = Document(layout.site.uncommitted, Ledger)
        self._ledger = self._document.read()
        self._told: set[str] = set()
        self._head: str | None = ""  # When the user's paths were last checked; "" if they are due.

    def begin(self) -> None:
        with suppress(GitError):  # A repository that git cannot read refuses the commit, and says why there.
            self.note_users([path for path in self._repository.uncommitted() if not is_cache(path)])

    def keep_up(self, *, is_committing: bool) -> None:
        """With each snapshot: finish what a crash cut short, and release paths that the user has committed."""
        ledger = self._ledger
        with suppress(GitError):
            self._update_index()
            if is_committing and ledger.users and (head := self._repository.head()) != self._head:
                ledger.users, self._head = sorted(self._repository.uncommitted().intersection(ledger.users)), head
                self._save()
        if ledger.users and not self._document.path.exists():
            self._save()

    def note_users(self, paths: Collection[str]) -> None:
        if paths:
            self._ledger.users, self._head = sorted({*self._ledger.users, *paths}), ""
            self._save()

    def note_restored(self, tree: str | None) -> None:
        self._ledger.restored = tree
        self._save()

    def note_between_turns(self, paths: set[str], differing_from: Callable[[str], set[str]]) -> None:
        """Changes are the user's, except where a file is just as a restore left it."""
        if restored := self._ledger.restored:
            users = paths & differing_from(restored)
            self.note_agents(paths - users, others=users)
            self.note_restored(None)
        else:
            self.note_users(paths)

    def note_agents(self, paths: set[str], *, others: set[str]) -> None:
        """`others` changed during the check: its output, or the user's edits."""
        self.note_users(others.difference(self._ledger.users))
        if not paths.issubset(self._ledger.agents):
            self._ledger.agents = sorted(paths.union(self._ledger.agents))
            self._save()

    def commit(self, message: str, run: Run, *, withheld: set[str]) -> Committed:
        """Commit all that the agent has left uncommitted, with the user's hooks."""
        try:
            paths = self._due(withheld)
            if not paths:
                return Committed()
            with self._committing(paths) as index:
                self._stage(paths, index)
                if not user_git(self._folder, "diff", "--cached", "--raw", GIT_INDEX_FILE=index):
                    return Committed()
                parent = self._repository.head()
                unset = [word for name in LOCATING_VARIABLES for word in ("-u", name)]
                # Housekeeping in the background would be killed with the rest of the command's processes.
                commit = ["git", "-c", "maintenance.auto=false", "-c", "gc.auto=0", "commit", "-qm", plain(message)]
                code, output = run(["env", *unset, f"GIT_INDEX_FILE={index}", *commit])
                if (head := self._repository.head()) == parent:
                    return Committed(refused=tail(plain(output).strip(), 2000) or f"git commit gave exit {code}")
                self._head = head if self._head == parent else ""
                return Committed(id=head)
        except GitError as error:
            return Committed(refused=str(error))

    def undo(self, since: str | None, paths: Collection[str], message: str) -> None:
        """If commits on top of `since` changed these paths, add one that changes them back."""
        head, folder = self._repository.head(), self._folder
        if head is None or head == since:
            return
        if since and line(user_git(folder, "merge-base", since, head, ok=(0, 1))) != since:
            self._notice("The agent moved HEAD off its history, so the revert is in the files but in no commit.")
            return
        base = since or line(user_git(folder, "hash-object", "-t", "tree", "--stdin"))
        fields = split(user_git(folder, "diff-tree", "-r", "-z", "--no-renames", "--relative", base, head))
        rows = {path: row[1:].split() for row, path in zip(fields[::2], fields[1::2], strict=True) if path in paths}
        if not rows:
            return
        # The agent's commit shows an identity that works here.
        name, email, _ = line(user_git(folder, "log", "-1", "--no-show-signature", "--format=%cn%n%ce%n")).split("\n")
        identity = ("-c", f"user.name={name}", "-c", f"user.email={email}")
        with self._committing(list(rows)) as index:
            entries = join(f"{row[0]} {row[2]}\t{self._repository.prefix}{path}" for path, row in rows.items())
            user_git(folder, "update-index", "--replace", "-z", "--index-info", input=entries, GIT_INDEX_FILE=index)
            tree = line(user_git(folder, "write-tree", GIT_INDEX_FILE=index))
            commit = line(user_git(folder, *identity, "commit-tree", "-p", head, "-m", message, tree))
            user_git(folder, *identity, "update-ref", "-m", message, "HEAD", commit, head)

    def _due(self, withheld: set[str]) -> list[str]:
        self._update_index()
        ledger, uncommitted = self._ledger, self._repository.uncommitted()
        ledger.agents = [path for path in ledger.agents if path in uncommitted]
        shared = set(ledger.agents).intersection(ledger.users)
        if untold := sorted(shared - self._told):
            self._notice(plain(f"Left out of commits, since you or the check changed them too: {some(untold)}"))
        self._told = shared
        return [path for path in ledger.agents if path not in shared and path not in withheld]

    def _stage(self, paths: list[str], index: str) -> None:
        gone = {path for path in paths if entry_on_disk(self._folder, path) is None}
        for options, chosen in ((["--force-remove"], gone), (["--add", "--replace"], set(paths) - gone)):
            if chosen:
                update = ("update-index", *options, "-z", "--stdin")
                user_git(self._folder, *update, input=join(sorted(chosen)), GIT_INDEX_FILE=index)

    @contextmanager
    def _committing(self, paths: list[str]) -> Iterator[str]:
        """Gives a scratch index that matches HEAD. Afterwards, the user's index learns of the new commit."""
        for marker, operation in _UNFINISHED.items():
            if (self._repository.git_dir / marker).exists():
                raise GitError(f"a {operation} is under way in the repository. Finish or abort it.")
        self._ledger.under_way = sorted({*self._ledger.under_way, *paths})
        self._ledger.parent = head = self._repository.head()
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
            with suppress(GitError):  # The index is locked just now. The next commit or start tries again.
                self._update_index()

    def _update_index(self) -> None:
        ledger = self._ledger
        if not ledger.under_way:
            return
        if self._repository.head() != ledger.parent:
            reset = ("--literal-pathspecs", "reset", "--pathspec-from-file=-", "--pathspec-file-nul")
            user_git(self._folder, *reset, input=join(ledger.under_way))
        ledger.under_way = []
        self._save()

    def _save(self) -> None:
        self._document.write(self._ledger, durable=False)
