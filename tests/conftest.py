import pytest
from hypothesis import settings

from tests.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    """A git repository with one commit, a scratch HOME, and nothing of the machine's environment."""
    made = Project(tmp_path)
    yield made
    made.close()
