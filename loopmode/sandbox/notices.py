"""Tells the operator what the sandbox kept from happening, and which flag would allow it."""

import os
import shlex
import threading
from collections.abc import Callable
from pathlib import Path

from loopmode.core.text import some
from loopmode.sandbox.policy import Policy, is_within
from loopmode.sandbox.refusals import Refusal
from loopmode.sandbox.stand_in import StandIn

MOST_NOTICES = 10  # Of each of the two kinds, for each runner.
UNNAMED = (
    'A command met "Read-only file system". If the work needs to write outside the project, '
    "--allow-write PATH lets it through the sandbox."
)


class Notices:
    """Gives each notice once, from any thread."""

    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._mutex = threading.Lock()
        self._refused: set[Path | None] = set()
        self._names: set[str] = set()
        self._names_left = MOST_NOTICES

    def refused(self, refusal: Refusal, policy: Policy, cwd: Path) -> None:
        path = _blocked_path(refusal.path, policy, cwd) if refusal.path else None
        is_unplaced = refusal.is_certain and not (refusal.path or "").startswith("/")
        if path is None and not is_unplaced:
            return
        key = path and _to_allow(path, policy)
        with self._mutex:
            if key in self._refused or len(self._refused) >= MOST_NOTICES:
                return
            self._refused.add(key)
        self._notice(_explain(path, policy) if path else UNNAMED)

    def new_names(self, stand_in: StandIn, policy: Policy) -> None:
        with self._mutex:
            names = [name for name in stand_in.new_names(policy) if name not in self._names] if self._names_left else []
            self._names.update(names)
            self._names_left -= bool(names)
        if names:
            self._notice(
                f"New in the home folder: {some([f'~/{name}' for name in names])}. The sandbox put that in a stand-in, "
                f"{stand_in.folder}, where later turns find it. To have it in your real home folder, move it there "
                "and name it with --allow-write."
            )


def _blocked_path(text: str, policy: Policy, cwd: Path) -> Path | None:
    """The path that a message names, if it is the sandbox that keeps it from being written."""
    if "\0" in text:
        return None
    home = policy.places.home
    path = Path(os.path.realpath(home / text[2:] if text.startswith("~/") else cwd / text))
    if policy.access(path) == "write" or is_within(path, [Path("/proc"), Path("/sys")]):
        return None
    if path.parent == home and policy.is_agents_name(path.name):  # The agent has another way to write these.
        return None
    existing = next(place for place in (path, *path.parents) if os.path.lexists(place))
    return path if os.access(existing, os.W_OK) else None


def _to_allow(path: Path, policy: Policy) -> Path:
    """The path to name with --allow-write: a file's folder, since files are often replaced, but never all of HOME."""
    if guard := next((guard for guard in policy.places.guarded if is_within(path, [guard])), None):
        return guard
    is_too_wide = policy.places.home.is_relative_to(path.parent) or policy.access(path.parent) == "write"
    return path if os.path.isdir(path) or is_too_wide else path.parent  # noqa: PTH112  (pathlib's may raise)


def _explain(path: Path, policy: Policy) -> str:
    refused = f"The sandbox refused a write to {path}"
    if is_within(path, policy.places.run_data):
        return f"{refused}, which is loop's own."
    if is_within(path, policy.places.read_only):
        return f"{refused}, which --read-only guards."
    wanted = _to_allow(path, policy)
    make = "" if os.path.lexists(wanted) else "make it and "
    return f"{refused}. If the work needs that, {make}add --allow-write {shlex.quote(str(wanted))}"
