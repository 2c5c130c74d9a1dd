import pytest

from loopmode.core.events import Error, Text, ToolCall, Usage
from loopmode.core.records import Failure
from loopmode.turn.retries import Retries

ERROR = Error("No")
OUTAGE, LIMIT, FATAL = (Failure(kind, "No") for kind in ("transient", "limit", "fatal"))


def under_way():
    retries = Retries(300)
    retries.observe(ToolCall("1", "bash", "ls"))
    return retries


def test_the_first_request_gets_one_quick_retry_and_no_second_prompt():
    retries = Retries(300)
    retries.observe(Usage(input_tokens=100))  # A request that was accepted is not yet a response.

    assert [retries.lets_agent_retry(ERROR, FATAL, 1, 0) for _ in range(2)] == [True, False]
    assert not Retries(300).lets_agent_retry(ERROR, OUTAGE, 12, 0)
    assert Retries(300).wait_before_prompting(ERROR, OUTAGE, None, 0) is None


def test_work_under_way_is_retried_until_the_time_is_up_and_a_response_renews_it():
    retries = under_way()

    assert [retries.lets_agent_retry(ERROR, LIMIT, 60, now) for now in (0, 100, 239, 241)] == [True, True, True, False]
    retries.observe(ToolCall("2", "bash", "ls"))
    assert retries.lets_agent_retry(ERROR, LIMIT, 60, 1000)


@pytest.mark.parametrize(("failure", "wait"), [(LIMIT, None), (LIMIT, 3600), (FATAL, 30)])
def test_what_will_not_pass_in_time_ends_even_work_under_way(failure, wait):
    assert not under_way().lets_agent_retry(ERROR, failure, wait, 0)
    assert under_way().wait_before_prompting(ERROR, failure, wait, 0) is None


def test_an_agent_that_gave_up_is_prompted_after_growing_waits_or_the_stated_one():
    retries, now, waits = under_way(), 0, []
    while (wait := retries.wait_before_prompting(ERROR, OUTAGE, None, now)) is not None:
        waits.append(wait)
        now += wait

    assert waits == [2, 4, 8, 16, 32, 60, 60, 60]
    assert under_way().wait_before_prompting(ERROR, LIMIT, 45, 0) == 45


def test_overage_and_an_unexplained_refusal_are_not_prompted_again():
    assert under_way().wait_before_prompting(Error("Overage", "limit"), LIMIT, 45, 0) is None
    assert under_way().wait_before_prompting(ERROR, Failure("transient", "?", unexplained=True), None, 0) is None


def test_each_overflow_gets_one_prompt():
    retries = under_way()

    assert [retries.may_prompt_after_overflow() for _ in range(2)] == [True, False]
    assert not Retries(300).may_prompt_after_overflow()


def test_an_overflow_after_a_throttle_still_gets_its_prompt():
    retries = under_way()
    retries.wait_before_prompting(ERROR, OUTAGE, None, 0)

    assert retries.may_prompt_after_overflow()


def test_the_tokens_of_failed_responses_do_not_renew_the_time():
    retries, waits = under_way(), []
    for now in (0, 100, 200, 300):
        retries.observe(Usage(90_000, 1))
        waits.append(retries.wait_before_prompting(ERROR, OUTAGE, None, now))

    assert waits == [2, 4, 8, None]


def test_a_silent_wait_is_overdue_unless_the_model_has_begun_to_answer():
    retries = under_way()
    retries.lets_agent_retry(ERROR, OUTAGE, None, 10)

    assert (retries.overdue(309), retries.overdue(310)) == (None, ERROR)
    retries.observe(Text("At last"))
    assert retries.overdue(999) is None
