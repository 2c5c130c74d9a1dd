"""Fills a new data folder from an existing one: a format 1 `.loop/`, or the original's, for a copy of a project.

Both build the folder under a hidden name and rename it last, so that a kill at any point leaves the source whole.
"""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.store import link, location, lock
from loopmode.store.documents import write_atomically
from loopmode.store.location import LINK, SET_ASIDE, TO_DELETE, VISIBLE, is_format_1, is_real_folder
from loopmode.store.settings_file import SettingsFile

# What a copy of a project gets. The rest of a data folder is about the original's own files.
_FOR_A_COPY = (".git", "archive", "run", "feedback.json", "retired.json", "outputs", VISIBLE)
# Caches that a live runner may be writing, what it was asked, and the list of the backups that a copy does not get.
_NOT_FOR_A_COPY = ("run/state.json", "run/history.db*", "run/requests.json", "run/backup.db*", "archive/*/backup.db*")


def bring_up_to_date(project: Path) -> None:
    """Give a project a data folder of its own, in today's format. Under a live runner, nothing is changed."""
    home = location.new_place(project).parent
    if lock.is_held(project) and not home.exists():  # Or `stop` would need room on the disk.
        return
    location.make_home(home)
    with lock.waited_for(home), lock.hold(project) as won:
        if not won:
            return
        _finish_or_undo_migration(project)
        if is_format_1(project):
            _migrate(project)
        elif is_real_folder(project / LINK) and not location.keeps_real_folder(project):
            _adopt_folder(project)
        elif (original := location.linked_data(project)) and not location.find(project):
            _copy_from(original, project)


def _migrate(project: Path) -> None:
    old, data = project / LINK, location.new_place(project)
    with _building(data, project, source=old) as new:
        _copy((old / "data").resolve(), new, may_link=is_real_folder(old) and is_real_folder(old / "data"))
        (new / VISIBLE).mkdir()
        for moved in (new / "run/config.toml", new / "prompts"):
            if moved.exists():
                moved.rename(new / VISIBLE / moved.name)
        _take_users_files(old, new)
        _point_at_attachments(new, data)
        location.record_owner(new, project)
    old.rename(project / SET_ASIDE)
    link.make(project, data)
    new.rename(data)  # From here on the link leads somewhere, which says that the migration is complete.
    _finish_or_undo_migration(project)


def _finish_or_undo_migration(project: Path) -> None:
    """Delete the old folder if the new one is in place, or else put it back."""
    aside = project / SET_ASIDE
    _delete(project / TO_DELETE)
    if not aside.exists():
        return
    if data := location.linked_data(project):
        with lock.opened(data.parent) as folder:
            os.fsync(folder)
        if is_real_folder(aside) and (tracked := link.tracked_files(project)):
            link.do_without(data)
            _delete_all_but(aside, {aside / path for file in tracked for path in (file, *file.parents)})
            (project / LINK).unlink()
            aside.rename(project / LINK)
        else:
            _delete(aside.rename(project / TO_DELETE))
    elif not is_format_1(project):
        (project / LINK).unlink(missing_ok=True)
        aside.rename(project / LINK)


