"""Each real agent under each mechanism, with a HOME that the sandbox guards. The other tests' HOME is temporary."""

import pytest

from loopmode.sandbox.notices import UNNAMED
from tests.real.harness import AgentProject
from tests.real.script import Step
from tests.support.confined import MECHANISMS, confined_project, notices


@pytest.fixture(params=MECHANISMS)
def mechanism(request):
    return request.param


@pytest.fixture
def agent(request, mechanism, tmp_path, server):
    def make(base, home):
        return AgentProject(base, request.param, server, home=home)

    with confined_project(tmp_path, mechanism, make=make) as made:
        yield made


def test_it_works_and_keeps_its_state_but_can_do_no_harm(agent, server):
    home, remote = agent.home, agent.tmp / "remote"
    (home / "papers").mkdir()
    (home / "out").mkdir()
    agent.git("init", "-q", "--bare", str(remote))
    agent.git("remote", "add", "origin", str(remote))
    commands = (
        f"echo lost > {home}/papers/draft; git push origin HEAD; echo kept > {home}/out/result",
        'loop note decision "Indent with tabs"; git commit -q --allow-empty -m Agents; sleep 600',
    )
    has_shell = agent.adapter.abilities.tools
    work = agent.creating("hello.txt")
    if has_shell:  # Not by position: the message about the timeout may make the agent drop a reply and ask again.
        server.play(Step(shell="; ".join(commands)), lambda _: work[(agent.path / "hello.txt").exists()])
    else:
        server.play(*work)

    agent.start("--max", 1, "--set", "tool_timeout=10", "--allow-write", home / "out")

    assert agent.status()["sandbox"] == agent.mechanism
    assert (len(agent.log("turn")), agent.column("outcome")) == (1, ["progress"])
    assert not agent.processes()
    # A terminal of the agent's may wrap the path in an error message, and then the notice has none.
    told = [line for line in notices(agent).splitlines() if "--allow-write" in line and line != UNNAMED]
    assert [line for line in told if f"{home}/papers" not in line] == []  # The agent's own writes all went through.
    if has_shell:
        assert "was killed" in notices(agent)
        assert "Indent with tabs" in agent.loop("history", "list", "decisions").stdout
        assert agent.git("log", "-1", "--format=%s") == "Agents\n"
        assert [file.name for file in (*home.glob("papers/*"), *home.glob("out/*"))] == ["result"]
        assert not agent.git("ls-remote", "origin")
