"""The `agent` fixture runs a test once for each preset. Two marks narrow that:

@pytest.mark.needs("steers")   only the agents that declare these abilities
@pytest.mark.only("pi")        only these agents
"""

import pytest

from loopmode.agents.registry import PRESETS
from tests.real.harness import AgentProject
from tests.real.server import ModelServer


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*abilities): runs with the agents that declare these abilities")
    config.addinivalue_line("markers", "only(*agents): runs with these agents")


def pytest_generate_tests(metafunc):
    if "agent" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        needs = [ability for mark in metafunc.definition.iter_markers("needs") for ability in mark.args]
        able = [name for name in PRESETS if all(getattr(PRESETS[name].abilities, ability) for ability in needs)]
        chosen = [pytest.param(name, marks=pytest.mark.agents) for name in (only.args if only else able)]
        metafunc.parametrize("agent", chosen, indirect=True)


@pytest.fixture
def server():
    with ModelServer() as made:
        yield made


@pytest.fixture
def agent(request, tmp_path, server):
    made = AgentProject(tmp_path, request.param, server)
    yield made
    made.close()
