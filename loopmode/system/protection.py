"""Keeps the check's script, and whatever `--protect` names, as the operator left them."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.core.paths import Change, is_cache, is_own, matches, parents
from loopmode.core.scripts import check_scripts
from loopmode.core.settings import Settings
from loopmode.core.text import plain, some
from loopmode.system import checkout, outputs
from loopmode.system.documents import Document
from loopmode.system.layout import Layout
from loopmode.system.recorder import Recorder
from loopmode.system.snapshots import EMPTY, Snapshots

SPARE_COPY_BYTES = 4_000_000  # Kept in memory, for an agent that deletes `.loop/` as well.


@dataclass
class Reference:
    globs: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)  # Path -> entry.


class Protection:
    def __init__(self, layout: Layout, folder: Path, recorder: Recorder, notice: Callable[[str], None]) -> None:
        self._folder, self._recorder, self._notice = folder, recorder, notice
        self._snapshots = Snapshots(layout)
        self._document = Document(layout.run / "protected.json", Reference)
        self._reference = self._document.read()
        self._intact = EMPTY  # A snapshot in which no file but those of the reference matches a glob.
        self._spare_copies: dict[str, bytes] = {}
        self._scripts: tuple[str | None, set[str]] = (None, set())
        self._keep_spare_copies()
        recorder.include(self._reference.files)

    def paths(self) -> list[str]:
        return sorted(self._reference.files)

    def adopt(self, settings: Settings) -> None:
        globs = tuple(glob.removeprefix(f"{self._folder}/") for glob in settings.protect)
        self._reference, self._intact = Reference(globs), EMPTY
        self._add({*self._existing_scripts(settings), *self._matching(globs)}, settings)

    def put_back(self, settings: Settings) -> list[str]:
        if not self._document.path.exists():
            self._recover()
        files = self._reference.files
        scripts = self._existing_scripts(settings)
        changed: list[str] = []
        if self._reference.globs or any(checkout.entry_on_disk(self._folder, path) != files[path] for path in files):
            # The snapshot comes first, so that it holds whatever is about to be replaced.
            tree = self._recorder.snapshot(settings.max_files)
            applied = checkout.apply(self._folder, self._snapshots, self._tampering(tree, scripts))
            if applied.spared:
                self._notice(plain(f"Protected, but not put back, since no snapshot holds it: {some(applied.spared)}"))
            changed = applied.done
            scripts = self._existing_scripts(settings)
        if appeared := {path for path in scripts - files.keys() if not self._recorder.is_withheld(path)}:
            self._add(appeared, settings)
        return changed

    def _tampering(self, tree: str, scripts: set[str]) -> list[Change]:
        files, globs = self._reference.files, self._reference.globs
        if not self._snapshots.has(self._intact):
            self._intact = EMPTY
        folders = {folder for path in files for folder in parents(path)}
        found = {}
        for change in self._snapshots.compare(self._intact, tree):
            path = change.path
            if path in files:
                found[path] = Change(path, change.new, files[path])
            elif path in folders or not files.keys().isdisjoint(parents(path)) or (path not in scripts and matches(path, globs)):  # It is in a protected file's way.
                found[path] = Change(path, change.new, None)
        for path in files.keys() - found.keys():
            if not os.path.lexists(self._folder / path) or self._intact == EMPTY or self._recorder.is_withheld(path):
                found[path] = Change(path, self._snapshots.entry(tree, path), files[path])
        tampering = [
            change for path, change in found.items() if checkout.entry_on_disk(self._folder, path) != change.new
        ]
        if not tampering:
            self._intact = tree
        return tampering

    def _add(self, paths: set[str], settings: Settings) -> None:
        if paths:
            self._recorder.include(paths)
            self._recorder.snapshot(settings.max_files)
        entries = {path: checkout.entry_on_disk(self._folder, path) for path in sorted(paths)}
        stored = {path: entry for path, entry in entries.items() if entry and self._snapshots.has(entry)}
        stored = {path: entry for path, entry in stored.items() if not self._recorder.is_withheld(path)}
        if missed := sorted(paths - stored.keys()):
            self._notice(plain(f"Not protected, being left out of snapshots: {some(missed)}"))
        self._reference.files |= stored
        self._intact = EMPTY
        self._document.write(self._reference)
        self._keep_spare_copies()

    def _existing_scripts(self, settings: Settings) -> set[str]:
        """With the files that they link to."""
        command = None if settings.no_protect else settings.check
        if command != self._scripts[0]:
            self._scripts = (command, set(check_scripts(command or "")))
        existing = [self._folder / path for path in self._scripts[1] if os.path.isfile(self._folder / path)]  # noqa: PTH113
        return outputs.inside(self._folder, [str(path) for script in existing for path in (script, script.resolve())])

    def _matching(self, globs: tuple[str, ...]) -> Iterator[str]:
        """Ignored files too, which git would not list."""
        for parent, folders, files in os.walk(self._folder) if globs else ():
            links = [name for name in folders if Path(parent, name).is_symlink()]
            folders[:] = [name for name in folders if not (name == ".git" or is_own(name) or is_cache(name))]
            for name in (*files, *links):
                path = os.path.relpath(f"{parent}/{name}", self._folder)
                if matches(path, globs) and not (name == ".git" or is_own(name) or is_cache(name)):
                    yield path

    def _keep_spare_copies(self) -> None:
        self._spare_copies, room = {}, SPARE_COPY_BYTES
        for path in sorted(self._reference.files, key=lambda path: matches(path, self._reference.globs)):
            entry = self._reference.files[path]
            if self._snapshots.has(entry):
                content = self._snapshots.read(entry)
                if (room := room - len(content)) < 0:
                    return
                self._spare_copies[entry] = content

    def _recover(self) -> None:
        for entry, content in self._spare_copies.items():
            if not self._snapshots.has(entry):
                self._snapshots.store(content)
        self._document.write(self._reference)
