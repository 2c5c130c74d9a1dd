"""Plays the runner's part against a Workspace, without an agent."""

import os
import stat
import subprocess

from loopmode.core.settings import Settings
from loopmode.files.snapshots import EMPTY
from loopmode.files.workspace import Workspace
from loopmode.store.layout import Layout

TOO_LARGE = 50_000_001


class Desk:
    def __init__(self, project):
        self.project, self.path, self.git = project, project.path, project.git
        self.notices, self.progress = [], []

    def open(self, folder=None, ignored_files=(), **settings):
        """As a runner does when it starts."""
        self.path = folder or self.path
        self.layout = Layout(self.path)
        self.layout.create()
        self.workspace = Workspace(
            self.layout,
            self.path,
            Settings(**settings),
            ignored_files=ignored_files,
            notice=self.notices.append,
            progress=lambda *step: self.progress.append(step),
        )
        return self.workspace

    def sh(self, command):
        subprocess.run(command, shell=True, cwd=self.path, check=True)

    def grow(self, name):
        with (self.path / name).open("ab") as file:
            file.truncate(TOO_LARGE)

    def turn(self, work):
        """Gives the paths that it changed."""
        self.before, self.head = self.workspace.snapshot(), self.workspace.head()
        work() if callable(work) else self.sh(work)
        self.checked = self.after = self.workspace.snapshot()
        return [change.path for change in self.workspace.changes(self.before, self.after)]

    def revert(self):
        self.note()
        return self.workspace.revert(self.before, self.after, checked=self.checked, head_before=self.head, iteration=1)

    def commit(self):
        self.note()
        return self.workspace.commit("Work", self._run)

    def note(self):
        self.workspace.note_iteration(self.before, self.after, checked=self.checked, tree=self.workspace.snapshot())

    def stored(self):
        return [change.path for change in self.workspace.changes(EMPTY, self.workspace.snapshot())]

    def committed(self):
        return self.git("show", "--name-only", "--no-renames", "--format=").splitlines()

    def _run(self, argv):
        done = subprocess.run(argv, cwd=self.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return done.returncode, done.stdout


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
