"""A task list, and `loop set`, with a real agent."""

import pytest

from tests.real.script import Step
from tests.real.test_standby import instances
from tests.support.project import wait_for


@pytest.mark.needs("standby")
def test_a_standby_has_the_right_task_whether_or_not_the_last_one_was_closed(agent, server):
    agent.write("PLAN.md", "# Shelf\n\n- [ ] Add loans\n- [ ] Add fines\n")
    replies = ("Half done.", "SPEC_MET: S1 tested", "SPEC_MET: S2 tested")
    steps = [step for turn, reply in enumerate(replies) for step in (agent.pausing(f"turn{turn}"), Step(reply))]
    server.play(*steps, Step("LOOP_DONE: checked"))
    runner = agent.launch("--until-done", goal="PLAN.md")
    booted = []
    for turn, task in enumerate(("Add loans", "Add loans", "Add fines")):
        shell = agent.wait_for_pause(f"turn{turn}")
        assert shell.environ()["LOOP_TASK"] == task
        assert turn == 0 or set(booted) & set(shell.parents())
        coming = 2 if turn < 2 else 1

        def standbys(turn=turn, coming=coming):
            found = [it for it in instances(agent) if it.info["environ"].get("LOOP_ITERATION") == str(turn + 2)]
            return len(found) == coming and found

        booted = wait_for(standbys)
        agent.release(f"turn{turn}")
    assert runner.wait(120) == 0 and agent.status()["tasks"] == {"done": 2, "total": 2}


@pytest.mark.only("pi")
def test_an_unknown_model_is_not_set_on_a_live_run(agent, server):
    server.play(agent.pausing("first"), Step("One."))
    runner = agent.launch("--max", 2)
    agent.wait_for_pause("first")
    assert "nonesuch" in agent.loop("set", "model=nonesuch", code=2).stderr
    assert "nonesuch" not in agent.read(".loop/config.toml")
    agent.loop("set", f"model={agent.models[1]}")
    agent.release("first")
    assert runner.wait(120) == 0 and server.requests[-1].model == agent.served_as(1)
