import pytest

from loopmode.core.events import Error, Remark, ToolCall, ToolResult
from tests.agents.replay import adapter, line, only, replay, sent


def thread_started_with(settings, **launch):
    listed = line(id="model/list#1", result={"data": [{"id": "gpt-5.4-mini"}]})
    outputs = adapter("codex", **launch).feed(listed + line(id="config/read#2", result={"config": settings}))
    return sent(outputs)[-1]["params"]


def script(source, output):
    call = {"type": "custom_tool_call", "name": "exec", "call_id": "1", "input": source}
    result = {"type": "custom_tool_call_output", "call_id": "1", "output": [{"text": output}]}
    return replay("codex", *(line(method="rawResponseItem/completed", params={"item": it}) for it in (call, result)))


def test_a_permission_profile_is_not_replaced():
    assert thread_started_with({})["sandbox"] == "workspace-write"
    assert "sandbox" not in thread_started_with({"default_permissions": "mine"})
    assert "sandbox" not in thread_started_with({"default_permissions": "mine"}, role="checkpoint")
    assert thread_started_with({}, role="checkpoint")["sandbox"] == "read-only"


@pytest.mark.parametrize("own_sandbox", [True, False])
def test_a_read_only_sandbox_is_not_replaced(own_sandbox):
    assert "sandbox" not in thread_started_with({"sandbox_mode": "read-only"}, own_sandbox=own_sandbox)


def test_a_part_of_a_name_is_completed_only_for_openai():
    assert thread_started_with({}, model="mini")["model"] == "gpt-5.4-mini"
    assert thread_started_with({"model_provider": "local"}, model="mini")["model"] == "mini"


def test_a_script_that_got_no_item_shows_as_a_call():
    refusal = 'Script completed\nOutput:\n{"chunk_id":"4b","exit_code":1,"output":"Read-only file system"}'

    assert script("await tools.exec_command({cmd: 'touch a'})", refusal) == [
        ToolCall("1", "exec", {"command": "touch a"}),
        ToolResult("1", '{"exit_code":1,"output":"Read-only file system"}', error=True),
        Remark("touch a", denied=True),
    ]
    assert script("oops()", "Script failed\nOutput:\nTypeError")[1] == ToolResult("1", "TypeError", error=True)
    assert script("await tools.write_stdin({})", "Script completed") == []


@pytest.mark.parametrize(
    ("name", "message", "kind"),
    [
        ("usageLimitExceeded", "You've hit your usage limit.", "limit"),
        ("usageLimitExceeded", "Quota exceeded. Check your plan and billing details.", "fatal"),
        ("projectSpendLimitExceeded", "No.", "fatal"),
        ("fromALaterRelease", "No.", None),
    ],
)
def test_typed_errors(name, message, kind):
    turn = {"id": "t", "status": "failed", "error": {"message": message, "codexErrorInfo": name}}

    assert replay("codex", line(method="turn/completed", params={"turn": turn}))[0].kind == kind


@pytest.mark.parametrize(("used", "has_credits", "resets"), [(100, True, [2e9]), (100, False, []), (99, True, [])])
def test_a_full_window_with_credits_is_overage(used, has_credits, resets):
    limits = {"primary": {"usedPercent": used, "resetsAt": 2e9}, "credits": {"hasCredits": has_credits}}

    found = replay("codex", line(method="account/rateLimits/updated", params={"rateLimits": limits}))

    assert [error.reset_at for error in only(Error, found)] == resets
