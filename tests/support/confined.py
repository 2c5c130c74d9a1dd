"""A scratch project inside a scratch HOME that lies outside the temporary folders, since those stay writable."""

import functools
import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from loopmode.sandbox import bubblewrap, landlock
from tests.support.project import LOOP, Project

MECHANISMS = ("bubblewrap", "landlock")
USERS = ("root", "user")
OWN_USER = "user" if os.geteuid() else "root"
# A user namespace makes whoever runs the tests the other kind of user, with that kind's capabilities.
BECOME = {"root": ("--map-root-user", "--mount"), "user": ("--map-user=1000", "--map-group=1000")}


def _as(user):
    return [] if user == OWN_USER else [shutil.which("unshare") or "unshare", *BECOME[user]]


@functools.cache
def why_not(mechanism, user=OWN_USER):
    """Why this machine cannot run a mechanism for this kind of user, if it cannot."""
    if mechanism == "bubblewrap":
        return bubblewrap.probe([*_as(user), "bwrap", *bubblewrap.BARE])
    if landlock.version() < landlock.SIGNALS_VERSION:
        return f"this kernel has no Landlock of version {landlock.SIGNALS_VERSION}"
    return bubblewrap.probe(_as(user)) if _as(user) else None


def in_force():
    """What the tests' runs get by default on this machine."""
    if not why_not("bubblewrap"):
        return "bubblewrap"
    return "landlock" if landlock.version() >= landlock.OLDEST_VERSION else "none"


@contextmanager
def lasting_folder():
    with tempfile.TemporaryDirectory(prefix=".loop-test-", dir=Path.home()) as folder:
        if any(Path(folder).resolve().is_relative_to(place) for place in ("/tmp", "/var/tmp", tempfile.gettempdir())):
            pytest.skip("this user's home folder is a temporary one")
        yield Path(folder).resolve()


@contextmanager
def confined_project(base, mechanism, user=OWN_USER, make=Project):
    """Yields a project under one mechanism. `make(base, home=...)` makes it."""
    if reason := why_not(mechanism, user):
        pytest.skip(f"no {mechanism} for {user}: {reason}")
    with lasting_folder() as folder:
        project = make(base, home=folder / "home")
        project.mechanism = mechanism
        if mechanism == "landlock":
            (project.bin / "bwrap").unlink(missing_ok=True)
        project.command = [*_as(user), LOOP]
        try:
            yield project
        finally:
            project.close()


def tries(project, commands, *flags):
    """Have an agent run each command in one turn. Returns the names of those that succeeded."""
    results = project.base / "results"
    results.write_text("")
    steps = [f"( {command} ) && echo {name} >> {shlex.quote(str(results))}" for name, command in commands.items()]
    project.loop("start", "Try things", *project.agent({"sh": steps, "say": "Tried."}), "--max", 1, *flags)
    assert len(project.log("iteration")) == 1
    return set(results.read_text().split())


def notices(project):
    return "\n".join(project.column("message", "notice"))


def shell(project, command):
    """Run a command outside the sandbox, to set a test up."""
    return subprocess.check_output(command, shell=True, cwd=project.path, env=project.env, text=True)
