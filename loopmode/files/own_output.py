"""The files that hold loop's own output. They change all the time, and are nobody's work."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from loopmode.store.layout import SitePaths

_PROCESSES = Path("/proc")


def redirected_to() -> set[str]:
    """Where stdout and stderr end up, also by way of `tee` or another filter."""
    import psutil

    found: set[str] = set()
    with suppress(psutil.AccessDenied):  # After `sudo -u`, the output may be in a folder of the first user's.
        found = {file.path for file in psutil.Process().open_files() if file.fd in (1, 2)}
    return found | (_at_the_end_of_pipes() if _PROCESSES.exists() else _written_by_pipeline())


def _written_by_pipeline() -> set[str]:
    """Find the files that the rest of our shell pipeline writes, on a system that does not show where a pipe leads."""
    import psutil

    found: set[str] = set()
    if not any(stat.S_ISFIFO(os.fstat(descriptor).st_mode) for descriptor in (1, 2)):
        return found
    for process in psutil.Process(os.getppid()).children():
        with suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == os.getpgrp():
                found |= {file.path for file in process.open_files() if file.fd == 1 or process.name() == "tee"}
    return found


def _at_the_end_of_pipes() -> set[str]:
    found: set[str] = set()
    pipes = {_target(_PROCESSES / f"self/fd/{descriptor}") for descriptor in (1, 2)}
    pipes = {pipe for pipe in pipes if pipe.startswith("pipe:")}
    # A glob would look into each folder, and fail if that process has just exited.
    folders = [process / "fd" for process in _PROCESSES.iterdir() if process.name.isdigit()] if pipes else []
    readers = {folder: _target(folder / "0") for folder in folders}
    while descriptors := next((folder for folder, source in readers.items() if source in pipes), None):
        del readers[descriptors]
        with suppress(OSError):
            is_tee = (descriptors.parent / "comm").read_bytes() == b"tee\n"
            targets = {_target(link) for link in (descriptors.iterdir() if is_tee else [descriptors / "1"])}
            pipes |= {target for target in targets if target.startswith("pipe:")}
            found |= {target for target in targets if target.startswith("/")}
    return found


def reports(paths: SitePaths) -> list[str]:
    """What `loop report -o` has written."""
    try:
        return [os.fsdecode(path) for path in paths.reports.read_bytes().splitlines()]
    except FileNotFoundError:
        return []


def add_report(paths: SitePaths, report: Path) -> None:
    if str(report) not in reports(paths):
        with suppress(OSError), paths.reports.open("ab") as listed:  # In the sandbox, a report is the agent's work.
            listed.write(os.fsencode(report) + b"\n")


def inside(folder: Path, paths: Iterable[str]) -> set[str]:
    """The paths that lie in the folder, relative to it."""
    absolute = (folder / path for path in paths if path)
    real = (path.parent.resolve() / path.name for path in absolute)
    return {str(path.relative_to(folder)) for path in real if folder in path.parents and path.name != ".."}


def _target(link: Path) -> str:
    try:
        return str(link.readlink())
    except OSError:
        return ""
