"""The presets but pi and aider on what they really printed, and the parts that they share."""

from itertools import pairwise
from pathlib import Path

import pytest

from loopmode.agents.meter import Meter
from loopmode.agents.models import complete
from loopmode.core.events import (
    Announcement,
    Conversation,
    End,
    Error,
    MessageEnd,
    Ready,
    Remark,
    Retrying,
    ToolCall,
    ToolResult,
    ToolStatus,
    Usage,
)
from loopmode.turn.tally import Tally
from tests.agents.replay import adapter, events_of, line, only, sent, trace

SIX = ("claude", "codex", "opencode", "gemini", "copilot", "qwen")


def played(agent, name):
    reader = adapter(agent)
    reader.prompt("Work")
    return events_of(reader.feed(trace(agent, name)))


def tally(events):
    total = Tally()
    for event in events:
        total.add(event)
    return total


@pytest.mark.parametrize("agent", SIX)
def test_each_call_and_each_token_counts_once_and_the_reply_is_the_last_message(agent):
    events = played(agent, "edit")
    total, (write, shell) = tally(events), only(ToolCall, events)

    assert "/project/hello.txt" in write.args.values()
    assert shell.args["command"] == "cat hello.txt; exit 3"
    assert [result.id for result in only(ToolResult, events)] == [write.id, shell.id]
    assert [result.wrote for result in only(ToolResult, events)] == [True, None]
    assert only(ToolResult, events)[1].error == (agent != "gemini")  # Gemini shows no exit code.
    assert (total.reply, total.error, events[-1]) == ("All is done here now.", None, End())
    assert (total.spend.input_tokens, total.spend.output_tokens) == (300, 60)
    assert total.spend.cost_usd == pytest.approx({"claude": 0.0024, "opencode": 0.0018}.get(agent))
    assert only(Usage, events[: events.index(only(ToolResult, events)[1])]), "nothing was counted in mid-turn"


@pytest.mark.parametrize(
    ("agent", "name", "kind", "status"),
    [
        ("claude", "bad-key", None, 401),
        ("claude", "unknown-model", "fatal", 404),
        ("claude", "overflow", "overflow", 400),
        ("claude", "subscription-limit", "limit", 429),
        ("claude", "overage", "limit", None),
        ("claude", "lost-conversation", None, None),
        ("codex", "bad-key", None, 401),
        ("codex", "unknown-model", "fatal", None),
        ("codex", "overflow", "overflow", None),
        ("codex", "usage-limit", "limit", None),
        ("codex", "outage", None, None),
        ("opencode", "bad-key", None, 401),
        ("opencode", "unknown-model", None, 404),
        ("opencode", "overflow", "overflow", None),
        ("gemini", "bad-key", None, 401),
        ("gemini", "unknown-model", None, 404),
        ("gemini", "overflow", None, 400),
        ("gemini", "usage-limit", None, 429),
        ("copilot", "bad-key", None, 401),
        ("copilot", "usage-limit", None, 429),
        ("qwen", "usage-limit", None, 429),
    ],
)
def test_a_failure_carries_its_typed_fields_and_only_an_error_ends_the_turn(agent, name, kind, status):
    events = played(agent, name)
    error = only(Error | Retrying, events)[0]

    assert (error.kind, error.status) == (kind, status)
    assert (events[events.index(error) + 1 :][:1] == [End()]) == isinstance(error, Error)


def test_a_limit_carries_its_reset():
    assert only(Error, played("claude", "subscription-limit"))[0].reset_at > 1e9
    assert only(Error, played("claude", "overage"))[0].reset_at > 1e9
    assert only(Retrying, played("opencode", "usage-limit"))[0].retry_seconds == pytest.approx(3600, abs=5)


def test_overage_that_is_allowed_is_only_announced():
    events = events_of(adapter("claude", allow_overage=True).feed(trace("claude", "overage")))

    assert not only(Error, events) and "overage" in only(Announcement, events)[0].message


def test_one_quick_retry_is_left_to_the_agent():
    total = tally(played("claude", "retry-recovered"))

    assert (total.reply, total.error) == ("Recovered.", None)


@pytest.mark.parametrize(
    ("agent", "reason"), [("claude", "length"), ("codex", "length"), ("opencode", "length"), ("gemini", "repetition")]
)
def test_why_a_turn_ended(agent, reason):
    events = played(agent, reason)

    assert only(End, events) == [End(reason)] and not only(Error, events)


@pytest.mark.parametrize(
    ("agent", "command"), [("claude", "git push"), ("opencode", "git push"), ("codex", "touch $HOME/outside")]
)
def test_a_denied_command_is_named(agent, command):
    events = played(agent, "denied")

    assert only(Remark, events) == [Remark(command, denied=True)]
    assert only(ToolCall, events)[-1].args["command"] == command


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_the_end_waits_for_every_steering_message_to_be_answered(agent):
    reader, events = adapter(agent), []
    for text in ("go", "one", "two", "three"):  # As many as the recording had.
        reader.prompt(text)
    for piece in trace(agent, "steered").splitlines(keepends=True):
        events += events_of(reader.feed(piece))

    assert only(End, events) == [events[-1]]
    assert tally(events).reply == "Steered."


@pytest.mark.parametrize("agent", ["codex", "opencode", "gemini"])
def test_a_lost_conversation_is_replaced(agent):
    outputs = adapter(agent, keep=True, conversation="gone\n9").feed(trace(agent, "lost-conversation"))
    total = tally(events_of(outputs))

    assert [message["method"] for message in sent(outputs)][-1] in ("thread/start", "session/new")
    assert (total.reply, total.error) == ("fresh", None)
    assert not total.conversation.startswith("gone")


