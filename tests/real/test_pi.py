"""Whole runs, and what is special to pi."""

import base64
import json

import pytest

from tests.real.script import Step
from tests.support.project import wait_for

pytestmark = pytest.mark.only("pi")

TESTS = """\
import unittest
import calc

class Calc(unittest.TestCase):
    def test_add(self): self.assertEqual(calc.add(2, 3), 5)
    def test_double(self): self.assertEqual(calc.double(4), 8)
"""
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def test_failing_tests_come_to_pass_through_an_outage_and_a_false_claim(agent, server):
    agent.write("calc.py", "def add(a, b):\n    return a - b\n")
    agent.write("test_calc.py", TESTS)
    agent.commit()
    fix = {"path": "calc.py", "edits": [{"oldText": "a - b", "newText": "a + b"}]}
    server.play(
        Step("Fixing add.", call=("edit", fix)),
        Step("LOOP_DONE: everything works"),
        *[Step(error="server")] * 3,
        Step(shell="printf '\\ndef double(a):\\n    return 2 * a\\n' >> calc.py"),
        Step(shell="python -m unittest"),
        lambda request: Step("LOOP_DONE: both pass" if "Ran 2 tests" in request.text else "They did not run."),
    )

    agent.start("--check", "python -m unittest", "--until-done", "--max", 3, goal="Make the tests pass")

    assert agent.column("check") == ["fail", "pass"]
    assert agent.column("class", "error") == ["transient"] * 3
    assert agent.column("reasons", "turn")[-1] == ["recover", "check_failed"]
    assert "has no attribute 'double'" in server.requests[-1].text
    assert agent.column("markers", "turn_end")[-1] == {"LOOP_DONE": "both pass"}
    assert agent.status()["phase"] == "done"


def test_a_kept_conversation_outgrows_a_small_window_several_times_and_completes(agent, server):
    empty = {name: [] for name in ("instructions", "state", "decisions", "failed", "files", "plan", "open")}
    server.side = Step(json.dumps(empty | {"state": [{"text": "Counting has begun", "sources": ["1.1"]}]}))
    server.window = 40_000

    def count_on(request):
        if request.body["messages"][-1]["role"] == "tool":
            return Step("Counted one more.")
        return Step(shell=f"echo {request.number} >> count.txt; seq {request.number}0000 {request.number}1200")

    server.play(count_on)

    agent.start("--context", "keep", "--check", "test $(wc -l < count.txt) -ge 10", "--until-done", "--max", 12)

    assert set(agent.column("class", "error")) == {"overflow"}
    assert len(agent.log("error")) >= 3
    assert any("Counting has begun" in request.text for request in server.requests)
    writers = [request for request in server.received if not request.main]
    assert all("supersedes" in request.text for request in writers), "pi wrote a summary of its own"
    assert agent.status()["phase"] == "done"


def test_prepare_rescue_and_fallback_each_use_their_own_model(agent, server):
    server.play(*agent.creating("GOAL.md", "# Greet\n", say="GOAL_READY: written"))
    agent.loop("goal", "Create hello.txt", *agent.flags, "--rescue-model", "rescuer", "--fallback-model", "SPARE")
    agent.loop("prepare", "--model", "planner")
    server.play(*[Step("Nothing to do.")] * 4, Step("NEXT: greet"), Step(error="limit"), *agent.creating("hello.txt"))
    idle = agent.server.requests[-1].number

    agent.loop("run", "--max", 6)

    assert {request.model for request in server.requests if request.number <= idle} == {"planner-1"}
    turns = [(turn["role"], turn["fallback"]) for turn in agent.log("turn")]
    served = [request.model for request in server.requests if request.number > idle]
    assert ("rescue", False) in turns and turns[-1] == ("run", True)
    assert served == ["worker-1"] * 4 + ["rescuer-1", "worker-1", "spare-1", "spare-1"]
    assert agent.log("error")[0]["fallback_for"] >= 3000  # From Retry-After, which only the bridge can see.


@pytest.mark.parametrize(("model", "named"), [("er-1", "mock/planner-1"), ("mock/typo", "mock/worker-1")])
def test_an_ambiguous_or_unknown_model_is_refused_with_the_candidates(agent, server, model, named):
    done = agent.start("--model", model, code=2)

    assert named in done.stdout + done.stderr
    assert not server.received


def test_one_failed_request_in_mid_turn_does_not_cost_the_turn(agent, server):
    server.play(Step(shell="ls"), Step(error="server"), *agent.creating("hello.txt"))

    agent.start("--max", 1)

    assert agent.column("outcome") == ["progress"]
    assert not agent.log("error")


def test_an_outage_leaves_one_note_in_a_kept_conversation(agent, server):
    server.play(*agent.creating("a.txt"), *[Step(error="server")] * 3, *agent.creating("b.txt"))

    agent.start("--context", "keep", "--max", 2)

    assert server.requests[-1].text.count("The last turn failed") == 1
    assert len(server.requests) == 2 + 3 + 2


def test_the_model_is_offered_the_skills_and_is_shown_an_attached_image(agent, server):
    (agent.base / "dot.png").write_bytes(base64.b64decode(PIXEL))
    server.play(agent.pausing("first"), Step("Seen."))
    runner = agent.launch("--max", 1)
    agent.wait_for_pause("first")

    agent.loop("steer", "Look at this", "--attach", agent.base / "dot.png")
    wait_for(lambda: agent.log("steering"))
    agent.release("first")

    assert runner.wait(60) == 0
    assert "loop/SKILL.md" in server.requests[0].text
    assert "data:image/png;base64," in server.requests[-1].text


def install_extension(agent, event, body):
    path = agent.home / ".pi/agent/extensions/mine.js"
    path.parent.mkdir()
    path.write_text(f'export default (pi) => pi.on("{event}", async (_, ctx) => {{ {body} }});')


def test_a_question_from_an_extension_is_declined(agent, server):
    install_extension(agent, "tool_call", 'return { block: !(await ctx.ui.confirm("Allow it?", "")) };')
    server.play(*agent.creating("hello.txt"))

    agent.start("--max", 1)

    assert not (agent.path / "hello.txt").exists()
    assert any("Allow it?" in message for message in agent.column("message", "notice"))


def test_a_broken_extension_is_a_setup_fault(agent, server):
    install_extension(agent, "tool_call", "this is not JavaScript")

    done = agent.start(code=2)

    assert "mine.js" in done.stdout + done.stderr


def test_no_login_is_a_setup_fault(agent, server):
    (agent.home / ".pi/agent/models.json").unlink()

    done = agent.loop("start", "Create hello.txt", code=2)

    assert "/login" in done.stdout + done.stderr
