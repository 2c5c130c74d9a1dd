import os

import pytest

from tests.files.desk import Desk


@pytest.fixture
def desk(project, monkeypatch):
    """The project, worked on from inside this process."""
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "")
    return Desk(project)
