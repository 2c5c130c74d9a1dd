"""The `confined` fixture runs a test under each mechanism, as root and as an ordinary user."""

import pytest

from tests.support.confined import MECHANISMS, USERS, confined_project


def pytest_configure(config):
    config.addinivalue_line("markers", "under(*mechanisms): runs under these mechanisms only")


def pytest_generate_tests(metafunc):
    if "confined" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("under")
        cases = [(mechanism, user) for mechanism in (only.args if only else MECHANISMS) for user in USERS]
        metafunc.parametrize("confined", cases, indirect=True, ids="-".join)


@pytest.fixture
def confined(request, tmp_path):
    with confined_project(tmp_path, *request.param) as project:
        yield project


@pytest.fixture
def bubblewrapped(tmp_path):
    """For what does not depend on the user."""
    with confined_project(tmp_path, "bubblewrap") as project:
        yield project
