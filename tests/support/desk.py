"""Plays the runner's part against a Workspace, without an agent."""

import os
import stat
import subprocess

from loopmode.check.protection import Protection
from loopmode.core.settings import Settings
from loopmode.files.commits import Commits
from loopmode.files.git import SupervisedGit
from loopmode.files.revert import TurnFiles, mark_turn_start, revert
from loopmode.files.snapshots import EMPTY
from loopmode.files.workspace import Workspace
from loopmode.process.commands import Commands
from loopmode.store.layout import Layout

TOO_LARGE = 50_000_001


class Desk:
    def __init__(self, project, spawner):
        self.project, self.path, self.git, self.spawner = project, project.path, project.git, spawner
        self.notices, self.progress = [], []

    def open(self, folder=None, ignored_files=(), **settings):
        """As a runner does when it starts."""
        self.path = folder or self.path
        self.layout, self.settings = Layout(self.path), Settings(**settings)
        self.layout.create()
        self.workspace = Workspace(
            self.layout.site,
            self.path,
            lambda: self.settings,
            ignored_files=ignored_files,
            notice=self.notices.append,
            progress=lambda *step: self.progress.append(step),
        )
        self.protection = Protection(self.workspace)
        repository = self.workspace.repository
        self.commits = Commits(self.workspace, repository, self.supervised_git()) if repository else None
        return self.workspace

    def supervised_git(self):
        return SupervisedGit(Commands(self.spawner), os.environ, lambda: 60)

    def protect(self):
        return self.protection.refresh(self.settings)

    def put_back(self):
        return self.protection.put_back(self.settings)

    def sh(self, command):
        subprocess.run(command, shell=True, cwd=self.path, check=True)

    def grow(self, name):
        with (self.path / name).open("ab") as file:
            file.truncate(TOO_LARGE)

    def turn(self, work):
        """Gives the paths that it changed."""
        self.before, self.head = self.workspace.snapshot(), self.workspace.head()
        if self.commits:
            self.commits.catch_up(is_committing=self.settings.commit)
        mark_turn_start(self.workspace)
        work() if callable(work) else self.sh(work)
        self.checked = self.after = self.workspace.snapshot()
        return [change.path for change in self.workspace.changes(self.before, self.after)]

    def revert(self):
        files = TurnFiles(
            iteration=1, head=self.head, before=self.before, after=self.after, checked=self.checked, present=self.after
        )
        return revert(self.workspace, self.commits, files, protected=self.protection.paths())

    def commit(self):
        self.note()
        return self.commits.commit("Work")

    def note(self):
        self.commits.catch_up(is_committing=True)
        self.commits.note_between_turns(self.after, self.checked)
        self.commits.note_turn(self.before, self.after, checked=self.checked, tree=self.workspace.snapshot())

    def stored(self):
        return [change.path for change in self.workspace.changes(EMPTY, self.workspace.snapshot())]

    def committed(self):
        return self.git("show", "--name-only", "--no-renames", "--format=").splitlines()


def contents(folder, skip=(".git", ".loop")):
    """Every file and link, read without the code under test."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in skip]
        for name in {*folders, *files} - set(skip):
            path = folder / parent / name
            if path.is_symlink():
                found[str(path.relative_to(folder))] = os.readlink(path)  # noqa: PTH115
            elif path.is_file():
                found[str(path.relative_to(folder))] = (path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))
    return found