def _delete(path: Path) -> None:
    """What a link leads to is the user's own folder, and stays."""
    if is_real_folder(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _delete_all_but(folder: Path, kept: set[Path]) -> None:
    for path in list(folder.iterdir()):
        if path not in kept:
            _delete(path)
        elif is_real_folder(path):
            _delete_all_but(path, kept)


def _adopt_folder(project: Path) -> None:
    """Take in a `.loop/` that the user made, for settings or prompts, where there was no link."""
    data = location.find(project) or location.new_place(project)
    if not lock.is_held(data):
        data.mkdir(mode=0o700, exist_ok=True)
        if not location.owner_of(data):
            location.record_owner(data, project)
        _take_users_files(project / LINK, data)
        if link.tracked_files(project):
            link.do_without(data)
        else:
            shutil.rmtree(project / LINK)
            link.make(project, data)


def _take_users_files(folder: Path, data: Path) -> None:
    """Copy what a user or their editor put in a real `.loop/`. What `loop` has no use for is kept in `other/`."""
    for made in (data / VISIBLE, data / "run"):
        made.mkdir(exist_ok=True)
    for path in folder.iterdir():
        is_formats_own = path.is_symlink() and path.readlink().parts[:1] == ("data",)
        if not is_formats_own and path.exists() and path.name not in ("data", ".gitignore"):
            target = data / (VISIBLE if path.name in ("config.toml", "prompts") else "other") / path.name
            target.parent.mkdir(exist_ok=True)
            _copy(path.resolve(), target)
    if (data / VISIBLE / "config.toml").exists():
        with suppress(UsageError):  # A damaged file is reported by the command that needs it.
            SettingsFile(data / VISIBLE / "config.toml", data / "run/private.toml").update({})


def _copy_from(original: Path, project: Path) -> None:
    data = location.new_place(project)
    with _building(data, project, source=original) as new:
        for name in _FOR_A_COPY:
            _copy(original / name, new / name)
        _point_at_attachments(new, data)
        for pattern in _NOT_FOR_A_COPY:
            for file in new.glob(pattern):
                file.unlink()
        location.record_owner(new, project, is_copy=True)
    new.rename(data)
    link.make(project, data)


@contextmanager
def _building(data: Path, project: Path, *, source: Path) -> Iterator[Path]:
    """An empty folder beside `data`, which is on the disk when the block ends. What a kill left there is cleared."""
    hidden = data.with_name(f".{location.name_for(project)}")
    shutil.rmtree(hidden, ignore_errors=True)
    try:
        hidden.mkdir(mode=0o700)
        yield hidden
        _sync(hidden)
    except OSError as error:
        shutil.rmtree(hidden, ignore_errors=True)
        raise UsageError(
            f"the run's data in {source} cannot be copied to {data.parent}: {error}. It is unchanged. "
            "Make room there, or set XDG_STATE_HOME to another folder."
        ) from error


def _copy(source: Path, target: Path, *, may_link: bool = False) -> None:
    """Copy a file or a folder. Git's objects never change, so they may always be hard links."""
    if source.is_symlink():
        target.unlink(missing_ok=True)
        target.symlink_to(source.resolve() if source.exists() else source.readlink())
    elif source.is_dir():
        target.mkdir(exist_ok=True)
        for path in source.iterdir():
            _copy(path, target / path.name, may_link=may_link or source.parts[-2:] == (".git", "objects"))
    elif source.is_file():  # And so not the FIFO.
        target.unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # A live runner's temporary file.
            if not (may_link and _hard_link(source, target)):
                shutil.copy2(source, target)


def _hard_link(source: Path, target: Path) -> bool:
    try:
        target.hardlink_to(source)
    except OSError as error:
        if error.errno == errno.ENOENT:
            raise
        return False
    return True


def _sync(folder: Path) -> None:
    """Have a folder's new files survive a power cut, since the old ones are about to be deleted."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink() and (path.is_dir() or path.stat().st_nlink == 1):
            with lock.opened(path) as descriptor:
                os.fsync(descriptor)


def _point_at_attachments(new: Path, data: Path) -> None:
    """Rewrite the queues' attachments, which are absolute paths, for the name that the new folder will have."""
    for file in (new / "run/queue.json", *new.glob("archive/*/queue.json")):
        folder = data / file.parent.relative_to(new) / "attachments"
        with suppress(FileNotFoundError, ValueError, KeyError):  # A damaged queue is reported by whoever reads it.
            queue = json.loads(file.read_bytes())
            for row in queue["rows"]:
                row["attachments"] = [str(folder.joinpath(*Path(old).parts[-2:])) for old in row["attachments"]]
            write_atomically(file, json.dumps(queue).encode() + b"\n")
