"""Keeps the check's judging scripts, the tests that `prepare` wrote and what `--protect` names as they were left."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from loopmode.check.scripts import SUFFIXES, Programs
from loopmode.core.paths import Change, is_cache, is_own, literal_start, matches, parents
from loopmode.core.settings import Settings
from loopmode.core.text import some
from loopmode.files import checkout, own_output
from loopmode.files.snapshots import EMPTY, Lost
from loopmode.files.workspace import Workspace
from loopmode.store.documents import Document, read_text
from loopmode.store.layout import SitePaths

SCRIPT_BYTES = 200_000  # What a larger script starts is not looked for.
SPARE_COPY_BYTES = 4_000_000  # Kept in memory, for an agent that deletes the run's data as well.


@dataclass
class Reference:
    """The protected files as the operator left them."""

    tree: str = EMPTY  # The snapshot at the time.
    globs: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)  # Path -> entry.
    stuck: dict[str, str | None] = field(default_factory=dict)  # Path -> the entry that could not be replaced.
    prepared: tuple[str, ...] = ()  # The tests that `prepare` wrote.
    contents_id: str = ""  # Changes whenever the operator changes a protected file, which starts a new scale.


def stored_reference(paths: SitePaths) -> Document[Reference]:
    return Document(paths.protected, Reference)


def programs_of(command: str | None, folder: Path) -> Programs:
    """What a check command starts in this folder."""
    programs = Programs(lambda path: _is_script(folder / path), lambda path: _read_script(folder / path))
    programs.follow(command or "")
    return programs


def scripts_of(command: str | None, folder: Path) -> list[str]:
    """The scripts that a check command starts, and that judge the work."""
    return programs_of(command, folder).judges


def _read_script(file: Path) -> str | None:
    with suppress(OSError):
        if file.is_file():
            return read_text(file) if file.stat().st_size <= SCRIPT_BYTES else ""
    return None


def _is_script(file: Path) -> bool:
    with suppress(OSError):
        if not file.is_file():
            return False
        if file.suffix.lower() in SUFFIXES:
            return True
        with file.open("rb") as opened:
            start = opened.read(512)
        # A compiled program is the build's product, and is not kept from changing.
        return start.startswith(b"#!") or (not file.suffix and os.access(file, os.X_OK) and b"\0" not in start)
    return False


class Protection:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._folder, self._notice = workspace, workspace.folder, workspace.notice
        self._capture, self._snapshots = workspace.capture, workspace.snapshots
        self._document = stored_reference(workspace.paths)
        self._reference = self._document.read()
        self._intact = EMPTY  # A snapshot without tampering. Only what has changed since then needs a look.
        self._spare_copies: dict[str, bytes] = {}
        self._keep_spare_copies()
        self._capture.include(self._reference.files)

    def paths(self) -> list[str]:
        return sorted(self._reference.files)

    @property
    def contents_id(self) -> str:
        return self._reference.contents_id

    def entries(self) -> dict[str, str]:
        return dict(self._reference.files)

    def tampered(self) -> list[str]:
        """The files that could not be put back, and are still as the agent left them."""
        stuck = self._reference.stuck
        return sorted(path for path in stuck if checkout.entry_on_disk(self._folder, path) == stuck[path])

    def refresh(self, settings: Settings, prepared: Iterable[str] = ()) -> list[str]:
        """Protect the files as they are now, and return their paths. `prepared` are tests to protect from now on."""
        tree = self._workspace.snapshot()
        globs = tuple(glob.removeprefix(f"{self._folder}/") for glob in settings.protect)
        paths = {*self._existing_scripts(settings), *(self._matching(tree, globs) if globs else ())}
        prepared = tuple(sorted({*self._reference.prepared, *prepared}))
        if not settings.no_protect:
            paths.update(path for path in prepared if (self._folder / path).is_file())
        if unmatched := [glob for glob in globs if not any(matches(path, [glob]) for path in paths)]:
            self._notice(f"--protect matches no file: {some(unmatched)}")
        # What the agent left in the way is no edit of the operator's.
        old = self._reference
        stuck = {path: old.stuck[path] for path in self.tampered() if path in paths or old.stuck[path] is None}
        stuck = {path: entry for path, entry in stuck.items() if self._snapshots.has(old.files.get(path, EMPTY))}
        files = {path: entry for path, entry in old.files.items() if path in stuck}
        self._reference = Reference(tree, globs, files, stuck, prepared, old.contents_id)
        self._add(paths - stuck.keys())
        if self._was_edited_since(old):
            self._reference.contents_id = hashlib.sha256(repr(sorted(self.entries().items())).encode()).hexdigest()[:12]
            self._document.write(self._reference)
        return self.paths()

    def put_back(self, settings: Settings, current: str | None = None) -> list[str]:
        """Undo every change to a protected file, and return the paths. A script that has appeared becomes protected.

        `current` is a snapshot of the files as they are, if the caller has one.
        """
        if not self._document.path.exists():
            self._workspace.paths.create()
            self._recover()
        files = self._reference.files
        scripts = self._existing_scripts(settings)
        applied = checkout.Applied()
        if self._reference.globs or any(checkout.entry_on_disk(self._folder, path) != files[path] for path in files):
            # The snapshot comes first, so that it holds whatever is about to be replaced.
            tree = current or self._workspace.snapshot()
            applied = checkout.apply(self._folder, self._snapshots, self._tampering(tree, scripts))
            scripts = self._existing_scripts(settings)
        if applied.spared or self._reference.stuck:
            self._reference.stuck = {path: checkout.entry_on_disk(self._folder, path) for path in applied.spared}
            self._document.write(self._reference)
        if (appeared := scripts - files.keys()) and (appeared := appeared - self._capture.withheld()):
            self._add(appeared)
        return applied.done

    def _was_edited_since(self, old: Reference) -> bool:
        """Whether a file that is or was protected has other contents than when `old` was taken."""
        with suppress(Lost):
            for path in old.files.keys() | self._reference.files.keys():
                then = old.files.get(path) or self._snapshots.entry(old.tree, path)
                if then != (self._reference.files.get(path) or checkout.entry_on_disk(self._folder, path)):
                    return True
        return False

    def _tampering(self, tree: str, scripts: set[str]) -> list[Change]:
        files, globs = self._reference.files, self._reference.globs
        if not self._snapshots.has(self._intact):
            self._intact = EMPTY
        changed = {change.path for change in self._snapshots.compare(self._intact, tree)}
        suspects = changed | self._capture.withheld() if self._intact != EMPTY else files.keys()
        folders = {folder for path in files for folder in parents(path)}
        others = changed - files.keys()
        in_the_way = {path for path in others if path in folders or not files.keys().isdisjoint(parents(path))}
        added = {path for path in others - scripts if matches(path, globs)}
        known = self._reference.tree if self._snapshots.has(self._reference.tree) else tree
        added -= self._capture.unseen_by(known, added)
        paths = (files.keys() & suspects) | in_the_way | added | self._reference.stuck.keys()
        found = (Change(path, checkout.entry_on_disk(self._folder, path), files.get(path)) for path in paths)
        tampering = [change for change in found if change.old != change.new]
        if not tampering:
            self._intact = tree
        return tampering

    def _add(self, paths: set[str]) -> None:
        if paths:
            self._capture.include(paths)
            self._workspace.snapshot()
        storable = sorted(paths - self._capture.withheld())
        entries = {path: checkout.entry_on_disk(self._folder, path) for path in storable}
        stored = {path: entry for path, entry in entries.items() if entry and self._snapshots.has(entry)}
        if missed := sorted(paths - stored.keys()):
            self._notice(f"Not protected, being left out of snapshots: {some(missed)}")
        self._reference.files |= stored
        self._intact = EMPTY
        self._document.write(self._reference)
        self._keep_spare_copies()

    def _existing_scripts(self, settings: Settings) -> set[str]:
        """The check's scripts that exist, and the files that they link to."""
        command = None if settings.no_protect else settings.check
        existing = [self._folder / path for path in scripts_of(command, self._folder)]
        return own_output.inside(
            self._folder, [str(path) for script in existing for path in (script, script.resolve())]
        )

    def _matching(self, tree: str, globs: tuple[str, ...]) -> Iterator[str]:
        """The files that the globs name. An ignored folder is searched only if a glob begins with its name."""
        stored = {change.path for change in self._snapshots.compare(EMPTY, tree)}
        yield from (path for path in stored if matches(path, globs))
        named = {literal_start(glob) for glob in globs}
        folders = {folder for path in stored | named for folder in parents(path)}
        for parent, inner, files in os.walk(self._folder):
            prefix = f"{parent}/".removeprefix(f"{self._folder}/")
            is_named = not named.isdisjoint(parents(prefix))
            inner[:] = [
                name
                for name in inner
                if _is_searched(name) and (is_named or prefix + name in folders or prefix + name in named)
            ]
            yield from (prefix + name for name in files if _is_searched(name) and matches(prefix + name, globs))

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


def _is_searched(name: str) -> bool:
    return not (name == ".git" or is_own(name) or is_cache(name))
