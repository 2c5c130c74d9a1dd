"""Where everything of a project's runs lives.

It is all in one data folder, outside the project, where no `grep -r`, formatter or `git clean` meets it. The project
gets one link, `.loop`, to the part that people read and edit. That part holds no links of its own, since tools that
follow `.loop` refuse them: the log in it is a second name of the run's log.
"""

import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.store import link, location, lock
from loopmode.store.location import DATA_IN_PROJECT, LINK, NO_LINK, VISIBLE, is_format_1, is_real_folder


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
    bin = _inside("shared", "bin")  # First on the agent's PATH.
    reports = _inside("shared", "outputs")  # Lists what `loop report -o` wrote, which is nobody's work.
    backup_copies = _inside("shared", "backup/files")  # The contents of ignored files.
    mirror = _inside("shared", "backup/repository")  # Of the user's git folder.
    mirrored = _inside("shared", "backup/repository.json")

    index = _inside("own", "index")
    left_out = _inside("own", "left-out.json")
    protected = _inside("own", "protected.json")
    uncommitted = _inside("own", "uncommitted.json")
    turn_began = _inside("own", "turn-began")
    git_settings = _inside("own", "sandbox.gitconfig")
    beginning = _inside("own", "beginning.json")
    elsewhere = _inside("own", "elsewhere.json")
    backup_catalog = _inside("own", "backup.db")
    lost_refs = _inside("own", "lost-refs.json")
    lost_commits = _inside("own", "lost-commits")
    set_aside = _inside("own", "set-aside")  # What loop replaced, and no snapshot holds.

    # The only parts that a child in the sandbox may write.
    agent_scratch = _inside("own", "agents")
    git_scratch = _inside("own", "git")
    commit_index = _inside("git_scratch", "commit-index")
    outbox = _inside("own", "outbox")
    stand_in_home = _inside("shared", "home")

    @cached_property
    def prompts(self) -> Path:
        is_unmigrated = self.shared.parent == self.loop_dir
        return self.shared / "prompts" if is_unmigrated else self.shared / VISIBLE / "prompts"

    def create(self) -> None:
        """Make whatever is missing."""
        if not self.shared.is_dir():
            self.shared.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.own, self.git_scratch, self.prompts, self.store / "objects", self.store / "refs"):
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
        if not (self.store / "HEAD").exists():  # With those two folders, the least that git takes for a repository.
            (self.store / "HEAD").write_text("ref: refs/heads/main\n")


