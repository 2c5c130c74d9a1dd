import shutil

from loopmode.store.layout import Layout
from loopmode.turn.environment import Environment


def test_an_agent_that_path_has_lost_is_found_with_the_node_beside_it(tmp_path, monkeypatch):
    for name in ("nvm/agent", "nvm/node", "system/node", "newer/agent"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch(0o700)
    paths = Layout.scratch(tmp_path / "data").site
    paths.create()

    def found(program, *folders):
        monkeypatch.setenv("PATH", ":".join(str(tmp_path / folder) for folder in folders))
        path = Environment.set_up(paths, tmp_path, agent=str(tmp_path / "nvm/agent")).inherited["PATH"]
        return shutil.which(program, path=path)

    assert found("node", "system") == str(tmp_path / "nvm/node")
    assert found("agent", "newer", "system") == str(tmp_path / "newer/agent")
