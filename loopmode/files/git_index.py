"""The private git index over the work folder: it tells what changed on disk, and turns that into a tree."""

import os
import posixpath
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from loopmode.core.paths import parents
from loopmode.files.git import Repository, exclude_files, join, line, private_environment, run_git, split
from loopmode.files.snapshots import FILE, SYMLINK, Snapshots, blob_id, locked
from loopmode.store.layout import SitePaths

# These outrank the project's `.gitattributes`, so that a file is stored byte for byte.
ATTRIBUTES = "* -text -filter -ident !eol !working-tree-encoding !diff\n"
CONFIG = """\
[core]
    protectNTFS = false
    protectHFS = false
    looseCompression = 1
    ignoreCase = {ignore_case}
    precomposeUnicode = true
[index]
    skipHash = true
[gc]
    auto = 0
    pruneExpire = never
"""
_PLACEHOLDER = ".loop-placeholder"


class GitIndex:
    """The index of one work folder, to which paths are relative. Every method but `ignored_in` needs `locked`."""

    _last: int | None = None  # The index of the last tree, held open: that outlasts the store's deletion.

    def __init__(self, paths: SitePaths, folder: Path, repository: Repository | None, excluded: Sequence[str]) -> None:
        self.file = paths.index
        self._store, self._folder, self._snapshots = paths.store, folder, Snapshots(paths.store)
        # With the repository's top as the work tree, git applies the ignore rules above the folder as well.
        top, self._prefix = (repository.top, repository.prefix) if repository else (folder, "")
        self._env = private_environment(self._store) | {"GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": str(self.file)}
        self._excluded = [f"--exclude={self._anchored(pattern)}" for pattern in excluded]
        self._exclude_files = exclude_files(folder, repository)
        # What these files ignore now stays ignored if the agent empties them, since no snapshot could bring them back.
        self._first_rules = b"\n".join(path.read_bytes() for path in self._exclude_files if _is_readable(path))
        self._configured = False
        self._lock: tuple[int, ...] = ()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the store for the block.

        Each git inherits the lock, so this waits for any that a killed runner left. A lock file of git's is then stale.
        """
        with locked(self._store) as descriptor:
            self._lock = (descriptor,)
            try:
                self.file.with_suffix(".lock").unlink(missing_ok=True)
                if not (self._configured and (self._store / "info/exclude").exists()):
                    self._configure()
                yield
            finally:
                self._lock = ()

    def differences(self) -> tuple[list[str], list[str]]:
        """Indexed files that changed or went, and new ones. A nested repository that is new ends in `/`."""
        rows = split(self._git("ls-files", "-z", "-t", "--modified", "--others", *self._rules()))
        return [row[2:] for row in rows if row[0] != "?"], [row[2:] for row in rows if row[0] == "?"]

    def ignored(self) -> set[str]:
        """Indexed files that the rules would leave out if they were new."""
        return set(split(self._git("ls-files", "-z", "--cached", "--ignored", *self._rules())))

    def look_inside(self, repositories: Iterable[str]) -> None:
        """Have git treat nested repositories as plain folders, by giving each an entry, which shows up as deleted."""
        paths = (posixpath.normpath(self._prefix + folder + _PLACEHOLDER) for folder in repositories)
        rows = join(f"{FILE} {blob_id(b'')}\t{path}" for path in paths)
        self._git("update-index", "--add", "--replace", "-z", "--index-info", input=rows)

    def update(self, paths: Collection[str]) -> None:
        self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=join(paths))

    def remove(self, paths: Collection[str]) -> None:
        self._git("update-index", "--force-remove", "-z", "--stdin", input=join(paths))

    def refresh(self) -> None:
        """Update the files' times, or one that was touched but not changed is read again for every snapshot."""
        self._git("update-index", "-q", "--refresh")

    def tree(self) -> str:
        tree = line(self._git("write-tree"))
        self._hold(os.open(self.file, os.O_RDONLY) if self.file.exists() else None)
        return self._snapshots.folder(tree, self._prefix)

    def rebuild_last_tree(self) -> None:
        """Write the last tree into a new store. Its files' contents are gone, but it tells what has changed since."""
        if self._last is not None:
            self.file.write_bytes(os.pread(self._last, os.fstat(self._last).st_size, 0))
            try:
                self._git("write-tree", "--missing-ok")
            finally:
                self.file.unlink()

    def ignored_in(self, tree: str, paths: Collection[str]) -> set[str]:
        """The paths that the `.gitignore` files of a snapshot ignore."""
        places = {".gitignore"} | {f"{folder}/.gitignore" for path in paths for folder in parents(path)}
        entries = {place: self._snapshots.entry(tree, place) for place in places}
        rules = {place: entry for place, entry in entries.items() if entry and not entry.startswith(SYMLINK)}
        if not rules:
            return set()
        with tempfile.TemporaryDirectory() as scratch:
            for place, entry in rules.items():
                Path(scratch, place).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, place).write_bytes(self._snapshots.read(entry))
            found = run_git(
                ["check-ignore", "--no-index", "-z", "--stdin"],
                cwd=Path(scratch),
                env=self._env | {"GIT_WORK_TREE": scratch},
                input=join(f"./{path}" for path in paths),  # Or a leading colon would be read as pathspec magic.
                ok=(0, 1),
            )
        return {path.removeprefix("./") for path in split(found)}

    def __del__(self) -> None:
        self._hold(None)

    def _hold(self, descriptor: int | None) -> None:
        if self._last is not None:
            os.close(self._last)
        self._last = descriptor

    def _configure(self) -> None:
        (self._store / "info").mkdir(exist_ok=True)
        (self._store / "config").write_text(CONFIG.format(ignore_case=(self._store / "head").exists()))
        (self._store / "info/attributes").write_text(ATTRIBUTES)
        self._configured = False  # A full disk may cut the next write short.
        (self._store / "info/exclude").write_bytes(self._first_rules)
        self._configured = True

    def _anchored(self, pattern: str) -> str:
        prefix = "".join(f"\\{character}" for character in self._prefix).replace("\\/", "/")
        return f"/{prefix}{pattern.lstrip('/')}" if "/" in pattern.rstrip("/") else pattern

    def _rules(self) -> list[str]:
        files = [f"--exclude-from={path}" for path in self._exclude_files if _is_readable(path)]
        return ["--exclude-standard", *files, *self._excluded]

    def _git(self, *args: str, input: bytes = b"") -> bytes:
        return run_git(args, cwd=self._folder, env=self._env, input=input, inherit=self._lock)


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()
