"""Copies a folder so that nothing in the copy leads back to the original.

Dependencies hold the original's path: in scripts, in editable installs and in links. The copy's get the copy's.
Sources are copied as they are but get a new date, so that no build output that has the old path in it counts as fresh.
"""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from loopmode.core.errors import Stopped, UsageError
from loopmode.core.paths import has_part, is_cache, is_own
from loopmode.files.backup.copying import Copier
from loopmode.files.project_copy.relocation import Relocation

REWRITTEN_BYTES = 20_000_000
_FIRST_BYTES = 4096
_MAY_LINK_OUT = ("target", "vendor")  # Besides the usual dependency folders.
# A folder such as /app is also a route in other people's code, so it is replaced only in files that tools write.
_WRITTEN_BY_TOOLS = ("bin", ".bin", "*.pth", "*.egg-link", "*editable*", "pyvenv.cfg", ".env*", "*.d", "CMake*")


@dataclass(frozen=True)
class FolderCopier:
    """`is_dependency` takes a path from `source`."""

    source: Path
    target: Path
    relocation: Relocation
    is_dependency: Callable[[str], bool] = lambda _: True
    is_stopping: Callable[[], bool] = lambda: False
    _copier: Copier = field(default_factory=Copier)

    def copy(self, *, with_sources: bool = True) -> None:
        """Safe to repeat after a crash. Without sources, it only adds the dependencies that are missing."""
        self.target.mkdir(parents=True, exist_ok=True)
        found = list(self._walk(""))
        if not with_sources:
            found = [(path, it) for path, it in found if self.is_dependency(path) and not self._has(path)]
        self._require_room(found)
        for path, status in found:
            if self.is_stopping():
                raise Stopped
            with suppress(FileNotFoundError, PermissionError):  # It went meanwhile, or no check could read it either.
                self._copy(path, status)

    def _has(self, path: str) -> bool:
        return os.path.lexists(self.target / path)

    def _walk(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        """Each folder comes before what is in it."""
        with suppress(FileNotFoundError, PermissionError):
            for entry in list(os.scandir(self.source / folder)):
                with suppress(FileNotFoundError):
                    path, status = folder + entry.name, entry.stat(follow_symlinks=False)
                    if not self._is_skipped(path, entry):
                        yield path, status
                        yield from self._walk(path + "/") if stat.S_ISDIR(status.st_mode) else ()

    def _is_skipped(self, path: str, entry: os.DirEntry[str]) -> bool:
        if entry.name == ".git":  # A submodule's is a file, which leads to the original's repository.
            return path == ".git" or not entry.is_dir(follow_symlinks=False)
        if entry.name == "__pycache__":  # Its tracebacks would send the agent to the original's files.
            return self.is_dependency(path)
        return is_own(entry.name) or entry.path == str(self.target)

    def _require_room(self, found: list[tuple[str, os.stat_result]]) -> None:
        sizes = {path: status.st_size for path, status in found if stat.S_ISREG(status.st_mode)}
        needed, free = sum(sizes.values()), shutil.disk_usage(self.target).free
        if needed <= free * 0.9:
            return
        largest, trial = max(sizes, key=sizes.__getitem__), self.target / "loop-trial"
        can_clone = self._copier.clone(self.source / largest, trial)
        trial.unlink(missing_ok=True)
        if not can_clone:
            raise UsageError(
                f"a copy of {self.source} needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. "
                f"Move large data, such as {largest}, out of the project and link to it."
            )

    def _copy(self, path: str, status: os.stat_result) -> None:
        original, copy = self.source / path, self.target / path
        if stat.S_ISDIR(status.st_mode):
            copy.mkdir(mode=stat.S_IMODE(status.st_mode) | 0o700, parents=True, exist_ok=True)
        elif stat.S_ISLNK(status.st_mode):
            self._copy_link(path)
        elif stat.S_ISREG(status.st_mode):
            copy.unlink(missing_ok=True)
            is_dependency = self.is_dependency(path)
            if is_dependency and (rewritten := self._rewritten(path, status)):
                copy.write_bytes(rewritten)
                shutil.copystat(original, copy)
            elif not self._copier.clone(original, copy):
                shutil.copy2(original, copy)
            if not is_dependency:
                os.utime(copy)

    def _rewritten(self, path: str, status: os.stat_result) -> bytes | None:
        """A text file's content with the copy's paths, if it holds any of the original's."""
        is_ambiguous = any(len(old.parts) <= 2 for old in self.relocation.moves)
        if status.st_size > REWRITTEN_BYTES or (is_ambiguous and not has_part(path, _WRITTEN_BY_TOOLS)):
            return None
        with (self.source / path).open("rb") as file:
            if b"\0" in (content := file.read(_FIRST_BYTES)):
                return None
            content += file.read()
        rewritten = self.relocation.of_bytes(content)
        return rewritten if rewritten != content and b"\0" not in content else None

    def _copy_link(self, path: str) -> None:
        original, copy = self.source / path, self.target / path
        text = os.readlink(original)  # noqa: PTH115 (Path tidies the target)
        leaves = os.path.normpath(Path(path).parent / text).split("/")[0] in ("", "..")
        absolute = os.path.normpath(original.parent / text)
        moved = self.relocation.of_path(absolute) if leaves else text
        is_shared = leaves and moved == absolute and original.is_dir() and self.is_dependency(path)
        if is_shared and (is_cache(original.name) or original.name in _MAY_LINK_OUT):  # Installs would reach it.
            relocation = self.relocation.including({Path(absolute): copy, original.resolve(): copy})
            inner = replace(self, source=original.resolve(), target=copy, relocation=relocation)
            replace(inner, is_dependency=lambda _: True).copy()
        else:
            copy.unlink(missing_ok=True)
            copy.symlink_to(moved)
