"""Builds commits in the user's repository from stored files, with an index and a work tree of its own."""

from collections.abc import Mapping
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.paths import Change
from loopmode.core.text import some
from loopmode.files import checkout
from loopmode.files.git import Repository, SupervisedGit, join, line, split, user_git
from loopmode.files.snapshots import SYMLINK, Snapshots, blob_id

SUBMODULE = "160000"
_WHOLE_INDEX = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.safecrlf=false")


class Staging:
    """Paths are from the repository's top. Files pass through the user's filters, as in `git add`."""

    def __init__(
        self, repository: Repository, base: str | None, snapshots: Snapshots, git: SupervisedGit, scratch: Path
    ) -> None:
        self._top, self._base, self._snapshots, self._filtering = repository.top, base, snapshots, git
        self._folder = scratch / "files"
        self._folder.mkdir()
        self._variables = {
            "GIT_DIR": str(repository.git_dir),
            "GIT_WORK_TREE": str(self._folder),
            "GIT_INDEX_FILE": str(scratch / "index"),
        }
        self._reset()
        self.committed = self._indexed()  # Path -> entry, in the base.

    def uncommitted(self, files: Mapping[str, str | None]) -> set[str]:
        """Which of these files git would take for changed, compared with the base."""
        unlike = {path: entry for path, entry in files.items() if entry != self.committed.get(path)}
        comparable = {
            path: it for path, it in unlike.items() if it and path in self.committed and self._snapshots.has(it)
        }
        self.stage(comparable)
        staged = self._indexed()
        self.stage(dict.fromkeys(comparable))
        self._reset()
        return {path for path in unlike if path not in comparable or staged[path] != self.committed[path]}

    def stage(self, files: Mapping[str, str | None]) -> None:
        changes = [Change(path, checkout.entry_on_disk(self._folder, path), entry) for path, entry in files.items()]
        if spared := checkout.apply(self._folder, self._snapshots, changes).spared:
            raise UsageError(f"{some(spared)} could not be written to a temporary folder. Look at TMPDIR.")
        if gone := [path for path, entry in files.items() if not entry]:
            self._git("update-index", "--force-remove", "-z", "--stdin", input=join(gone))
        if written := [path for path, entry in files.items() if entry]:
            add = (*_WHOLE_INDEX, "update-index", "--add", "--replace", "-z", "--stdin")
            self._filtering.output(self._folder, *add, input=join(written), **self._variables)

    def tree(self) -> str:
        return line(self._git("write-tree"))

    def commit(self, tree: str, parent: str | None, message: str, time: float) -> str:
        """The same work always gives the same commit, since its dates are the turn's."""
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{int(time)} +0000")
        command = ("commit-tree", *(("-p", parent) if parent else ()), tree)
        return line(user_git(self._top, *command, input=message.encode(), ok=(0,), **dates))

    def checked_out(self, path: str) -> str | None:
        """Store the base's version of a file as a checkout would write it, and return its entry."""
        if path not in self.committed:
            return None
        mode, id = self.committed[path].split()
        how = ("blob",) if mode == SYMLINK else ("--filters", f"--path={path}")
        content = self._filtering.output(self._top, "cat-file", *how, id)
        self._snapshots.store(content)
        return f"{mode} {blob_id(content)}"

    def _indexed(self) -> dict[str, str]:
        rows = (row.partition("\t") for row in split(self._git("ls-files", "-zs")))
        return {path: details.rpartition(" ")[0] for details, _, path in rows}

    def _reset(self) -> None:
        self._git("read-tree", "--no-recurse-submodules", self._base or "--empty")

    def _git(self, *args: str, input: bytes = b"") -> bytes:
        return user_git(self._folder, *_WHOLE_INDEX, *args, input=input, ok=(0,), **self._variables)