@dataclass(frozen=True)
class Layout:
    """The paths of one run."""

    project: Path
    archived: str | None = None  # Look at this archived run instead of the current one.
    place: Path | None = field(default=None, compare=False)  # The data folder, if it is not to be looked up.

    root = _inside("project", LINK)
    visible = _inside("data", VISIBLE)  # What `root` leads to.
    archive = _inside("data", "archive")
    feedback = _inside("data", "feedback.json")
    reserve = _inside("data", "reserve")  # Disk space that a runner sets aside for its last words.
    made_again = _inside("data", "made-again")  # Marks that the project's folder is not the one that the run had.
    retired_goal_files = _inside("data", "retired.json")

    log = _inside("run", "log.jsonl")
    activity = _inside("run", "activity.json")
    attachments = _inside("run", "attachments")
    checkpoint = _inside("run", "checkpoint.json")
    fingerprints = _inside("run", "seen")
    last_good_goal = _inside("run", "goal-file.json")
    newest_notes = _inside("run", "newest-notes.json")
    notes = _inside("run", "notes.jsonl")
    origin = _inside("run", "origin")
    outlived_folder = _inside("run", "outlived-folder")  # Marks that the folder in which it worked was replaced.
    private_settings = _inside("run", "private.toml")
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
    def at(cls, project: Path) -> "Layout":
        """The layout of this very folder, after migrating a format 1 run or giving a copy its own data."""
        is_copy = location.linked_data(project) and not location.find(project)
        is_folder = is_real_folder(project / LINK) and not location.keeps_real_folder(project)
        if is_copy or is_folder or is_format_1(project) or location.is_half_migrated(project):
            from loopmode.store import transfer

            if os.access(project, os.W_OK):
                transfer.bring_up_to_date(project)
        layout = cls(project)
        if layout.data.is_dir() and not (is_folder and is_real_folder(layout.root)):
            with suppress(OSError):  # Reading needs none of it, and `stop` must work on a full disk.
                layout.create()
        return layout

    @classmethod
    def scratch(cls, folder: Path) -> "Layout":
        """The layout of a temporary project, whose data is deleted with it."""
        return cls(folder.resolve(), place=folder.resolve() / DATA_IN_PROJECT / "scratch")

    @classmethod
    def find(cls) -> "Layout":
        """The run that a command is about: the one whose turn this is, or the nearest at or above this folder."""
        here = current_folder()
        turn = [Path(os.environ["LOOP_DIR"]).parent] if os.environ.get("LOOP_DIR") else []
        known = None
        for folder in (*turn, here, *here.parents):
            if os.path.lexists(folder / LINK) or location.is_half_migrated(folder):
                return cls.at(folder)
            known = location.owners(location.state_home()) if known is None else known
            if location.find(folder, known):
                return cls.at(folder)
        return cls(here)

    @classmethod
    def find_run(cls) -> "Layout":
        """As `find`, but there must be a run. A project that was deleted is found from the folder that held it."""
        layout = cls.find()
        if layout.log.exists():
            return layout
        deleted = [] if layout.data.exists() else _deleted_from(layout.project)
        if len(deleted) == 1:
            return deleted[0]
        if deleted:
            names = ", ".join(run.project.name for run in deleted)
            raise UsageError(f"several projects here were deleted: {names}. Make the folder again, and run this in it.")
        if layout.root.is_symlink() and not layout.root.exists():
            raise UsageError(
                f"there is no run here: {LINK} leads to {layout.root.readlink()}, which is missing. "
                'Mount or copy its folder there, or begin a new run with `loop start "your goal"`.'
            )
        raise UsageError('there is no run here. Begin one with `loop start "your goal"`.')

    @cached_property
    def data(self) -> Path:
        """The folder that holds all of it, and outlives a run. Until `create`, it need not exist."""
        if self.place:
            return self.place
        if is_format_1(self.project):  # A runner of that format is alive, or the project is read-only.
            return self.root / "data"
        project = self.project.resolve()
        return location.find(project) or location.new_place(project)

    @property
    def is_unmigrated(self) -> bool:
        return self.data.parent == self.root

    @cached_property
    def run(self) -> Path:
        """What belongs to one run, and is archived with it."""
        return self.archive / self.archived if self.archived else self.data / "run"

    @cached_property
    def config(self) -> Path:
        return (self.run if self.archived or self.is_unmigrated else self.visible) / "config.toml"

    @cached_property
    def site(self) -> SitePaths:
        """The paths for work in the project itself, or in the run's worktree."""
        return SitePaths(own=self.run, shared=self.data, loop_dir=self.root)

    def archived_runs(self) -> list["Layout"]:
        """The runs that were archived, oldest first."""
        return [Layout(self.project, log.parent.name, self.data) for log in sorted(self.archive.glob("*/log.jsonl"))]

    def has_runner(self) -> bool:
        """Whether a runner, or a command that writes the log, holds the project or its data."""
        return lock.is_held(self.data) or lock.is_held(self.project)

    def create(self) -> None:
        """Make whatever is missing, the link included. It is cheap, and safe beside a running loop."""
        if self.is_unmigrated:
            return
        self.create_data()
        if self.project.is_dir():
            if not self.root.is_symlink() and location.is_another_folder(self.data, self.project):
                self.made_again.touch()
                for run in (self, *self.archived_runs()):
                    if run.log.exists():
                        run.outlived_folder.touch()
            location.record_owner(self.data, self.project.resolve())
            self._make_link()

    def _make_link(self) -> None:
        if is_real_folder(self.root):
            if (self.data / NO_LINK).exists():
                return
            if link.tracked_files(self.project):
                link.do_without(self.data)
                return
            (self.data / "other").mkdir(exist_ok=True)  # A turn made it. Settings in it are the agent's, so none count.
            shutil.move(self.root, self.data / "other" / str(time.time_ns()))
        link.make(self.project.resolve(), self.data)

    def create_data(self) -> None:
        """Make whatever is missing from the data folder, and leave the project alone."""
        if not self.data.is_dir():
            location.make_home(self.data.parent)
            self.site.create()
            location.record_owner(self.data, self.project.resolve())
        self.site.create()
        if self.log.exists() and not self.archived:
            if not (self.visible / self.log.name).exists():  # As after `rm -rf .loop/`, which follows the link.
                _copy_missing(self.run, self.visible)
            self.show_log()

    def show_log(self) -> None:
        """Give the log its second name, as `.loop/log.jsonl`."""
        shown = self.visible / self.log.name
        if self.archived or self.is_unmigrated or (shown.exists() and shown.samefile(self.log)):
            return
        shown.unlink(missing_ok=True)
        try:
            shown.hardlink_to(self.log)
        except OSError:  # Some shared folders of virtual machines have no hard links.
            with suppress(FileExistsError):  # Another command has just made it.
                shown.symlink_to(os.path.relpath(self.log, self.visible))

    def copy_settings_to_run(self) -> None:
        """Copy the settings and the prompts into the run's own folder, where they are archived and `.loop/` is not."""
        with suppress(OSError):
            if _contents(self.visible) == _contents(self.run):
                return
        self.create_data()
        shutil.rmtree(self.run / "prompts", ignore_errors=True)
        (self.run / "config.toml").unlink(missing_ok=True)
        with suppress(OSError):  # Such as a full disk, on which a run can still be ended.
            _copy_missing(self.visible, self.run)

    def move_to_archive(self, name: str) -> None:
        """Archive the run, with its settings. A kill before the last rename leaves it the current run, whole."""
        self.create_data()
        self.copy_settings_to_run()
        self.archive.mkdir(exist_ok=True)
        (self.visible / self.log.name).unlink()
        with suppress(FileNotFoundError):
            self.config.rename(self.run / self.config.name)
        self.run.rename(self.archive / name)
        for put_back_meanwhile in (self.config, self.visible / self.log.name):  # By a command in another terminal.
            put_back_meanwhile.unlink(missing_ok=True)
        self.create()


