"""A turn's work survives a throttle and a full context, and what its subagents do is counted."""

import itertools
import time
from dataclasses import replace

import pytest

from tests.real.script import INPUT_TOKENS, Step

THROTTLE_SECONDS = 4
SUBAGENTS_TOKENS = 20_000
with_subagents = pytest.mark.only("claude", "codex", "opencode", "gemini", "copilot", "qwen")


def opening(agent):
    """A first response, after which the agent sends another request."""
    if agent.adapter.abilities.tools:
        return Step(shell="echo begun-$((6 * 7))")
    agent.write("helper.py", "begun-42\n")
    agent.commit()
    return Step("Please add helper.py")


def test_a_throttle_in_mid_turn_is_waited_out_in_the_same_conversation(agent, server):
    later = list(agent.creating("hello.txt"))

    def throttled(request):
        if time.time() < server.requests[1].time + THROTTLE_SECONDS:
            return Step(error="throttle", retry_seconds=1)
        return later.pop(0) if len(later) > 1 else later[0]

    server.play(opening(agent), throttled)

    agent.start("--max", 1)

    assert agent.column("files") == [["hello.txt"]]
    assert len(agent.log("turn")) == 1 and not agent.log("error")
    assert server.requests[1].step.error
    assert "begun-42" in server.requests[-1].text


@pytest.mark.only("pi", "claude", "codex", "opencode", "gemini", "copilot", "qwen")
def test_an_agent_that_gives_up_in_mid_turn_is_prompted_to_carry_on(agent, server):
    """No agent retries a 400, and this one is worded as an outage."""
    later = list(agent.creating("hello.txt"))
    outage = Step(error="unknown", refusal=(400, "The model is temporarily unavailable"))

    def failing_until_prompted(request):
        if "has been resumed" not in request.text:
            return outage
        return later.pop(0) if len(later) > 1 else later[0]

    server.play(opening(agent), failing_until_prompted)

    agent.start("--max", 1)

    assert agent.column("files") == [["hello.txt"]]
    assert len(agent.log("turn")) == 1 and not agent.log("error")
    assert "Create hello.txt" in server.requests[-1].text and "temporarily unavailable" in agent.notices()


@pytest.mark.needs("tools")
def test_a_context_that_fills_in_mid_turn_is_compacted_by_the_agent(agent, server):
    """Each read is said to take a fifth of the window, and the server refuses all seven at once."""
    window = getattr(agent.setup, "WINDOW_TOKENS", 128_000)
    write, say = agent.creating("hello.txt")
    steps = [*(Step(shell=f"seq {number}000000000 {number}000001600") for number in range(1, 8)), write, say]
    summary = "<summary><state_snapshot>Reading the numbers, to greet.</state_snapshot></summary>"
    server.side = Step(summary, input_tokens=window * 9 // 10)

    def read_on(request):
        reads = sum(f"{number}000001599" in request.text for number in range(1, 8))
        if reads > 6:
            return Step(error="overflow")
        step = steps.pop(0) if len(steps) > 1 else steps[0]
        return replace(step, input_tokens=window * reads // 5 - 500 if reads else INPUT_TOKENS)

    server.play(read_on)

    agent.start("--max", 1)

    assert agent.column("files") == [["hello.txt"]]
    assert len(agent.log("turn")) == 1 and not agent.log("error")
    assert agent.column("reply", "turn_end") == ["Created it."]
    assert "Reading the numbers" in server.requests[-1].text


def delegating(agent, server, subagents_step):
    """The agent hands its work to a subagent, whose requests `subagents_step(count)` answers until it gives None."""
    count, finished = itertools.count(), []
    is_subagents = getattr(agent.setup, "is_subagents", lambda request: "Create hello.txt" not in request.text)

    def answer(request):
        if is_subagents(request):
            if step := subagents_step(next(count)):
                return step
            finished.append(request)
            return getattr(agent.setup, "SUBAGENTS_LAST_STEP", Step("Helped."))
        return Step("Done.") if finished else getattr(agent.setup, "AWAITING_SUBAGENT", Step("Done."))

    server.play(Step(call=agent.setup.subagent("SUBTASK")), answer)


@with_subagents
def test_a_subagents_spend_counts_against_the_budget_in_mid_turn(agent, server):
    delegating(
        agent, server, lambda count: Step(shell=f"sleep 0.3; echo {count} > {count}.txt", input_tokens=SUBAGENTS_TOKENS)
    )

    agent.start("--max-tokens", 2 * SUBAGENTS_TOKENS)

    assert agent.status()["phase"] == "paused"
    assert 2 * SUBAGENTS_TOKENS <= agent.column("input_tokens", "turn_end")[0] <= 5 * SUBAGENTS_TOKENS
    assert len(server.requests) <= 8


@with_subagents
def test_a_busy_subagent_is_no_hung_tool_and_its_calls_are_seen(agent, server):
    delegating(agent, server, lambda count: count < 4 and Step(shell=f"sleep 1.5; echo {count} > {count}.txt"))

    agent.start("--max", 1, "--set", "tool_timeout=5")

    assert agent.column("files_changed") == [4] and "timed out" not in agent.notices()
    assert agent.column("tool_calls")[0] >= 4
    assert agent.column("reply", "turn_end") == ["Done."]


@with_subagents
def test_a_subagent_that_goes_in_circles_is_stopped(agent, server):
    delegating(agent, server, lambda count: count < 60 and Step(shell="cat README.md"))

    agent.start("--max", 1)

    assert agent.column("alarms", "turn_end")[0] and len(server.requests) <= 30
