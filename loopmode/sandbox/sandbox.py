"""The sandbox of one work folder: it picks a mechanism, and confines each child with it."""

import os
import shutil
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.records import Mechanism
from loopmode.core.settings import Settings, flag
from loopmode.files.git import Repository
from loopmode.files.project_copy.copy import Isolation
from loopmode.process.confined import Confined
from loopmode.sandbox import bubblewrap, landlock, pushes
from loopmode.sandbox.notices import Notices
from loopmode.sandbox.place_finder import PlaceFinder
from loopmode.sandbox.policy import Policy, policy_for
from loopmode.sandbox.refusals import RefusalReader
from loopmode.sandbox.stand_in import StandIn
from loopmode.store.config import given_paths
from loopmode.store.layout import SitePaths

INSTALL = "Install the package bubblewrap."
ALLOW_NAMESPACES = "It needs user namespaces; docs/safety.md says how to allow them on Ubuntu and in a container."
FIRST_OUTPUT_BYTES = 1000
_CRASH_REPORTS = {"BREAKPAD_DUMP_LOCATION": "/tmp/chrome-crashes"}  # By default Chrome needs one in ~/.config.
TOOL_DEFAULTS = {
    "bubblewrap": {**_CRASH_REPORTS, "UV_LINK_MODE": "copy"},  # No link can cross a mount, and uv would warn each time.
    "landlock": _CRASH_REPORTS,
}


@dataclass(frozen=True)
class Choice:
    """The mechanism in force."""

    mechanism: Mechanism
    program: str = ""  # Bubblewrap's full path.
    shortfall: str = ""  # Why it is no stronger one, and how to get that.


class Sandbox:
    """The mode and the mechanism hold for as long as this lives. The paths follow the settings."""

    def __init__(
        self,
        paths: SitePaths,
        folder: Path,
        settings: Callable[[], Settings],
        notice: Callable[[str], None],
        *,
        isolation: Isolation | None = None,
        guarding: SitePaths | None = None,
    ) -> None:
        """`guarding` are the run's real paths, where `paths` are only a scratch folder's."""
        self.isolation = isolation or Isolation()
        self.folder, self.mode = folder, settings().sandbox
        self._paths, self._settings = paths, settings
        real = guarding or paths
        self._project = real.loop_dir.parent
        self._finder = PlaceFinder(paths, folder, self._project, real.shared, self.isolation)
        self._stand_in = StandIn(paths.stand_in_home)
        self._notices = Notices(notice)
        self._mutex = threading.Lock()
        self._made: tuple[Settings, Policy] | None = None

    @property
    def policy(self) -> Policy:
        settings = self._settings()
        with self._mutex:
            if self._made is None or self._made[0] is not settings or not self._paths.git_settings.exists():
                self._paths.create()  # It may have been deleted, where the mechanism cannot guard it.
                repository = Repository.find(self.folder)
                places = self._finder.places(repository, settings)
                pushes.write_settings(self._paths.git_settings, self.folder, repository)
                self._made = settings, policy_for(places)
            return self._made[1]

    @cached_property
    def choice(self) -> Choice:
        """The strongest mechanism that works with the real policy. Raises UsageError if the settings need more."""
        if self.mode == "off":
            return Choice("none")
        choice = _try_bubblewrap(lambda: self._options(self.folder))
        _require_enforced(self._settings(), choice)
        if choice.mechanism == "none" and sys.platform == "linux":
            if fault := landlock.probe(self.policy, self.folder):
                return Choice("none", shortfall=f"{choice.shortfall} Landlock does not work either ({fault}).")
            return Choice("landlock", shortfall=choice.shortfall)
        return choice

    def require_able(self, settings: Settings) -> None:
        """Refuse settings that this sandbox cannot follow."""
        if settings.sandbox != self.mode:
            raise UsageError("the sandbox's mode holds until the runner stops. Use `loop stop`, then `loop resume`.")
        _require_paths(settings, self._project)
        _require_enforced(settings, self.choice)

    def require_isolation(self) -> None:
        """Refuse a copy of the project that would import the original's code, unless a mount prevents that."""
        if self.isolation.needs_mounts and self.choice.mechanism != "bubblewrap":
            raise UsageError(
                f"{self.isolation.needs_mounts[0]} makes Python import your checkout, so the check would not measure "
                "the copy. Activate a virtual environment that has the project installed, and name no path into it "
                f"in the check. Bubblewrap would do too. {self.choice.shortfall or 'Drop `--sandbox off` for that.'}"
            )

    @cached_property
    def _can_nest(self) -> bool:
        choice = self.choice
        if choice.mechanism != "bubblewrap":
            return choice.mechanism == "none"
        outer = [choice.program, *self._options(self.folder)]
        return bubblewrap.probe([*outer, "--", choice.program, *bubblewrap.NESTED]) is None

    def can_nest(self) -> bool:
        """Whether an agent's own sandbox can start inside this one."""
        return self._can_nest

    def confine(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> Confined:
        if self.mode == "off":
            return Confined(argv, env)
        mechanism, policy = self.choice.mechanism, self.policy
        env = {**env, **pushes.variables(self._paths.git_settings, env)}
        if mechanism == "none":
            return Confined(argv, env)
        env = {**TOOL_DEFAULTS[mechanism], **env, "LOOP_SANDBOX": mechanism}
        child = _Child(argv, env, mechanism, policy, cwd, self._notices, self._stand_in)
        if mechanism == "landlock":
            child.ruleset = landlock.ruleset(policy)
        else:
            bubblewrap.require_program(argv[0], cwd, env)
            child.argv, child.has_init = [self.choice.program, *self._options(cwd), "--", *argv], True
        return child

    def _options(self, cwd: Path) -> list[str]:
        return bubblewrap.arguments(self.policy, self._stand_in, cwd)


class _Child(Confined):
    """Watches one confined child for what the operator should be told."""

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        mechanism: Mechanism,
        policy: Policy,
        cwd: Path,
        notices: Notices,
        stand_in: StandIn,
    ) -> None:
        super().__init__(argv, env)
        self._policy, self._cwd, self._notices, self._stand_in = policy, cwd, notices, stand_in
        self._reader = RefusalReader(mechanism)
        self._first_output = b""

    def saw(self, output: bytes) -> None:
        self._first_output += output[: FIRST_OUTPUT_BYTES - len(self._first_output)]
        for refusal in self._reader.feed(output):
            self._notices.refused(refusal, self._policy, self._cwd)

    def exit_code(self, code: int) -> int:
        return bubblewrap.exit_code(code, self._first_output) if self.has_init else code

    def ended(self) -> None:
        self.saw(b"")
        if self.has_init:
            self._notices.new_names(self._stand_in, self._policy)


