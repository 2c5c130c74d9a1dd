from loopmode.store.layout import Layout
from tests.support.project import wait_for


def test_a_reload_during_a_check_waits_for_its_result(project):
    gate = project.base / "gate"
    check = f"test ! -f n || {{ touch {gate}.reached; until test -f {gate}; do sleep 0.02; done; }}"
    runner = project.spawn(
        "start", "Work", "--check", check, "--max", 1, *project.agent({"sh": "touch n", "say": "Ok"})
    )
    wait_for(gate.with_suffix(".reached").exists)
    reload = project.spawn("reload")
    requests = Layout(project.path).requests
    wait_for(lambda: requests.exists() and "[]" in requests.read_text())  # The runner has taken the request in.
    gate.touch()
    assert (runner.wait(), reload.wait()) == (0, 0)
    assert [line["event"] for line in project.log()][-3:] == ["iteration", "reload", "stop"]


def test_detach_is_never_stored(project):
    runner = project.spawn("start", "Work", "--max", 1, *project.agent({"hang": True}, {"say": "Ok"}))
    wait_for(project.turns)
    runner.terminate()
    runner.wait()
    project.loop("resume", "--if-interrupted", "--detach")
    assert "detach =" not in project.read(".loop/config.toml")
