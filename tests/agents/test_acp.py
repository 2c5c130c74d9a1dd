"""What the protocol allows and the ACP presets do not show."""

import pytest

from loopmode.core.events import End, Error, Ready, ToolCall, ToolResult, ToolStatus, Usage
from tests.agents.replay import adapter, events_of, line, only, replay, sent

GROUPS = [{"group": "all", "options": [{"value": "acme/small"}, {"value": "acme/large"}]}]
SESSION = {
    "sessionId": "s",
    "configOptions": [{"id": "m", "category": "model", "currentValue": "acme/small", "options": GROUPS}],
}


def update(**fields):
    return line(method="session/update", params={"update": fields})


def opened(session, **launch):
    reader = adapter("acp", **launch)
    reader.feed(line(id="initialize#1", result={}))
    return reader, reader.feed(line(id="session/new#2", result=session))


def test_a_model_is_chosen_from_groups_before_the_turn_is_ready():
    reader, outputs = opened(SESSION, model="large")

    [request] = sent(outputs)
    assert request["params"] == {"sessionId": "s", "configId": "m", "value": "acme/large"} and not events_of(outputs)
    assert reader.feed(line(id=request["id"], result={})) == [Ready("acme/large")]


def test_an_agent_without_a_list_takes_its_model_in_the_command():
    _, refused = opened({"sessionId": "s"}, model="large")
    reader, outputs = opened({"sessionId": "s"}, model="large", words=("tool", "--model={model}"))

    assert refused[0].kind == "fatal" and "{model}" in refused[0].message
    assert (reader.command("").argv, outputs) == (("tool", "--model=large"), [Ready("large")])


@pytest.mark.parametrize(
    ("kinds", "outcome"),
    [
        (["allow_always", "allow_once"], {"outcome": "selected", "optionId": "allow_once"}),
        (["allow_always", "reject_once"], {"outcome": "cancelled"}),
    ],
)
def test_permission_is_granted_only_for_this_once(kinds, outcome):
    params = {"options": [{"kind": kind, "optionId": kind} for kind in kinds]}

    [answer] = sent(adapter("acp").feed(line(id=0, method="session/request_permission", params=params)))

    assert (answer["id"], answer["result"]) == (0, {"outcome": outcome})


@pytest.mark.parametrize("protocol", ["acp", "codex"])
def test_any_other_question_is_refused_so_that_the_agent_does_not_wait(protocol):
    [answer] = sent(adapter(protocol).feed(line(id=7, method="ask/the_user")))

    assert (answer["id"], answer["error"]["code"]) == (7, -32601)


def test_a_call_is_announced_once_as_soon_as_it_has_arguments():
    call = {"toolCallId": "1", "kind": "execute"}
    begun = update(sessionUpdate="tool_call", title="Terminal", rawInput={}, **call)
    filled = update(sessionUpdate="tool_call_update", rawInput={"command": "ls"}, **call)
    done = update(sessionUpdate="tool_call_update", status="completed", rawOutput="a.txt", **call)
    announced = ToolCall("1", "execute", {"command": "ls"})

    assert replay("acp", begun) == []
    assert replay("acp", begun, filled) == [announced]
    assert replay("acp", begun, filled, filled, done) == [announced, ToolResult("1", "a.txt")]


def test_a_resumed_sessions_cost_is_counted_from_where_it_stood():
    reader = adapter("acp", keep=True, conversation="s\n2.0")

    usage, handle = reader.feed(update(sessionUpdate="usage_update", cost={"amount": 2.5, "currency": "USD"}))

    assert (usage, handle.handle) == (Usage(cost_usd=0.5), "s\n2.5")


def test_a_missing_login_is_fatal_and_a_refusal_is_no_success():
    [error] = only(Error, replay("acp", line(id=1, error={"code": -32000, "message": "Log in"})))

    assert error.kind == "fatal"
    assert only(Error, replay("acp", line(id=1, result={"stopReason": "refusal"})))
    assert replay("acp", line(id=1, result={"stopReason": "max_tokens"})) == [End("length")]


def test_a_prompt_is_never_a_command():
    [request] = sent(adapter("acp").prompt("  /compact"))

    assert not request["params"]["prompt"][0]["text"].strip().startswith("/")


@pytest.mark.parametrize(("total", "counted"), [(2040, (2000, 40)), (2050, (2000, 50)), (3850, (3800, 50))])
def test_the_total_says_whether_cached_and_thought_tokens_are_extra(total, counted):
    usage = {"inputTokens": 2000, "cachedReadTokens": 1800, "outputTokens": 40, "thoughtTokens": 10}

    found = replay("acp", line(id=1, result={"stopReason": "end_turn", "usage": usage | {"totalTokens": total}}))

    assert found[0] == Usage(*counted)


def test_another_sessions_calls_count_and_its_text_does_not():
    reader, _ = opened({"sessionId": "s"})

    def childs(**fields):
        return reader.feed(line(method="session/update", params={"sessionId": "child", "update": fields}))

    assert childs(sessionUpdate="agent_message_chunk", content={"text": "Mine"}) == []
    assert only(ToolCall, childs(sessionUpdate="tool_call", toolCallId="1", status="in_progress"))


def test_a_pending_call_waits_for_the_one_before_it():
    a, b = (update(sessionUpdate="tool_call", toolCallId=key, rawInput={"command": key}) for key in "ab")

    found = replay("acp", a, b, update(sessionUpdate="tool_call_update", toolCallId="a", status="completed"))

    assert only(ToolStatus, found) == [ToolStatus("b", "waiting"), ToolStatus("b", "running")]