def current_folder() -> Path:
    """The folder that the command was typed in, even if it has since been deleted."""
    try:
        return Path.cwd()
    except FileNotFoundError as error:
        here = Path(os.environ.get("PWD", ""))
        if not here.is_absolute():
            raise UsageError("this folder was deleted. Change to one that exists.") from error
        os.chdir(next(folder for folder in (here, *here.parents) if folder.is_dir()))
        return here.resolve()


def _deleted_from(parent: Path) -> list[Layout]:
    """The runs of projects that were directly in a folder, and are gone."""
    known = location.owners(location.state_home()).values()
    gone = {owner.folder for owner in known if owner.folder.parent == parent and not owner.folder.exists()}
    return [layout for layout in map(Layout, sorted(gone)) if layout.log.exists()]


def _settings_and_prompts(folder: Path) -> list[Path]:
    prompts = (Path(inner, name) for inner, _, names in os.walk(folder / "prompts") for name in names)
    return [file for file in (folder / "config.toml", *prompts) if file.is_file()]


def _contents(folder: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in _settings_and_prompts(folder)}


def _copy_missing(source: Path, target: Path) -> None:
    """Copy the settings and the prompts from one folder to another that lacks them."""
    for file in _settings_and_prompts(source):
        copy = target / file.relative_to(source)
        if not os.path.lexists(copy):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)
