"""One copy of a project: how it is filled, and what its commands need in order to stay inside it."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from loopmode.core.paths import is_cache, is_secret, parents
from loopmode.files.git import Repository, split, user_git
from loopmode.files.project_copy import outside
from loopmode.files.project_copy.copier import FolderCopier
from loopmode.files.project_copy.relocation import Relocation, relocation_to


@dataclass(frozen=True, kw_only=True)
class Isolation:
    """What keeps commands in a copy. The default is that of the project itself."""

    variables: Mapping[str, str] = field(default_factory=dict)  # Those that differ from the user's.
    writable: tuple[Path, ...] = ()
    originals: tuple[Path, ...] = ()  # To be kept from writes.
    replaced: Mapping[Path, Path] = field(default_factory=dict)  # File -> what a mount shows in its place.
    needs_mounts: tuple[Path, ...] = ()  # The replaced files that would otherwise be read.


@dataclass(frozen=True)
class ProjectCopy:
    """`original` is the top of the project's repository, if it has one."""

    original: Path
    top: Path

    @property
    def extras(self) -> Path:
        """The folder for the copy's own version of what lies outside the project."""
        return self.top.with_name(f"{self.top.name}.extras")

    @cached_property
    def relocation(self) -> Relocation:
        return relocation_to(self.top, self.original)

    def fill(self, is_stopping: Callable[[], bool], *, with_sources: bool = True, into: Path | None = None) -> None:
        """Copy the files. `into` is a folder that will be renamed to `top`."""
        is_dependency = _dependencies(self.original)
        copier = FolderCopier(self.original, into or self.top, self.relocation, is_dependency, is_stopping)
        copier.copy(with_sources=with_sources)

    def isolate(self, commands: Sequence[str], is_stopping: Callable[[], bool]) -> Isolation:
        """Copy the active virtual environment if it lies outside. `commands` are the check and its scripts.

        An environment that no variable can redirect has its editable installs replaced by a mount instead.
        """
        self.extras.mkdir(exist_ok=True)
        venvs = outside.active_venvs(os.environ, self.relocation)
        copies = {name: self._place_of(venv) for venv in venvs for name in (venv, venv.resolve())}
        relocation = self.relocation.including(copies)
        for venv in venvs:
            self._copy_venv(venv, relocation, is_stopping)
        variables = {name: it for name, it in relocation.of_variables(os.environ).items() if it != os.environ[name]}
        if outside.shares_cargo_target({name: it for name, it in os.environ.items() if name not in variables}):
            variables["CARGO_TARGET_DIR"] = str(self.extras / "cargo-target")
        fixed = outside.unredirected_sites(os.environ, self.original) + _sites_in(outside.named_environments(commands))
        needs_mounts = tuple(outside.pointers(fixed, self.relocation))
        pointers = {*needs_mounts, *outside.pointers(_sites_in(venvs), self.relocation)}
        activated = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if name in variables]
        return Isolation(
            variables=variables,
            writable=(self.extras,),
            originals=tuple(path.resolve() for path in (self.original, *activated)),
            replaced={file: self._relocated_file(file) for file in pointers},
            needs_mounts=needs_mounts,
        )

    def delete(self) -> None:
        for folder in (self.top, self.extras):
            shutil.rmtree(folder, ignore_errors=True)

    def _copy_venv(self, venv: Path, relocation: Relocation, is_stopping: Callable[[], bool]) -> None:
        target = self._place_of(venv)
        whole = target / ".loop-copied"
        if not whole.exists():
            FolderCopier(venv.resolve(), target, relocation, is_stopping=is_stopping).copy()
            whole.touch()

    def _relocated_file(self, file: Path) -> Path:
        target = self._place_of(file)
        target.write_bytes(self.relocation.of_bytes(file.read_bytes()))
        return target

    def _place_of(self, path: Path) -> Path:
        return self.extras / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:8]


def _sites_in(environments: Iterable[Path]) -> list[Path]:
    return [site for environment in environments for site in outside.sites_in(environment)]


def _dependencies(top: Path) -> Callable[[str], bool]:
    """Tells dependencies, build output and private settings from sources."""
    repository = Repository.find(top)
    ignored = set(repository.ignored()) if repository else set()
    tracked = set(split(user_git(top, "ls-files", "-z"))) if repository else set()

    @cache
    def holds_dependencies(folder: str) -> bool:
        return folder in ignored or outside.is_environment(top / folder)

    def is_dependency(path: str) -> bool:
        is_left_out = path in ignored or any(map(holds_dependencies, parents(path)))
        return path not in tracked and (is_left_out or is_cache(path) or is_secret(path))

    return is_dependency
