"""Enforces a policy with Landlock, where bubblewrap cannot run.

Landlock only grants: it cannot take anything back inside a writable folder. So of a policy's rules, only those that
allow writing apply.
"""

import ctypes
import os
import stat
import struct
import sys
import tempfile
import threading
from pathlib import Path

from loopmode.process.reaper import enter_landlock
from loopmode.sandbox.policy import Policy
from loopmode.sandbox.usual_paths import DEVICES

OLDEST_VERSION = 2  # Version 1 refuses every rename between folders.
TRUNCATE_VERSION, SIGNALS_VERSION = 3, 6

_CREATE_RULESET, _ADD_RULE = 444, 445
_ASK_VERSION = _PATH_BENEATH = 1
_SCOPE_SIGNALS = 2
_WRITE_FILE, _REMOVE_FOLDER, _MAKE_FOLDER, _TRUNCATE = 1 << 1, 1 << 4, 1 << 7, 1 << 14
_CHANGE_FOLDERS = sum(1 << bit for bit in range(4, 14))  # Remove, make and move each kind of file.
_FILE_RIGHTS = _WRITE_FILE | _TRUNCATE
_ORDINARY_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")

_libc = ctypes.CDLL(None, use_errno=True)


def version() -> int:
    """The version of Landlock's interface in this kernel, or 0 if there is none."""
    if sys.platform != "linux":
        return 0
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)))


def ruleset(policy: Policy) -> int:
    """Build a ruleset for one child, and return its descriptor. It holds the folders that exist now."""
    available = version()
    handled = _WRITE_FILE | _CHANGE_FOLDERS | (_TRUNCATE if available >= TRUNCATE_VERSION else 0)
    attributes = struct.pack("=3Q", handled, 0, _SCOPE_SIGNALS if available >= SIGNALS_VERSION else 0)
    descriptor = _call(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0)
    try:
        for path, rights in _grants(policy, handled):
            _grant(descriptor, path, rights & handled)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def probe(policy: Policy, folder: Path) -> str | None:
    """Write in the work folder under the policy, which some file systems refuse. Returns why it failed, if it did."""
    if version() < OLDEST_VERSION:
        return "it needs Linux 5.19 or later, with Landlock turned on"
    faults: list[str] = []

    def write() -> None:
        try:
            with os.fdopen(ruleset(policy), "rb") as rules:
                enter_landlock(rules.fileno())
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            faults.append(str(error))

    thread = threading.Thread(target=write)  # Landlock confines one thread, for good.
    thread.start()
    thread.join()
    return faults[0] if faults else None


def _grants(policy: Policy, everything: int) -> list[tuple[Path, int]]:
    home, names = policy.places.home, policy.places.home_names
    devices = [device for pattern in (*_ORDINARY_DEVICES, *DEVICES) for device in Path("/dev").glob(pattern)]
    agents_files = [path for pattern in names for path in home.glob(pattern)]
    return [
        *((rule.path, everything) for rule in policy.rules if rule.access == "write"),
        *((path.resolve(), _FILE_RIGHTS) for path in (*devices, *agents_files, Path("/proc"))),
        *([(home, _MAKE_FOLDER | _REMOVE_FOLDER)] if names else []),  # The agent's locks are folders.
    ]


def _grant(ruleset: int, path: Path, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:  # It is not there, or is out of this user's reach anyway.
        return
    try:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _FILE_RIGHTS
        if rights:
            _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)


def _call(number: int, *arguments: object) -> int:
    result: int = _libc.syscall(number, *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
