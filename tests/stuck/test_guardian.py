import pytest

from loopmode.core.events import MessageEnd, Text, ToolCall, ToolResult
from loopmode.stuck.guardian import EndTurn, Guardian, RecordAlarm, Steer
from tests.stuck.samples import edit, look, say, step, turn


def again(_):
    return step("cat a.txt", "hello")


def verdicts(events, *, can_steer=True):
    """Up to the end of the turn."""
    found = []
    for verdict in filter(None, map(Guardian(can_steer=can_steer).observe, events)):
        found.append(verdict)
        if isinstance(verdict, EndTurn):
            break
    return found


def kinds(found):
    return [type(verdict) for verdict in found]


@pytest.mark.parametrize(
    ("rounds", "make"),
    [
        (20, again),
        (20, lambda n: again(n)[1:]),
        (20, lambda n: look(n % 5)),
        (20, lambda n: say("I will now edit the file.")),
        (10, lambda n: edit("a.py", n, n + 1) + step("pytest", "1 failed", error=True)),
    ],
)
def test_an_endless_loop_is_steered_twice_and_ended_within_20_requests(rounds, make):
    first, second, end = verdicts(turn(rounds, make))

    assert (first.attempt, second.attempt, end.cut) == (1, 2, "guardian")


def test_the_agent_gets_a_few_calls_to_react():
    assert kinds(verdicts(turn(6, again))) == [Steer]


def test_one_batch_of_parallel_calls_is_one_chance_to_react():
    calls = [ToolCall(str(n), "bash", "ls") for n in range(30)]

    assert kinds(verdicts([MessageEnd(), *calls, *(ToolResult(call.id, "a.txt") for call in calls)])) == [Steer]


def test_new_results_end_the_episode():
    found = verdicts(turn(5, lambda n: turn(4, again) + turn(4, lambda m: look(10 * n + m))))

    assert [verdict.attempt for verdict in found] == [1] * 5


def test_one_new_result_now_and_then_does_not():
    assert kinds(verdicts(turn(5, lambda n: turn(4, again) + look(n)))) == [Steer, Steer, EndTurn]


def test_an_agent_that_cannot_be_steered_is_ended_at_the_second_alarm():
    assert kinds(verdicts(turn(20, again), can_steer=False)) == [RecordAlarm, EndTurn]


def test_runaway_text_ends_the_turn_at_once_even_just_after_a_steer():
    _, end = verdicts([*turn(3, again), Text("and again " * 300)])

    assert end.cut == "runaway"