def test_history_that_is_replayed_on_resuming_gives_no_events():
    recording = trace("gemini", "resumed-outage")
    session = "7998530c-85ee-4016-b591-6069db076d08"
    events = events_of(adapter("gemini", keep=True, conversation=f"{session}\n0").feed(recording))

    assert b"Remember this." in recording
    assert [type(event) for event in events] == [Conversation, Ready, Retrying, Retrying]


@pytest.mark.parametrize("agent", ["codex", "opencode", "gemini"])
def test_a_standby_suits_any_model_and_conversation(agent):
    one, other = adapter(agent, keep=True), adapter(agent, keep=True, model="big", conversation="earlier\n0")

    assert (one.command(""), one.boot()) == (other.command("Go."), other.boot())


@pytest.mark.parametrize("agent", SIX)
def test_no_variable_of_the_users_is_replaced(agent):
    ours = adapter(agent).command("").env
    theirs = dict.fromkeys(ours, "mine") | {"OPENCODE_CONFIG": "mine"}

    env = dict(adapter(agent, environment=theirs).command("").env)

    assert env.pop("NODE_OPTIONS", "mine").split()[0] == "mine"
    assert env == {}


def test_the_plugin_joins_the_users_own_configuration():
    theirs = {"OPENCODE_CONFIG_CONTENT": '{"model": "a/b", "plugin": ["mine"]}'}

    merged = adapter("opencode", environment=theirs).command("").env["OPENCODE_CONFIG_CONTENT"]

    assert merged.startswith('{"model": "a/b", "plugin": ["mine", ["')
    assert Path(merged.split('"')[9]).is_file()


def test_the_meter_adds_only_what_a_total_holds_beyond_the_pieces():
    meter = Meter(1000, 100, 1.0)

    assert meter.add(10, 5) == [Usage(10, 5)]
    assert meter.reach(1010, 107, 1.5) == [Usage(None, 2, 0.5)]
    assert meter.reach(1010, 107, 1.5) == meter.reach(3, 2, 0.1) == []


@pytest.mark.parametrize(
    ("wanted", "found"), [("lite", "big-2-lite"), ("big-2", "big-2"), ("local-model", "local-model")]
)
def test_a_name_outside_an_incomplete_list_is_taken_as_typed(wanted, found):
    assert complete(wanted, ["big-1", "big-2-lite"]) == found


@pytest.mark.parametrize("agent", SIX)
def test_a_response_that_holds_only_a_call_is_marked_too(agent):
    steps = [type(event) for event in only(MessageEnd | ToolCall, played(agent, "edit"))]

    assert steps.count(MessageEnd) == 3 and (ToolCall, ToolCall) not in pairwise(steps)


def test_geminis_subagent_is_counted_and_its_calls_are_timed_in_place_of_the_one_that_started_it():
    events = played("gemini", "subagent")
    parent, shell, _ = only(ToolCall, events)

    assert ToolStatus(parent.id, "waiting") in events and "echo subout" in shell.args["command"]
    assert tally(events).spend.input_tokens == 5300


def opencode_opened(current, **settings):
    offered = [{"value": name} for name in ("opencode/big-pickle", "local/m")]
    session = {"sessionId": "s", "configOptions": [{"id": "model", "currentValue": current, "options": offered}]}
    report = line(type="settings", **{"model": None, "recent": [], "mcp": []} | settings)
    return adapter("opencode").feed(report + line(id="session/new#2", result=session))


def test_opencode_uses_a_free_model_only_if_the_user_chose_it():
    free = "opencode/big-pickle"

    assert opencode_opened(free)[0].kind == "fatal"
    assert sent(opencode_opened(free, recent=["gone/old", "local/m"]))[0]["params"]["value"] == "local/m"
    assert opencode_opened(free, recent=[free]) == opencode_opened(free, model=free) == [Ready(free)]
    assert sent(opencode_opened(free, model="local/m", recent=[free]))[0]["params"]["value"] == "local/m"
    assert opencode_opened(free, model="gone/old")[0].kind == opencode_opened(free, model="pickle")[0].kind == "fatal"


def test_opencodes_summaries_are_no_reply_and_do_not_go_on_for_ever():
    reader = adapter("opencode")
    chunk = {"sessionUpdate": "agent_message_chunk", "messageId": "1", "content": {"text": "Summary"}}

    assert reader.feed(line(type="summary", id="1") + line(method="session/update", params={"update": chunk})) == []
    assert reader.feed(line(type="summary", id="2") + line(type="summary", id="3"))[0].kind == "overflow"


@pytest.mark.parametrize(("remaining", "overage", "is_limit"), [(0, 3, True), (40, 0, False)])
def test_copilots_paid_requests_are_overage(remaining, overage, is_limit):
    quota = {"isUnlimitedEntitlement": False, "overageAllowedWithExhaustedQuota": True}
    quota |= {"remainingPercentage": remaining, "overage": overage, "resetDate": "2030-01-01T00:00:00Z"}
    event = {"type": "assistant.usage", "data": {"inputTokens": 9, "quotaSnapshots": {"premium": quota}}}

    outputs = adapter("copilot").feed(line(method="github.com/copilot/sessionEvent", params=event))

    assert [error.kind for error in only(Error, outputs)] == ["limit"] * is_limit
