"""Telling a failed turn from a good one, and what each class of failure costs."""

import json
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.project import wait_for
from tests.support.shell_agents import WORK, emit, say, shell_agent, turns_taken

QUICK_PROBES = ("--set", "limit_probe=0.05")
LIMIT = "You've hit your limit · resets 5pm (Europe/Vilnius)"


def test_failed_turns_are_classed_and_are_no_iterations(project):
    failures = {
        say(LIMIT): "limit",
        say("API Error: 500"): "transient",
        f"{say('Prompt is too long')}; exit 1": "overflow",
        f"""{say('{"error":{"message":"You have exhausted your daily quota"}}')}; exit 1""": "limit",
        f"{say('Invalid API key')} >&2; exit 1": "fatal",
        "true": "transient",
        "kill -9 $$": "transient",
    }
    project.loop("start", "Work", "--max", 2, *QUICK_PROBES, *shell_agent(project, WORK, *failures, WORK))
    assert project.column("class", "error") == list(failures.values())
    assert "daily quota" in project.column("message", "error")[3]
    assert (project.column("reason"), project.column("stuck_streak")) == (["first", "recover"], [0, 0])


def test_an_error_event_outranks_exit_0_and_a_claim(project):
    turn = f"{emit('text', text='LOOP_DONE: yes')}; {emit('error', message='overloaded_error')}; {emit('end')}"
    agent = shell_agent(project, turn, f"touch made; {emit('text', text='Made it.')}", protocol="events")
    project.loop("start", "Work", "--max", 1, "--until-done", *agent, code=3)
    assert (project.column("class", "error"), project.column("summary")) == (["transient"], ["Made it."])


def test_a_turn_that_failed_after_working_is_counted_and_its_failure_handled(project):
    project.loop("start", "Work", "--max", 2, *shell_agent(project, f"{WORK}; echo fetch failed; exit 1", WORK))
    assert (project.column("outcome"), project.column("class", "error")) == (["progress"] * 2, ["transient"])
    assert turns_taken(project) == 2


def test_talk_of_limits_in_a_good_turn_is_no_failure(project):
    talk = say("Read about @upstash/ratelimit and the 5-hour limit in lines 418-429.")
    project.loop("start", "Work", "--max", 2, *shell_agent(project, talk, f"touch made; {say(LIMIT)}"))
    assert project.log("error") == []


def test_a_reply_that_the_model_is_known_to_have_written_is_no_failure(project):
    reply = emit("text", text="API Error: 401 Unauthorized")
    turns = (f"{reply}; {emit('usage', output_tokens=9)}", f"touch made; {reply}")
    project.loop("start", "Work", "--max", 2, *shell_agent(project, *turns, protocol="events"))
    assert project.log("error") == []


@pytest.mark.parametrize(("reply", "turns"), [("Invalid API key", 3), ("Error: Invalid API key", 1)])
def test_a_reply_is_fatal_by_its_label_or_by_repetition(project, reply, turns):
    done = project.loop("start", "Work", *shell_agent(project, say(reply)), code=2)
    assert turns_taken(project) == turns and "Log in" in done.stdout + done.stderr


def test_overage_that_shows_while_a_throttle_is_waited_out_ends_the_turn(project):
    usage = {"total": {"totalTokens": 2}, "last": {"inputTokens": 1, "outputTokens": 1}}
    limits = {"primary": {"usedPercent": 100, "resetsAt": None}, "credits": {"hasCredits": True}}
    failed = {"id": "t", "status": "failed", "error": {"message": "Overloaded"}}
    messages = [
        {"method": "thread/tokenUsage/updated", "params": {"threadId": "", "tokenUsage": usage}},
        {"method": "turn/completed", "params": {"turn": failed}},
        {"method": "account/rateLimits/updated", "params": {"rateLimits": limits}},
    ]
    turn = "; ".join(say(json.dumps(message)) for message in messages) + "; cat > /dev/null"
    project.spawn("start", "Work", *shell_agent(project, turn, protocol="codex"))
    error = wait_for(lambda: project.log("error"))[0]
    assert error["class"] == "limit" and "allow_overage" in error["message"]


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "America/Los_Angeles"])
def test_a_limit_is_waited_out_to_a_minute_past_its_local_time_and_stop_ends_the_wait(project, zone):
    reset = (datetime.now(UTC) + timedelta(minutes=20)).replace(second=0, microsecond=0)
    message = f"You've hit your limit · resets {reset.astimezone(ZoneInfo(zone)):%I:%M%p}"
    runner = project.spawn("start", "Work", *shell_agent(project, say(message)), env={**project.env, "TZ": zone})
    (error,) = wait_for(lambda: project.log("error"))
    woken = datetime.fromisoformat(error["ts"]) + timedelta(seconds=error["wait_seconds"])
    assert timedelta(seconds=59) < woken - reset < timedelta(seconds=90)
    status = project.status()
    assert status["phase"] == "waiting"
    assert timedelta(0) <= datetime.fromisoformat(status["wait_until"]) - reset < timedelta(seconds=90)
    project.loop("stop")
    assert (runner.wait(60), turns_taken(project)) == (0, 1)


def test_a_reset_in_the_recent_past_is_a_short_wait(project):
    message = f"Claude AI usage limit reached|{int(time.time()) - 300}"
    project.loop("start", "Work", "--max", 1, *shell_agent(project, say(message), WORK))
    assert project.column("class", "error") == ["limit"]
    assert project.column("wait_seconds", "error")[0] < 1


def test_a_short_throttle_is_waited_out_as_it_asks(project):
    throttle = f"{say('429 Too Many Requests. Try again in 800ms.')}; exit 1"
    project.loop("start", "Work", "--max", 1, *shell_agent(project, throttle, WORK))
    assert project.column("class", "error") == ["transient"]
    assert 0.7 < project.column("wait_seconds", "error")[0] < 2


def test_a_limit_during_prepare_is_waited_out(project):
    agent = shell_agent(project, say(LIMIT), "echo Objective > GOAL.md; echo GOAL_READY: yes")
    project.loop("goal", "Work", *QUICK_PROBES, *agent)
    project.loop("prepare")
    assert (project.column("class", "error"), project.read("GOAL.md")) == (["limit"], "Objective\n")


def test_secrets_reach_no_log_output_or_prompt(project):
    secret = "hunter2-hunter2"
    turns = ("echo $MY_TOKEN >&2; exit 1", "cat >> ../prompts; echo Used $MY_TOKEN.")
    flags = ("--max", 2, "--check", "echo $MY_TOKEN; false", *shell_agent(project, *turns))
    done = project.loop("start", "Work", *flags, env={"MY_TOKEN": secret})
    kept = [path for path in project.data.rglob("*") if path.is_file()]
    assert [path for path in (*kept, project.base / "prompts") if secret.encode() in path.read_bytes()] == []
    assert secret not in done.stdout + done.stderr
    assert "[masked]" in (project.base / "prompts").read_text()
