"""What every agent does when nothing goes wrong."""

import json

import pytest

from tests.real.script import INPUT_TOKENS, OUTPUT_TOKENS, Step
from tests.support.project import wait_for

CONFIGURATION = ("settings.json", "config.toml", "opencode.json", ".aider.conf.yml")


def configuration(agent, known=()):
    """The content of the files in `known`, and of any file that is named like an agent's settings."""
    files = {
        *known,
        *(path for name in CONFIGURATION for path in agent.base.rglob(name) if agent.data not in path.parents),
    }
    return {path: path.read_bytes() for path in files}


def test_an_edit_reaches_verified_completion_and_nothing_else_changes(agent, server):
    written_by_the_user = [agent.path / ".git/config", *(path for path in agent.home.rglob("*") if path.is_file())]
    before = configuration(agent, written_by_the_user)
    server.play(*agent.creating("hello.txt", say="LOOP_DONE: greeted"))

    agent.start("--check", "grep -q hello hello.txt", "--until-done", "--commit", "--max", 2)

    [iteration] = agent.log("iteration")
    assert (iteration["outcome"], iteration["check"], iteration["files"]) == ("progress", "pass", ["hello.txt"])
    assert agent.column("markers", "turn_end") == [{"LOOP_DONE": "greeted"}]
    assert iteration["tool_calls"] == (1 if agent.adapter.abilities.tools else None)
    assert {request.model for request in server.requests} == {agent.served_as(0)}
    assert agent.git("ls-tree", "-r", "--name-only", "HEAD").split() == ["README.md", "hello.txt"]
    assert configuration(agent, written_by_the_user) == before
    assert not agent.processes()


@pytest.mark.needs("resumes")
def test_a_kept_conversation_remembers_and_each_turn_is_paid_for_once(agent, server):
    turns = [agent.creating(f"{name}.txt", content=f"content of {name}\n") for name in ("one", "two", "six")]
    server.play(*(step for turn in turns for step in turn))

    agent.start("--context", "keep", "--max", 3)

    assert "content of one" in server.requests[-1].text
    first, *later = agent.log("iteration")
    abilities, replies = agent.adapter.abilities, len(turns[0])
    assert [iteration["outcome"] for iteration in later] == ["progress", "progress"]
    assert [iteration["output_tokens"] for iteration in later] == [first["output_tokens"]] * 2
    assert (first["output_tokens"] is not None, first["cost_usd"] is not None) == (abilities.tokens, abilities.cost)
    if abilities.tokens and not getattr(agent.setup, "ESTIMATES_TOKENS", False):
        assert (later[-1]["input_tokens"], first["output_tokens"]) == (INPUT_TOKENS * replies, OUTPUT_TOKENS * replies)
    if abilities.cost:
        prices = [it["cost_usd"] / (it["input_tokens"] + it["output_tokens"]) for it in (first, *later)]
        assert prices[0] > 0
        assert prices == pytest.approx([prices[0]] * 3, rel=0.4)
        assert agent.status()["cost_usd"] == pytest.approx(sum(agent.column("cost_usd")))


@pytest.mark.needs("tools")
def test_the_agents_shell_reaches_the_memory_of_the_run(agent, server):
    commands = (
        'loop note decision "Indent with tabs"',
        'loop spec add "Greet in Welsh"',
        "loop history search tabs --json > found.json",
    )
    server.play(Step(shell=" && ".join(commands)), Step("Noted."), Step("Nothing more."))

    agent.start("--max", 2)

    assert "Indent with tabs" in agent.read("found.json")
    assert "Greet in Welsh" in json.dumps(json.loads(agent.loop("spec", "list", "--json").stdout))
    fresh = server.requests[2].text
    assert "found.json" in fresh and "--json > found.json" not in fresh
    assert "Indent with tabs" in fresh and "Greet in Welsh" in fresh


@pytest.mark.needs("steers")
def test_steering_reaches_the_model_within_the_turn(agent, server):
    server.play(agent.pausing("first"), Step("Understood."))
    runner = agent.launch("--max", 1)
    agent.wait_for_pause("first")

    agent.loop("steer", "Use the blue theme")
    wait_for(lambda: agent.log("steering"))
    agent.release("first")

    assert runner.wait(120) == 0
    assert "Use the blue theme" not in server.requests[0].text
    assert server.requests[-1].text.count("Use the blue theme") == 1
    assert len(agent.log("turn")) == 1
