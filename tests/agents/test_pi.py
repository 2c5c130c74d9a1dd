import json
from pathlib import Path

import pytest

from loopmode.agents.base import Attachment, Sampling
from loopmode.core import events
from tests.agents.replay import adapter, events_of, line, only, replay, sent, trace

SETTLED = line(type="agent_settled")
USAGE = {"input": 1, "cacheRead": 20, "cacheWrite": 300, "output": 4, "totalTokens": 325, "cost": {"total": 0.5}}


def bridge(name, value):
    return line(type="extension_ui_request", method="setStatus", statusKey=f"loop-{name}", statusText=json.dumps(value))


def taken(disposition):
    return line(type="response", id="prompt", success=True, data={"disposition": disposition})


def responded(reason, **fields):
    return line(type="message_end", message={"role": "assistant", "stopReason": reason, **fields})


def running():
    pi = adapter("pi")
    pi.prompt("Work")
    pi.feed(taken("started"))
    return pi


def test_a_turn_from_its_opening_to_its_end():
    pi = adapter("pi", model="work", keep=True, sampling=Sampling())
    outputs = pi.open() + pi.feed(trace("pi", "open-and-write"))

    commands = [command["type"] for command in sent(outputs)]
    found = events_of(outputs)
    assert commands == ["get_state", "switch_session", "get_available_models", "set_model", "prompt"]
    assert found[:2] == [events.Conversation(sent(outputs)[1]["sessionPath"]), events.Ready("mock/worker-1")]
    assert [result.wrote for result in only(events.ToolResult, found)] == [True]
    assert "".join(text.text for text in only(events.Text, found)) == "Créé ✓\u2028 LOOP_DONE: x"
    assert [usage.input_tokens for usage in only(events.Usage, found)] == [100, 100]
    assert only(events.End, found) == [found[-1]] == [events.End()]


def test_a_standby_serves_any_model_conversation_and_sampling():
    other = adapter("pi", role="rescue", model="big", keep=True, conversation="old", sampling=Sampling())

    assert other.command("Another prompt") == adapter("pi").command("")


def test_a_checkpoint_has_no_tools_and_no_skills():
    argv = adapter("pi", role="checkpoint", skills=Path("/skills")).command("").argv

    assert "--no-tools" in argv and "/skills" not in argv


def test_its_own_retry_is_cancelled_and_the_error_is_final_only_once_it_settles():
    outputs = adapter("pi").feed(trace("pi", "retry-cancelled"))

    assert sent(outputs)[-1]["type"] == "abort_retry"
    assert [type(event) for event in events_of(outputs)[-2:]] == [events.Error, events.End]
    assert not only(events.Usage, outputs)
    assert not only(events.Error, replay("pi", trace("pi", "retry-recovered")))


def test_work_under_way_is_retried_by_pi_unless_it_would_not_wait_long_enough():
    pi = running()
    retry = line(type="auto_retry_start", attempt=1, delayMs=2000)
    pi.feed(responded("toolUse") + responded("error", errorMessage="502"))
    assert pi.feed(retry) == [events.Retrying("502")]

    pi.feed(bridge("refused", [429, 30]) + responded("error", errorMessage="429"))
    assert sent(pi.feed(retry))[0]["type"] == "abort_retry"


@pytest.mark.parametrize(
    "message",
    [
        {"type": "message_end", "message": {"role": "toolResult", "usage": USAGE}},
        {"type": "entry_appended", "entry": {"type": "usage", "kind": "cache_warm", "usage": USAGE}},
        {"type": "compaction_end", "result": {"usage": USAGE}},
    ],
)
def test_spend_outside_the_models_responses_counts(message):
    assert replay("pi", line(**message)) == [events.Usage(321, 4, 0.5)]


def test_a_tool_that_reports_progress_or_makes_calls_is_not_hung_and_a_shell_may_be():
    def tool(stage, name, **fields):
        return replay("pi", line(type=f"tool_execution_{stage}", toolCallId="1", toolName=name, **fields))

    assert tool("update", "subagent") == [events.ToolStatus("1", "running")]
    assert tool("update", "bash") == []
    assert tool("start", "bash", parentToolCallId="0")[0] == events.ToolStatus("0", "waiting")


def test_paid_overage_is_a_limit():
    assert replay("pi", bridge("overage", 2e9))[0].kind == "limit"


@pytest.mark.parametrize(("model", "chosen"), [("mock/m:high", "m"), ("mock/tagged:low", "tagged:low")])
def test_a_thinking_level_is_no_part_of_a_models_name_unless_the_list_says_so(model, chosen):
    pi, models = adapter("pi", model=model), [{"provider": "mock", "id": name} for name in ("m", "tagged:low")]

    [request] = sent(pi.feed(line(type="response", id="get_available_models", success=True, data={"models": models})))

    assert request["modelId"] == chosen
    assert pi.command("").argv[-2:] == ("--thinking", model.rpartition(":")[2])


def test_a_limit_carries_the_header_that_pi_hides():
    [error] = only(events.Error, replay("pi", trace("pi", "usage-limit")))

    assert (error.status, error.retry_seconds) == (429, 3600)


def test_cached_input_counts():
    assert replay("pi", responded("stop", usage=USAGE)) == [events.Usage(321, 4, 0.5), events.MessageEnd()]


def test_steering_that_just_misses_the_run_holds_the_end_back_until_it_is_answered():
    pi = running()
    pi.steer("Also this")

    assert pi.feed(SETTLED + taken("started")) == []
    assert pi.feed(SETTLED) == [events.End()]


def test_steering_that_joins_the_run_ends_with_it():
    pi = running()
    pi.steer("Also this")

    assert pi.feed(taken("queued")) == []
    assert pi.feed(SETTLED) == [events.End()]


def test_a_reply_cut_at_the_output_limit_can_be_continued():
    pi = running()
    assert pi.feed(responded("length") + SETTLED)[-1] == events.End("length")

    pi.prompt("Go on")

    assert pi.feed(taken("started") + responded("stop") + SETTLED) == [events.MessageEnd(), events.End()]


def test_a_prompt_that_starts_no_run_still_ends_the_turn():
    refused = line(type="response", id="prompt", success=False, error="No API key found")

    assert replay("pi", refused) == [events.Error("No API key found"), events.End()]
    assert replay("pi", taken("handled")) == [events.End()]


def test_a_prompt_is_never_a_command_and_carries_only_images():
    files = Attachment(Path("a.png"), "image/png", "QUJD"), Attachment(Path("b.txt"), "text/plain")

    [prompt] = sent(adapter("pi").prompt("/tmp is full", files))

    assert prompt["message"] == "\u200b/tmp is full"
    assert prompt["images"] == [{"type": "image", "mimeType": "image/png", "data": "QUJD"}]


def test_a_dialog_is_declined_and_a_notification_is_not_answered():
    outputs = adapter("pi").feed(trace("pi", "dialog"))

    assert [(reply["type"], reply["cancelled"]) for reply in sent(outputs)] == [("extension_ui_response", True)]


def test_a_silent_exit_at_startup_is_fatal_and_a_later_one_is_a_crash():
    error, _ = replay("pi", code=0)

    assert error.kind == "fatal" and "--no-extensions" in error.message
    assert replay("pi", code=-9) == []
    assert replay("pi", line(type="response", id="get_state", success=True, data={}), code=1) == []