def _try_bubblewrap(options: Callable[[], Sequence[str]]) -> Choice:
    if sys.platform != "linux":
        return Choice("none", shortfall="There is a sandbox only on Linux so far. A container gives you one.")
    program = shutil.which("bwrap")
    if program is None:
        return Choice("none", shortfall=f"`bwrap` is not on PATH. {INSTALL}")
    if fault := bubblewrap.probe([program, *options()]):
        return Choice("none", shortfall=f"Bubblewrap does not work here ({fault}). {ALLOW_NAMESPACES}")
    return Choice("bubblewrap", str(Path(program).absolute()))


def _needs_bubblewrap(settings: Settings) -> str | None:
    return "--sandbox strict" if settings.sandbox == "strict" else "--read-only" if settings.read_only else None


def _require_enforced(settings: Settings, choice: Choice) -> None:
    """Refuse a guard that was asked for by name, if this mechanism cannot give it."""
    if (wanted := _needs_bubblewrap(settings)) and choice.mechanism != "bubblewrap":
        fix = choice.shortfall or "Drop `--sandbox off`, or clear the guard with `--set read_only=`."
        raise UsageError(f"{wanted} cannot be enforced without bubblewrap. {fix}")


def _require_paths(settings: Settings, project: Path) -> None:
    for name in ("allow_write", "allow_read", "read_only"):
        for path in given_paths(getattr(settings, name), project):
            if not os.path.lexists(path):
                raise UsageError(f"{flag(name)} {path}: there is no such file or folder. Make it, or correct the path.")


def require_sandbox(settings: Settings, project: Path) -> None:
    """Check the sandbox's settings before a run is opened, so that a mistake changes nothing."""
    _require_paths(settings, project)
    if _needs_bubblewrap(settings):
        is_off = settings.sandbox == "off"
        _require_enforced(settings, Choice("none") if is_off else _try_bubblewrap(lambda: bubblewrap.BARE))
