import pytest

from tests.memory.past import Past


@pytest.fixture
def past(project, monkeypatch):
    """A run's memory, built without a runner, in the project that `project.loop` reads."""
    monkeypatch.setenv("HOME", project.env["HOME"])
    monkeypatch.setenv("XDG_CONFIG_HOME", project.env["XDG_CONFIG_HOME"])
    monkeypatch.chdir(project.path)
    made = Past(project.path)
    yield made
    made.close()
