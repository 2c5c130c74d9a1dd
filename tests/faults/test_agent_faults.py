"""Agents that hang, leak, lie, crash and flood."""

import json
import sys

import pytest

from tests.support.children import Brood
from tests.support.floods import FLOODS, peak_mb_in_flood
from tests.support.project import wait_for
from tests.support.shell_agents import WORK, emit, say, shell_agent, turns_taken

DONE = "LOOP_DONE: all of it"


@pytest.mark.parametrize(
    ("hang", "setting"),
    [("sleep 600", "idle_timeout"), ("while :; do date; sleep 0.1; done >&2", "turn_timeout")],
)
def test_a_hang_is_ended_and_the_run_goes_on(project, hang, setting):
    project.loop("start", "Work", "--max", 1, "--set", f"{setting}=1", *shell_agent(project, hang, WORK))
    error = project.log("error")[0]
    assert error["class"] == "transient"
    assert "timed out" in error["message"] and setting in error["message"]
    assert project.column("outcome") == ["progress"]
    assert project.processes() == []


@pytest.mark.parametrize(
    "quiet_work",
    ["for n in 1 2 3 4 5 6 7 8; do echo $n > work.txt; sleep 0.3; done", "yes > /dev/null & sleep 2.4"],
    ids=["changes files", "computes"],
)
def test_quiet_work_is_not_a_hang(project, quiet_work):
    agent = shell_agent(project, f"{quiet_work}; echo Finished.")
    project.loop("start", "Work", "--max", 1, "--set", "idle_timeout=1", *agent)
    assert project.log("error") == []


@pytest.mark.parametrize("who", ["agent", "check"])
def test_what_holds_the_pipe_neither_blocks_the_run_nor_survives(project, who):
    brood = Brood(project.base, stays=False)
    agent = shell_agent(project, f"{brood.command}; {WORK}" if who == "agent" else WORK)
    project.loop("start", "Work", "--max", 1, "--check", brood.command if who == "check" else "true", *agent)
    assert (project.column("outcome"), project.column("check")) == (["progress"], ["pass"])
    assert brood.alive() == []


def test_a_final_event_ends_the_turn_of_an_agent_that_never_exits(project):
    turn = f"touch made; {emit('text', text='Made it.')}; {emit('end')}; sleep 600"
    project.loop("start", "Work", "--max", 1, *shell_agent(project, turn, protocol="events"))
    assert (project.column("summary"), project.log("error"), project.processes()) == (["Made it."], [], [])


def test_an_agent_that_always_fails_is_retried_ever_more_slowly_and_never_counted(project):
    waits = ("--set", "backoff_base=0.1", "--set", "backoff_max=600")
    runner = project.spawn("start", "Work", "--max", 1, *waits, *shell_agent(project, "echo 503 broken >&2; exit 1"))
    wait_for(lambda: len(project.log("error")) >= 4)
    assert runner.poll() is None
    project.loop("stop")
    for doublings, error in enumerate(project.log("error")):
        assert 0.1 * 2**doublings <= error["wait_seconds"] <= 0.121 * 2**doublings
        assert "broken" in error["message"]
    assert project.log("iteration") == []
    assert turns_taken(project) <= len(project.log("error")) + 1


@pytest.mark.parametrize("act", ["true", "echo $((LOOP_ITERATION % 2)) > flag"], ids=["no change", "flips a file"])
def test_the_same_answer_again_and_again_is_stuck(project, act):
    project.loop("start", "Work", "--max", 6, *shell_agent(project, f"{act}; echo I looked into the parser."))
    assert project.column("outcome")[2:] == ["stuck"] * 4
    assert "reset" in project.column("reason")


def test_a_done_marker_without_work_completes_nothing(project):
    project.loop(
        "start", "Work", "--until-done", "--check", "false", "--max", 3, *shell_agent(project, say(DONE)), code=3
    )
    assert project.column("done") == [False] * 3


@pytest.mark.parametrize("reply", ["cat", say("I must not print LOOP_DONE: yet."), say(f'"{DONE}" comes later.')])
def test_a_quoted_marker_is_no_claim(project, reply):
    agent = shell_agent(project, f"{WORK}; {reply}")
    project.loop("start", f"Work, then say\n{DONE}", "--until-done", "--max", 2, *agent, code=3)
    assert "verify" not in project.column("reason")


@pytest.mark.parametrize("protocol", ["text", "events"])
def test_bad_bytes_and_a_megabyte_on_stderr(project, protocol):
    reply = say("Made it.") if protocol == "text" else emit("text", text="Made it.")
    turn = rf"printf '\377\376\303(\0\n{{\n[1]\n'; yes noise | head -c 1000000 >&2; touch made; {reply}"
    project.loop("start", "Work", "--max", 1, *shell_agent(project, turn, protocol=protocol))
    assert project.column("reply", "turn_end")[0].endswith("Made it.")
    assert (project.column("outcome"), project.log("error")) == (["progress"], [])


@pytest.mark.parametrize("flags", [(), ("--pty",)], ids=["pipe", "terminal"])
def test_a_220_kb_prompt_arrives_whole(project, flags):
    goal = " ".join(f"word{number:06}" for number in range(20_000))
    project.write("GOAL.md", goal)
    project.loop("start", "--max", 1, *flags, *shell_agent(project, "cat > ../prompt; touch made; echo Read it."))
    assert goal in (project.base / "prompt").read_text()


def test_a_question_under_a_terminal_ends_the_turn_unanswered(project):
    asks = "cat > /dev/null; printf 'Delete everything? [Y/n] '; read answer; touch ../answered"
    project.loop("start", "Work", "--max", 1, "--pty", *shell_agent(project, asks, WORK))
    assert "Delete everything?" in project.log("error")[0]["message"]
    assert not (project.base / "answered").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_keeps_the_runner_under_90_mb_and_its_result_is_read(project, flood):
    assert peak_mb_in_flood(project, flood) < 90
    assert project.column("markers", "turn_end") == [{"LOOP_DONE": "all of it"}]


def test_a_2_mb_event_is_read_whole(project):
    big = project.base / "big"
    big.write_text(json.dumps({"padding": "x" * 2_000_000, "type": "text", "text": DONE}) + "\n")
    project.loop("start", "Work", "--max", 1, *shell_agent(project, "cat ../big", protocol="events"))
    assert project.column("markers", "turn_end") == [{"LOOP_DONE": "all of it"}]
