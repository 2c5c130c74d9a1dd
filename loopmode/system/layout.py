"""Where everything lives under `.loop/`.

The data sits in `.loop/data/`, beside the snapshot store's `.git`. That makes it a nested repository, which
`git clean -fdx` and `git stash -a` leave alone. They do remove the rest of `.loop/`, so the rest is only links.
"""

import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from loopmode.core.errors import UsageError

_LINKS = {"log.jsonl": "data/run/log.jsonl", "config.toml": "data/run/config.toml", "prompts": "data/prompts"}


@dataclass(frozen=True)
class Layout:
    project: Path
    archived: str | None = None  # Look at this archived run instead of the current one.

    @classmethod
    def find(cls) -> "Layout":
        """The run that a command is about: the one whose turn this is, or the nearest at or above this folder."""
        here = Path.cwd()
        turn = [Path(os.environ["LOOP_DIR"]).parent] if os.environ.get("LOOP_DIR") else []
        found = next((folder for folder in (*turn, here, *here.parents) if (folder / ".loop").is_dir()), None)
        layout = cls(found or here)
        if found and os.access(layout.root, os.W_OK):
            layout.create()
        return layout

    @classmethod
    def find_run(cls) -> "Layout":
        layout = cls.find()
        if not layout.log.exists():
            raise UsageError('there is no run here. Begin one with `loop start "your goal"`.')
        return layout

    @cached_property
    def root(self) -> Path:
        return self.project / ".loop"

    @cached_property
    def data(self) -> Path:
        """What outlives a run."""
        return self.root / "data"

    @cached_property
    def run(self) -> Path:
        """What belongs to one run, and is archived with it."""
        return self.archive / self.archived if self.archived else self.data / "run"

    @cached_property
    def archive(self) -> Path:
        return self.data / "archive"

    @cached_property
    def store(self) -> Path:
        """The private git directory that holds the snapshots."""
        return self.data / ".git"

    @cached_property
    def log(self) -> Path:
        return self.run / "log.jsonl"

    @cached_property
    def config(self) -> Path:
        return self.run / "config.toml"

    @cached_property
    def prompts(self) -> Path:
        return self.data / "prompts"

    def archived_runs(self) -> list["Layout"]:
        """Oldest first."""
        return [Layout(self.project, log.parent.name) for log in sorted(self.archive.glob("*/log.jsonl"))]

    def create(self) -> None:
        """Make whatever is missing. It is cheap, and safe beside a running loop."""
        if not self.run.is_dir():
            self.root.mkdir(mode=0o700, exist_ok=True)
            self.root.chmod(0o700)
            self.run.mkdir(parents=True, exist_ok=True)
        if not (self.store / "HEAD").exists():  # The least that git takes for a repository.
            for folder in (self.store / "objects", self.store / "refs", self.prompts):
                folder.mkdir(parents=True, exist_ok=True)
            (self.store / "HEAD").write_text("ref: refs/heads/main\n")
        if not (self.root / ".gitignore").exists():
            (self.root / ".gitignore").write_text("*\n")
        for name, target in _LINKS.items():
            if not (self.root / name).is_symlink():
                _link(self.root / name, target)


def _link(link: Path, target: str) -> None:
    """Whatever stands in a link's place was put there by the user or their editor, so it moves to the target."""
    if link.is_dir():
        shutil.copytree(link, link.parent / target, dirs_exist_ok=True)
        shutil.rmtree(link)
    elif link.exists() and (link.name != "log.jsonl" or not (link.parent / target).exists()):
        link.replace(link.parent / target)
    temporary = link.with_name(f".{link.name}.{os.getpid()}")
    temporary.symlink_to(target)
    temporary.replace(link)
