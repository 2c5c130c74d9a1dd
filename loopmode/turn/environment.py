"""The surroundings in which agents and checks run: their folder, their environment, and `loop` on their PATH."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from loopmode.agents.base import Adapter, Launch, Sampling
from loopmode.core.records import Role
from loopmode.core.settings import Settings
from loopmode.files.git import Repository
from loopmode.store.config import given_paths
from loopmode.store.documents import write_atomically
from loopmode.store.layout import SitePaths
from loopmode.store.templates import SKILLS
from loopmode.turn.roles import AgentChoice


@dataclass(frozen=True)
class Environment:
    paths: SitePaths
    folder: Path
    inherited: dict[str, str]
    can_nest: Callable[[], bool] = lambda: True  # Whether an agent's own sandbox can start inside ours.

    @classmethod
    def set_up(
        cls, paths: SitePaths, folder: Path, *, agent: str = "", changed: Mapping[str, str] | None = None
    ) -> "Environment":
        """Put `loop` on the PATH. `agent` is where the agent was last found, for a service with a bare PATH.

        `changed` are the variables that differ in a copy of the project.
        """
        users = {**os.environ, **(changed or {})}
        path = [str(paths.bin), users.get("PATH", os.defpath)]
        if agent and not shutil.which(Path(agent).name):
            path.insert(1, str(Path(agent).parent))  # Ahead, since the `node` that it needs is often beside it.
        inherited = {**users, "PATH": os.pathsep.join(path), "PWD": str(folder), "LOOP_DIR": str(paths.loop_dir)}
        inherited["LOOP_OUTBOX"] = str(paths.outbox)
        inherited.pop("LOOP_SANDBOX", None)  # Another run's, if this runner was started by its agent.
        environment = cls(paths, folder, inherited)
        environment.install_loop()
        return environment

    def install_loop(self) -> None:
        """Write a `loop` script into a folder of its own: the one that we started from may hold a `python` too."""
        script = self.paths.bin / "loop"
        script.parent.mkdir(exist_ok=True)
        content = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m loopmode "$@"\n'
        write_atomically(script, content.encode(), durable=False)
        script.chmod(0o700)

    def moved_to(self, folder: Path) -> "Environment":
        return replace(self, folder=folder, inherited={**self.inherited, "PWD": str(folder)})

    @cached_property
    def git_folders(self) -> tuple[Path, ...]:
        """The folders in which a commit writes. A worktree has two."""
        found = Repository.find(self.folder)
        return tuple(dict.fromkeys((found.common_dir, found.git_dir))) if found else ()

    def _writable(self, settings: Settings) -> tuple[Path, ...]:
        """The folders that an agent's own sandbox or permissions must open, besides the work folder."""
        project = self.paths.loop_dir.parent
        allowed = (path for path in given_paths(settings.allow_write, project) if path.is_dir())
        return self.paths.outbox, *self.git_folders, *allowed

    def variables(self, iteration: int) -> dict[str, str]:
        return {**self.inherited, "LOOP_ITERATION": str(iteration)}

    def adapter(
        self,
        choice: AgentChoice,
        settings: Settings,
        role: Role,
        iteration: int,
        *,
        conversation: str | None = None,
        nudge: bool = False,
        task: str = "",
    ) -> Adapter:
        abilities = choice.adapter.abilities
        scratch = self.paths.agent_scratch / ("writer" if role == "checkpoint" else choice.adapter.name)
        scratch.mkdir(parents=True, exist_ok=True)
        keep = settings.context == "keep" and role == "run" and abilities.resumes
        launch = Launch(
            words=choice.words,
            folder=self.folder,
            in_repository=bool(self.git_folders),
            scratch=scratch,
            role=role,
            model=choice.model,
            extra_args=choice.extra_args,
            keep=keep,
            conversation=conversation if keep else None,
            sampling=Sampling() if nudge and abilities.sampling else None,
            allow_overage=settings.allow_overage,
            skills=None if role == "checkpoint" else SKILLS,
            writable=() if role == "checkpoint" else self._writable(settings),
            own_sandbox=choice.adapter.has_sandbox and self.can_nest(),
            environment={
                **self.variables(iteration),
                "LOOP_PHASE": role,
                "LOOP_MODEL": choice.model or "",
                "LOOP_TASK": os.fsdecode(task.encode()),
            },
        )
        return choice.adapter(launch)
