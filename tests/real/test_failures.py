"""Every agent hands a failure of the first request to `loop` at once, and `loop` owns the waiting."""

from tests.real.script import UNKNOWN_REFUSAL, Step
from tests.support.project import wait_for

DONE_WHEN_CREATED = ("--check", "test -e hello.txt", "--until-done", "--max", 2)
FEW_REQUESTS = 4  # Left alone, the agents send up to 30.


def failing_until_logged(agent, fault, then):
    """One step that lasts for the whole of a failed turn, however many times the agent tries."""
    later = list(then)
    return lambda _: (later.pop(0) if len(later) > 1 else later[0]) if agent.log("error") else Step(error=fault)


def refused(server):
    return [request for request in server.requests if request.step.error]


def test_a_server_error_backs_off_and_recovers(agent, server):
    server.play(failing_until_logged(agent, "server", agent.creating("hello.txt")))

    agent.start(*DONE_WHEN_CREATED)

    assert agent.column("class", "error") == ["transient"]
    assert agent.column("reason") == ["recover"]
    assert len(refused(server)) <= FEW_REQUESTS + getattr(agent.setup, "UNSEEN_RETRIES", 0)


def test_a_usage_limit_is_waited_out(agent, server):
    server.play(failing_until_logged(agent, "limit", agent.creating("hello.txt")))
    runner = agent.launch(*DONE_WHEN_CREATED, "--set", "backoff_base=5m", "--set", "backoff_max=5m")

    [error] = wait_for(lambda: agent.log("error"), 120)

    assert error["class"] == "limit"
    assert error["wait_seconds"] >= 60
    assert agent.status()["phase"] == "waiting"
    assert len(server.requests) <= FEW_REQUESTS
    agent.loop("resume")
    assert runner.wait(120) == 0
    assert agent.column("iteration") == [1]


def test_a_refused_key_at_the_start_exits_with_the_fix(agent, server):
    server.play(Step(error="key"))

    done = agent.start(code=2)

    assert agent.adapter.login in " ".join((done.stdout + done.stderr).split())
    assert not agent.log("iteration")
    assert len(server.requests) <= FEW_REQUESTS
    assert not agent.processes()


def test_an_overflow_starts_a_new_conversation(agent, server):
    server.play(*agent.creating("first.txt"), failing_until_logged(agent, "overflow", agent.creating("hello.txt")))

    agent.start(*DONE_WHEN_CREATED, "--context", "keep")

    assert agent.column("class", "error") == ["overflow"]
    opening, overflowing, last = server.requests[0], refused(server)[0], server.requests[-1]
    one_prompt = opening.text.count("Create hello.txt")
    assert last.text.count("Create hello.txt") == one_prompt < overflowing.text.count("Create hello.txt")


def test_stop_in_mid_turn_leaves_no_process(agent, server):
    has_tools = agent.adapter.abilities.tools
    server.play(agent.pausing("tool") if has_tools else Step("Thinking about it", stall=True))
    runner = agent.launch()
    if has_tools:
        agent.wait_for_pause("tool")
    else:
        wait_for(lambda: server.requests, 120)

    agent.loop("stop")

    assert runner.wait(60) == 0
    assert not agent.processes()
    assert agent.status()["phase"] == "stopped"


def test_an_unknown_refusal_ends_the_start_at_its_third_time_with_the_providers_words(agent, server):
    server.play(Step(error="unknown"))

    done = agent.start(code=2)

    assert UNKNOWN_REFUSAL in " ".join((done.stdout + done.stderr).split())
    assert agent.column("class", "error") == ["transient", "transient", "fatal"]


def test_the_providers_words_outrank_a_status_that_means_a_bad_key(agent, server):
    server.play(Step(error="unknown", refusal=(403, "You've reached your usage limit for this billing cycle.")))
    agent.launch()

    assert wait_for(lambda: agent.log("error"), 120)[0]["class"] == "limit"
