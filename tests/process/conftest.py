import os

import pytest

from loopmode.system.process import Keeper


@pytest.fixture
def keeper(tmp_path):
    with Keeper(str(tmp_path)) as started:
        yield started


@pytest.fixture
def env(tmp_path):
    return {"PATH": os.defpath, "HOME": str(tmp_path)}
