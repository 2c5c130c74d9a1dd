import os
import signal

import pytest
from hypothesis import settings

from loopmode.process.spawn import Spawner
from tests.support import confined
from tests.support.desk import Desk
from tests.support.past import Past
from tests.support.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Give a handler to the signals that nohup or `&` have set to be ignored, so that no runner inherits that."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"sandbox: the runs of these tests had {confined.in_force()} by default")


@pytest.fixture(scope="session", autouse=True)
def scratch_state_folder(tmp_path_factory):
    """Keeps the runs that tests make inside this process out of the user's own state folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def project(tmp_path):
    """A git repository with one commit, a scratch HOME, and nothing of the machine's environment."""
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture
def spawner(tmp_path):
    with Spawner(str(tmp_path)) as started:
        yield started


@pytest.fixture
def env(tmp_path):
    return {"PATH": os.defpath, "HOME": str(tmp_path)}


@pytest.fixture
def desk(project, spawner, monkeypatch):
    """The project, worked on from inside this process."""
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "")
    return Desk(project, spawner)


@pytest.fixture
def past(project, monkeypatch):
    """A run's memory, built without a runner, in the project that `project.loop` reads."""
    monkeypatch.setenv("HOME", project.env["HOME"])
    monkeypatch.setenv("XDG_CONFIG_HOME", project.env["XDG_CONFIG_HOME"])
    monkeypatch.chdir(project.path)
    made = Past(project.path)
    yield made
    made.close()
