"""A model that is stuck inside a turn, with each agent that lets `loop` see it."""

import pytest

from tests.real.script import Step

REFRAIN = "Let me look at the parser once more. "


@pytest.mark.needs("streams")
def test_runaway_text_is_cut_and_forgotten_and_penalties_last_three_turns(agent, server):
    later = 4 if agent.adapter.abilities.sampling else 1
    turns = [agent.creating(f"{number}.txt") for number in range(later)]
    refrain, steps = Step(REFRAIN, repeat=1000, pace=0.03), iter([step for turn in turns for step in turn])
    server.play(lambda _: next(steps) if agent.log("turn_end") else refrain)  # An agent's own detector may ask again.

    agent.start("--context", "keep", "--max", 1 + later)

    runaway, rest = server.requests[0], [request for request in server.requests if request.step is not refrain]
    assert runaway.closed and runaway.characters_sent <= 2000
    assert agent.column("outcome") == ["stuck"] + ["progress"] * later
    assert not any(REFRAIN * 2 in request.text for request in rest)
    if agent.adapter.abilities.sampling:
        openings = [runaway, *rest[:: len(turns[0])]]
        assert [request.sampling.get("frequency_penalty") for request in openings] == [None, 0.5, 0.5, 0.5, None]


@pytest.mark.needs("tools")
def test_a_tool_loop_is_steered_twice_and_ended(agent, server):
    server.play(Step(shell="cat README.md"))

    agent.start("--max", 1)

    assert agent.column("outcome") == ["stuck"]
    assert len(server.requests) <= 20
    if agent.adapter.abilities.steers:
        assert server.requests[-1].text.count("going in circles") == 2


@pytest.mark.needs("tools")
def test_a_hung_command_is_killed_and_the_agent_carries_on(agent, server):
    write, say = agent.creating("hello.txt")
    # Not by position: the message about the timeout may make the agent drop a reply and ask again.
    server.play(Step(shell="sleep 600"), lambda _: say if (agent.path / "hello.txt").exists() else write)

    agent.start("--max", 1, "--set", "tool_timeout=4")

    assert len(agent.log("turn")) == 1
    assert agent.column("outcome") == ["progress"]
    if agent.adapter.abilities.steers:
        assert "timed out and was killed" in server.requests[-1].text
    assert not agent.processes()
