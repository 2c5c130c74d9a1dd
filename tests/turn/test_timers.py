from loopmode.core.events import Text, ToolCall, ToolResult, ToolStatus
from loopmode.core.settings import Settings
from loopmode.turn.timers import AFTER_A_LONG_TOOL_SECONDS, Timers

SETTINGS = Settings(turn_timeout=1000, idle_timeout=100, tool_timeout=10)


def shell(key, command="make"):
    return ToolCall(key, "bash", {"command": command})


def timers_after(*timed_events):
    timers = Timers(SETTINGS, 0)
    for now, event in timed_events:
        timers.observe(event, now)
    return timers


def overdue(timers, now):
    tool = timers.overdue_tool(now)
    return tool and tool.call.id


def test_each_call_has_its_own_clock_until_its_result():
    timers = timers_after((0, shell("a")), (5, shell("b")))

    assert (overdue(timers, 9), overdue(timers, 10)) == (None, "a")
    timers.observe(ToolResult("a", ""), 10)
    assert (overdue(timers, 14), overdue(timers, 15)) == (None, "b")


def test_a_running_call_is_no_silence():
    assert timers_after().silence(50) == 0.5
    assert timers_after((0, shell("a"))).silence(50) == 0


def test_a_result_that_never_shows_is_not_awaited_once_the_model_speaks():
    assert overdue(timers_after((0, shell("a")), (1, Text("Next."))), 99) is None


def test_loop_timeout_extends_the_next_shell_call_alone_and_the_turn_with_it():
    timers = timers_after()
    timers.allow_next_shell_call(5000)
    for call in (ToolCall("read", "read", {}), shell("long"), shell("short")):
        timers.observe(call, 0)

    assert {key: tool.deadline for key, tool in timers.tools.items()} == {"read": 10, "long": 5000, "short": 10}
    assert timers.turn_deadline == 5000 + AFTER_A_LONG_TOOL_SECONDS


def test_loop_timeout_extends_the_call_that_runs_it():
    timers = timers_after((0, shell("a", "loop timeout 1h && make")))

    timers.allow_next_shell_call(3600)

    assert (overdue(timers, 3599), overdue(timers, 3600)) == (None, "a")


def test_the_next_wake_up_is_the_nearest_deadline():
    assert timers_after().seconds_to_next(20) == 30
    assert timers_after().seconds_to_next(60) == 40
    assert timers_after((0, shell("a"))).seconds_to_next(4) == 6


def test_a_queued_calls_clock_starts_when_it_runs():
    timers = timers_after((0, ToolStatus("b", "waiting")), (0, shell("b")))
    assert overdue(timers, 99) is None

    timers.observe(ToolStatus("b", "running"), 100)
    assert (overdue(timers, 109), overdue(timers, 110)) == (None, "b")


def test_a_call_that_waits_for_a_subagent_is_timed_by_silence_alone():
    timers = timers_after((0, ToolCall("a", "Agent", {})), (0, ToolStatus("a", "waiting")))

    assert (overdue(timers, 99), timers.silence(100)) == (None, 1)


def test_a_background_call_keeps_its_clock_while_the_model_speaks_and_calls_on():
    timers = timers_after((0, shell("a")), (0, ToolStatus("a", "background")), (1, Text("Waiting.")), (2, shell("b")))

    assert overdue(timers, 10) == "a"
    assert [tool.followed for tool in timers.tools.values()] == [True, False]
