"""The surroundings in which agents and checks run: their folder, their environment, and `loop` on their PATH."""

import os
import shlex
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from loopmode.agents.base import Adapter, Launch, Sampling
from loopmode.core.records import Role
from loopmode.core.settings import Settings
from loopmode.run.casting import Player
from loopmode.system.documents import write_atomically
from loopmode.system.git import Repository
from loopmode.system.layout import Layout
from loopmode.system.templates import SKILLS


@dataclass(frozen=True)
class Stage:
    layout: Layout
    folder: Path
    inherited: dict[str, str]

    @classmethod
    def set_up(cls, layout: Layout, folder: Path, *, agent_path: str = "") -> "Stage":
        """`agent_path` is where the agent was last found, for a restart by a service that has a bare PATH."""
        path = [str(layout.data / "bin"), os.environ.get("PATH", os.defpath), *filter(None, [agent_path])]
        inherited = {**os.environ, "PATH": os.pathsep.join(path), "PWD": str(folder), "LOOP_DIR": str(layout.root)}
        stage = cls(layout, folder, inherited)
        stage.install_loop()
        return stage

    def install_loop(self) -> None:
        """A folder with `loop` alone in it: the one that we were started from may hold a `python` too."""
        script = self.layout.data / "bin" / "loop"
        script.parent.mkdir(exist_ok=True)
        content = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m loopmode "$@"\n'
        write_atomically(script, content.encode(), durable=False)
        script.chmod(0o700)

    def moved_to(self, folder: Path) -> "Stage":
        return replace(self, folder=folder, inherited={**self.inherited, "PWD": str(folder)})

    @cached_property
    def git_folders(self) -> tuple[Path, ...]:
        """Where a commit writes. A worktree has two."""
        found = Repository.find(self.folder)
        return tuple(dict.fromkeys((found.common_dir, found.git_dir))) if found else ()

    def environment(self, iteration: int) -> dict[str, str]:
        return {**self.inherited, "LOOP_ITERATION": str(iteration)}

    def adapter(
        self,
        player: Player,
        settings: Settings,
        role: Role,
        iteration: int,
        *,
        conversation: str | None = None,
        nudge: bool = False,
    ) -> Adapter:
        abilities = player.adapter.abilities
        scratch = self.layout.run / "agents" / ("writer" if role == "checkpoint" else player.adapter.name)
        scratch.mkdir(parents=True, exist_ok=True)
        keep = settings.context == "keep" and role == "run" and abilities.resumes
        launch = Launch(
            words=player.words,
            folder=self.folder,
            scratch=scratch,
            role=role,
            model=player.model,
            extra_args=player.extra_args,
            keep=keep,
            conversation=conversation if keep else None,
            sampling=Sampling() if nudge and abilities.sampling else None,
            allow_overage=settings.allow_overage,
            skills=None if role == "checkpoint" else SKILLS,
            writable=() if role == "checkpoint" else (self.layout.root, *self.git_folders),
            environment={**self.environment(iteration), "LOOP_PHASE": role, "LOOP_MODEL": player.model or ""},
        )
        return player.adapter(launch)
