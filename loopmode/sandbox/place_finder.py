"""Finds the places on this machine that a policy is made from."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopmode.agents import own_state
from loopmode.agents.own_state import OwnState
from loopmode.core.errors import UsageError
from loopmode.core.settings import Settings
from loopmode.files.git import Repository
from loopmode.files.project_copy.copy import Isolation
from loopmode.sandbox import usual_paths
from loopmode.sandbox.policy import Places, is_within
from loopmode.store import config, location
from loopmode.store.layout import SitePaths
from loopmode.turn.roles import AgentChoice, locate, roles_of

SCRIPT_BYTES = 20_000  # Of a wrapper, in which the name of the real agent is looked for.


@dataclass(frozen=True)
class PlaceFinder:
    paths: SitePaths
    folder: Path  # Where children work: the project, or a copy of it.
    project: Path  # Where the relative paths of the settings start.
    run_data: Path
    isolation: Isolation

    def places(self, repository: Repository | None, settings: Settings) -> Places:
        """Find the places, and make those that must exist before a rule can apply to them."""
        home, agents = _real(Path.home()), _agents(settings)
        names = {name for choice in agents for name in _known_names(choice, self.folder)}
        states = [own_state.KNOWN[name] for name in sorted(names)]
        states += [own_state.by_convention(choice.name) for choice in agents if choice.name not in names]
        own = [*_repository(self.folder, repository, home), *map(_real, self.isolation.writable)]
        settings_files = [*_agent_settings(states), *_usual(usual_paths.TOOL_SETTINGS)]
        places = Places(
            home=home,
            home_names=tuple(name for state in states for name in state.home_names),
            work=(*own, *_temporary(home), *_tool_folders(states, home)),
            guarded=(*self.isolation.originals, *_hooks(repository), *settings_files),
            replaced=tuple(self.isolation.replaced.items()),
            secret=_secret(names, self.folder) if settings.sandbox == "strict" else (),
            run_data=tuple(map(_real, (self.run_data, location.state_home(), config.user_folder()))),
            scratch=tuple(map(_real, (self.paths.outbox, self.paths.agent_scratch, self.paths.git_scratch))),
            allow_write=config.given_paths(settings.allow_write, self.project),
            allow_read=config.given_paths(settings.allow_read, self.project),
            read_only=self._also_in_the_copy(config.given_paths(settings.read_only, self.project)),
        )
        _create(places.scratch)
        _create(_usual(pattern for choice in agents if choice.is_preset for pattern in _state_of(choice).folders))
        if is_within(home, [*places.work, *places.allow_write]):
            _create([config.user_folder()])  # Or a child could make it, and put settings there.
        else:
            _create_caches()
        return places

    def _also_in_the_copy(self, paths: tuple[Path, ...]) -> tuple[Path, ...]:
        project = _real(self.project)
        return *paths, *(_real(self.folder / path.relative_to(project)) for path in paths if is_within(path, [project]))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Unlike `resolve`, it does not raise on a loop of links.


def _usual(patterns: Iterable[str]) -> list[Path]:
    return [_real(path) for path in usual_paths.expand(patterns, os.environ, Path.home())]


def _create(folders: Iterable[Path]) -> None:
    """Make folders, since only what exists can be mounted or granted."""
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def _create_caches() -> None:
    for program, patterns in usual_paths.CACHES.items():
        missing = [path for path in _usual(patterns) if not os.path.lexists(path)]
        if missing and shutil.which(program):
            _create(missing)


def _tool_folders(states: Iterable[OwnState], home: Path) -> list[Path]:
    """The active environment, download caches and the agents' state."""
    caches = [pattern for patterns in usual_paths.CACHES.values() for pattern in patterns]
    found = _usual([*usual_paths.ENVIRONMENTS, *caches, *(pattern for state in states for pattern in state.folders)])
    keys = _usual(usual_paths.KEY_STORES)
    # A variable that names HOME, or an agent command called `ssh`, must not open what it points at.
    return [path for path in found if not home.is_relative_to(path) and path not in keys]


def _temporary(home: Path) -> list[Path]:
    chosen = [path for path in _usual(["$TMPDIR"]) if not home.is_relative_to(path)]
    return [*_usual(usual_paths.TEMPORARY), *chosen]


def _repository(folder: Path, repository: Repository | None, home: Path) -> list[Path]:
    """The work folder and its repository. Of a repository that holds HOME, as one for dot files does, only `.git`."""
    if repository is None:
        return [_real(folder)]
    top = repository.folder if home.is_relative_to(repository.top) else repository.top
    return [top, repository.common_dir, repository.git_dir]


def _hooks(repository: Repository | None) -> list[Path]:
    """Git's hooks, and a worktree's `.git` file. Not git's config: `git branch -m` and husky write to that."""
    if repository is None:
        return []
    pointer = repository.top / ".git"
    return [repository.common_dir / "hooks", *([pointer] if pointer.is_file() else [])]


def _agents(settings: Settings) -> list[AgentChoice]:
    with suppress(UsageError):  # `doctor` runs the check even where no agent is installed.
        return roles_of(settings).distinct()
    return []


def _state_of(choice: AgentChoice) -> OwnState:
    return own_state.KNOWN.get(choice.name) or own_state.by_convention(choice.name)


def _known_names(choice: AgentChoice, folder: Path) -> set[str]:
    """The known agents that this one is, or that its command or its wrapper script starts."""
    texts = [choice.name, choice.adapter.name, *choice.words]
    if not choice.is_preset:
        scripts = [folder / word for word in choice.words[1:] if word.endswith(".sh")]
        with suppress(UsageError):
            scripts.append(Path(locate(choice, folder)))
        texts += map(_script_text, scripts)
    return own_state.named_in(texts)


def _script_text(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        start = file.read(SCRIPT_BYTES)
        return "" if b"\0" in start else start.decode(errors="replace")
    return ""


def _agent_settings(states: Iterable[OwnState]) -> list[Path]:
    return [_real(folder / name) for state in states for folder in _usual(state.folders[:1]) for name in state.settings]


def _secret(agents_in_use: set[str], folder: Path) -> tuple[Path, ...]:
    """Key stores, other agents' logins, and sockets."""
    others = [state for name, state in own_state.KNOWN.items() if name not in agents_in_use]
    logins = [pattern for state in others for pattern in state.folders]
    return *_usual([*usual_paths.KEY_STORES, *logins]), *_sockets(folder)


def _sockets(folder: Path) -> list[Path]:
    """The well-known sockets, and every one with a path that is open now, outside the work folder."""
    listed = []
    with suppress(OSError):
        rows = (row.split(maxsplit=7) for row in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines())
        listed = [_real(Path(name)) for name in {row[-1] for row in rows if row} if name.startswith("/")]
    spared = [_real(folder), *_usual(usual_paths.NAME_SERVICES)]
    others = [path for path in sorted(listed) if not is_within(path, spared) and _is_socket(path)]
    return [*_usual(usual_paths.SOCKETS), *others]


def _is_socket(path: Path) -> bool:
    with suppress(OSError):
        return path.is_socket()
    return False
