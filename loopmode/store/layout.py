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


def _inside(folder: str, name: str) -> "cached_property[Path]":
    """A property for the path of `name`, in the folder that the attribute `folder` gives."""
    return cached_property(lambda paths: Path(getattr(paths, folder), name))


@dataclass(frozen=True)
class SitePaths:
    """The files that belong to one work folder. An attempt needs these, and nothing else of the run."""

    own: Path  # For this work folder alone.
    shared: Path  # For all the work folders of the project.
    loop_dir: Path  # What the agent's `loop` commands get as LOOP_DIR.

    store = _inside("shared", ".git")  # The private git directory that holds the snapshots.
    prompts = _inside("shared", "prompts")
    bin = _inside("shared", "bin")  # First on the agent's PATH.
    reports = _inside("shared", "outputs")  # Lists what `loop report -o` wrote, which is nobody's work.

    index = _inside("own", "index")
    left_out = _inside("own", "left-out.json")
    protected = _inside("own", "protected.json")
    uncommitted = _inside("own", "uncommitted.json")
    commit_index = _inside("own", "commit-index")
    turn_began = _inside("own", "turn-began")
    agent_scratch = _inside("own", "agents")

    def create(self) -> None:
        """Make whatever is missing."""
        if not self.own.is_dir():
            self.loop_dir.mkdir(mode=0o700, exist_ok=True)
            self.loop_dir.chmod(0o700)
            self.own.mkdir(parents=True, exist_ok=True)
        if not (self.store / "HEAD").exists():  # The least that git takes for a repository.
            for folder in (self.store / "objects", self.store / "refs", self.prompts):
                folder.mkdir(parents=True, exist_ok=True)
            (self.store / "HEAD").write_text("ref: refs/heads/main\n")


@dataclass(frozen=True)
class Layout:
    """The paths of one run."""

    project: Path
    archived: str | None = None  # Look at this archived run instead of the current one.

    root = _inside("project", ".loop")
    data = _inside("root", "data")  # What outlives a run.
    archive = _inside("data", "archive")
    feedback = _inside("data", "feedback.json")
    retired_goal_files = _inside("data", "retired.json")

    log = _inside("run", "log.jsonl")
    config = _inside("run", "config.toml")
    activity = _inside("run", "activity.json")
    attachments = _inside("run", "attachments")
    checkpoint = _inside("run", "checkpoint.json")
    fingerprints = _inside("run", "seen")
    newest_notes = _inside("run", "newest-notes.json")
    notes = _inside("run", "notes.jsonl")
    origin = _inside("run", "origin")
    queue = _inside("run", "queue.json")
    requests = _inside("run", "requests.json")
    retired_facts = _inside("run", "retired-facts.jsonl")
    review_diff = _inside("run", "review.diff")
    runner_output = _inside("run", "runner.out")
    search_index = _inside("run", "history.db")
    secret_digests = _inside("run", "masks.json")
    specs = _inside("run", "specs.json")
    state_cache = _inside("run", "state.json")
    transcript_size = _inside("run", "transcript-size.json")
    transcripts = _inside("run", "transcripts")
    wakeup = _inside("run", "bell")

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
    def run(self) -> Path:
        """What belongs to one run, and is archived with it."""
        return self.archive / self.archived if self.archived else self.data / "run"

    @cached_property
    def site(self) -> SitePaths:
        """The paths for work in the project itself, or in the run's worktree."""
        return SitePaths(own=self.run, shared=self.data, loop_dir=self.root)

    def archived_runs(self) -> list["Layout"]:
        """The runs that were archived, oldest first."""
        return [Layout(self.project, log.parent.name) for log in sorted(self.archive.glob("*/log.jsonl"))]

    def create(self) -> None:
        """Make whatever is missing. It is cheap, and safe beside a running loop."""
        self.site.create()
        if not (self.root / ".gitignore").exists():
            (self.root / ".gitignore").write_text("*\n")
        for name, target in _LINKS.items():
            if not (self.root / name).is_symlink():
                _link(self.root / name, target)


def _link(link: Path, target: str) -> None:
    """Make a link. Whatever is in its place was put there by the user or their editor, so it moves to the target."""
    if link.is_dir():
        shutil.copytree(link, link.parent / target, dirs_exist_ok=True)
        shutil.rmtree(link)
    elif link.exists() and (link.name != "log.jsonl" or not (link.parent / target).exists()):
        link.replace(link.parent / target)
    temporary = link.with_name(f".{link.name}.{os.getpid()}")
    temporary.symlink_to(target)
    temporary.replace(link)
