"""Searches all processes for those of one child, by a marker in an environment variable."""

import os
from collections.abc import Callable
from contextlib import suppress

import psutil


def search(variable: str, belongs: Callable[[int, str], bool]) -> dict[psutil.Process, str]:
    """The live processes that `belongs(pid, marker)` picks and their descendants, each with its marker."""
    children: dict[int, list[psutil.Process]] = {}
    markers: dict[psutil.Process, str] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            facts = process.as_dict(["ppid", "status", "environ"])
            if facts["status"] != psutil.STATUS_ZOMBIE:
                children.setdefault(facts["ppid"], []).append(process)
                markers[process] = (facts["environ"] or {}).get(variable, "")
    found: dict[psutil.Process, str] = {}
    waiting = [process for process, marker in markers.items() if belongs(process.pid, marker)]
    while waiting:
        process = waiting.pop()
        found[process] = markers[process]
        waiting += children.pop(process.pid, [])
    return {process: marker for process, marker in found.items() if process.pid != os.getpid()}


def descendants(variable: str, marker: str, session: int) -> list[int]:
    """List this process's descendants, and whatever has this session or marker. For a reaper that cannot adopt."""

    def belongs(pid: int, found: str) -> bool:
        with suppress(OSError):
            return pid == os.getpid() or found == marker or os.getsid(pid) == session
        return False

    return [process.pid for process in search(variable, belongs)]
