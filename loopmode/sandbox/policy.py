"""Decides what a confined child may write and read. Bubblewrap and Landlock only enforce the result."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

Access = Literal["write", "read", "hide"]


@dataclass(frozen=True, kw_only=True)
class Places:
    """The paths that a policy is made from. All are resolved, and none has to exist."""

    home: Path
    home_names: tuple[str, ...] = ()  # Patterns for what the agent makes directly in HOME.
    work: tuple[Path, ...] = ()  # The repository, temporary folders, caches, the environment and the agent's state.
    guarded: tuple[Path, ...] = ()  # Inside those, what would later run outside the sandbox, such as git's hooks.
    replaced: tuple[tuple[Path, Path], ...] = ()  # Files, each with the one to show in its place.
    secret: tuple[Path, ...] = ()  # Key stores and sockets, if they are to be hidden.
    run_data: tuple[Path, ...] = ()
    scratch: tuple[Path, ...] = ()  # The parts of the run's data that are there for children to write.
    allow_write: tuple[Path, ...] = ()
    allow_read: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Rule:
    """The access to a path, and to all below it that has no rule of its own."""

    path: Path
    access: Access
    source: Path | None = None  # A folder to show in the path's place, such as a copy. It needs bubblewrap.


@dataclass(frozen=True)
class Policy:
    """Whatever no rule covers can be read, and not written."""

    places: Places
    rules: tuple[Rule, ...]  # The shallowest first. Each differs from the one above it.

    def access(self, path: Path) -> Access:
        return _access(self.rules, path)

    def is_agents_name(self, name: str) -> bool:
        """Whether this name, directly in HOME, is the agent's own."""
        return any(fnmatchcase(name, pattern) for pattern in self.places.home_names)


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    """Whether a path is one of these, or below one."""
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def policy_for(places: Places) -> Policy:
    """Turn places into rules. Of two rules for one path the later one counts, and no flag opens the run's data."""
    hidden = [path for path in places.secret if not is_within(path, places.allow_read)]
    layers: list[tuple[Access, Iterable[Path]]] = [
        ("write", places.work),
        ("hide", hidden),
        ("read", [path for path in places.allow_read if is_within(path, hidden)]),
        ("read", places.guarded),
        ("write", [path for path in places.allow_write if not is_within(path, places.run_data)]),
        ("read", places.read_only),
        ("read", places.run_data),
        ("write", places.scratch),
    ]
    wanted = {path: access for access, paths in layers for path in paths}
    rules: list[Rule] = []
    for path in sorted(wanted, key=lambda path: len(path.parts)):
        if wanted[path] != _access(rules, path):  # A needless mount costs time, and no file can be renamed across it.
            rules.append(Rule(path, wanted[path]))
    rules += [Rule(path, "read", source) for path, source in places.replaced]
    return Policy(places, tuple(rules))


def _access(rules: Iterable[Rule], path: Path) -> Access:
    covering = [rule.access for rule in rules if is_within(path, [rule.path])]
    return covering[-1] if covering else "read"
