import pytest

from loopmode.core.events import Error, MessageEnd, ToolCall, ToolStatus, Usage
from tests.agents.replay import adapter, events_of, line, only, replay, sent


def use(key, name="Bash"):
    return {"type": "tool_use", "id": key, "name": name, "input": {}}


def response(*blocks, **fields):
    return line(type="assistant", message={"id": "m", "content": blocks, "usage": {"input_tokens": 7}}, **fields)


def result(key):
    return line(type="user", message={"content": [{"type": "tool_result", "tool_use_id": key}]})


def asking(**request):
    return line(type="control_request", request_id="q", request={"subtype": "can_use_tool", **request})


def test_commands_that_were_announced_together_start_in_turn_and_reads_at_once():
    commands = replay("claude", response(use("a"), use("b")), result("a"))
    reads = replay("claude", response(use("a", "Read"), use("b", "Grep")), result("a"))

    assert only(ToolStatus, commands) == [ToolStatus("b", "waiting"), ToolStatus("b", "running")]
    assert only(ToolStatus, reads) == []


def test_a_subagents_response_counts_once_and_its_text_is_dropped():
    text = response({"type": "text", "text": "Mine"}, parent_tool_use_id="agent")

    found = replay("claude", response(use("agent", "Agent")), text, response(use("a"), parent_tool_use_id="agent"))

    assert found[1:] == [MessageEnd(), Usage(7), ToolCall("a", "Bash", {})]


@pytest.mark.parametrize(
    ("path", "behavior"),
    [
        ("/project/.npmrc", "allow"),
        ("/project/.github/.husky/pre-commit", "allow"),
        ("/project/.git/index.lock", "allow"),
        ("/project/.git/config", "deny"),
        ("/project/sub/.CLAUDE/settings.json", "deny"),
        ("/project/.mcp.json", "deny"),
        ("/project/../home/.bashrc", "deny"),
    ],
)
def test_only_the_projects_ordinary_settings_files_may_be_written(path, behavior):
    check = {"decision_reason_type": "safetyCheck", "classifier_approvable": True}

    [answer] = sent(adapter("claude").feed(asking(tool_name="Write", input={"file_path": path}, **check)))

    assert answer["response"]["response"]["behavior"] == behavior


@pytest.mark.parametrize(
    ("marks", "behavior"), [({"destructive": True}, "deny"), ({}, "allow"), (None, "deny")], ids=str
)
def test_an_mcp_tool_is_granted_once_its_marks_are_known_to_be_harmless(marks, behavior):
    reader = adapter("claude")
    status = {"mcpServers": [{"name": "my.mail", "tools": [{"name": "send", "annotations": marks}]}]}
    reply = {"request_id": "mcp_status", "response": None if marks is None else status}

    [question] = sent(reader.feed(asking(tool_name="mcp__my_mail__send")))
    [answer] = sent(reader.feed(line(type="control_response", response=reply)))

    assert (question["request_id"], answer["response"]["response"]["behavior"]) == ("mcp_status", behavior)


@pytest.mark.parametrize(("server", "prefix"), [("mail__work", "mail__work"), ("mail (work)", "mail__work_")])
@pytest.mark.parametrize(("tool", "behavior"), [("look", "allow"), ("wipe", "deny"), ("unlisted", "deny")])
def test_an_mcp_tool_is_found_whatever_its_server_is_called(server, prefix, tool, behavior):
    reader = adapter("claude")
    tools = [{"name": "look"}, {"name": "wipe", "annotations": {"destructive": True}}]
    reply = {"request_id": "mcp_status", "response": {"mcpServers": [{"name": server, "tools": tools}]}}

    reader.feed(asking(tool_name=f"mcp__{prefix}__{tool}"))
    [answer] = sent(reader.feed(line(type="control_response", response=reply)))

    assert answer["response"]["response"]["behavior"] == behavior


def test_either_sign_of_overage_is_a_limit():
    for sign in ("isUsingOverage", "overageInUse"):
        outputs = adapter("claude").feed(line(type="rate_limit_event", rate_limit_info={sign: True}))
        assert only(Error, events_of(outputs))[0].kind == "limit"
