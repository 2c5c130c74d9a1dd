import random

import pytest

from loopmode.core.records import Failure, Start, Stop
from tests.support.simulation import Simulation, check

OUTAGE, OVERFLOW, LOGIN = (
    Failure("transient", "503"),
    Failure("overflow", "too long"),
    Failure("fatal", "401", fix="Log in."),
)
DAY = 86400


def limit(reset_at=None):
    return Failure("limit", "Usage limit", reset_at)


def test_waits_double_to_five_minutes_and_clear_on_success():
    run = Simulation()
    assert [run.fail(OUTAGE).wait_seconds for _ in range(8)] == [5, 10, 20, 40, 80, 160, 300, 300]
    assert (run.state.iteration, run.state.stuck_streak, run.plan.reasons) == (0, 0, ("recover", "first"))
    run.turn()
    assert run.plan.reasons == ("continue",)
    assert run.fail(OUTAGE, jitter=1).wait_seconds == 6


def test_a_limit_is_waited_out_to_a_minute_past_its_reset_and_spends_no_streak():
    run = Simulation()
    assert run.fail(limit(run.now + 600)).wait_seconds == pytest.approx(660, abs=0.1)
    assert run.fail(OUTAGE).wait_seconds == 5


def test_a_distant_reset_is_shown_and_probed_hourly():
    run = Simulation()
    reset = run.now + 3 * DAY
    assert run.fail(limit(reset)).wait_seconds == 3600
    assert (run.state.phase, run.state.wait_until) == ("waiting", reset)


def test_a_past_reset_backs_off_briefly_and_an_unknown_one_grows():
    past, unknown = Simulation(), Simulation()
    assert [past.fail(limit(past.now - 300)).wait_seconds for _ in range(2)] == [5, 10]
    assert [unknown.fail(limit()).wait_seconds for _ in range(8)] == [60, 120, 240, 480, 960, 1920, 3600, 3600]


def test_the_fallback_works_until_the_main_model_is_due_back():
    run = Simulation(fallback_model="other")
    assert run.fail(limit(run.now + 600)).wait_seconds == 0
    run.turn()
    assert run.plan.fallback
    assert run.fail(limit()).wait_seconds == pytest.approx(660, abs=0.1)  # The fallback is out too.
    assert not run.plan.fallback


def test_the_third_overflow_is_fatal_and_an_outage_keeps_its_own_count():
    run = Simulation()
    kinds = [(failed.kind, failed.wait_seconds) for failed in map(run.fail, (OVERFLOW, OUTAGE, OVERFLOW, OVERFLOW))]
    assert kinds == [("overflow", 0), ("transient", 5), ("overflow", 10), ("fatal", 10)]


def test_a_fatal_failure_ends_only_a_run_that_has_not_worked_and_has_a_person():
    fresh, working, restarted = Simulation(), Simulation(), Simulation()
    working.turn()
    restarted.log(Start(pid=2, agent="a", unattended=True))
    for run in (fresh, working, restarted):
        run.fail(LOGIN)
    assert (fresh.ending.exit_code, fresh.ending.reason) == (2, "401. Log in.")
    assert (working.ending, restarted.ending) == (None, None)


@pytest.mark.parametrize(
    ("phase", "model", "ends"), [("interrupted", None, False), ("interrupted", "typo", True), ("stopped", None, True)]
)
def test_a_setup_that_worked_is_still_trusted_after_a_crash(phase, model, ends):
    run = Simulation()
    run.turn()
    run.log(Stop(phase=phase, reason=""))
    run.log(Start(pid=2, agent="a", model=model))
    run.fail(LOGIN)
    assert bool(run.ending) == ends


def test_a_person_who_resumes_clears_the_counters_and_a_restart_does_not():
    for unattended, wait in ((False, 5), (True, 20)):
        run = Simulation()
        run.fail(OUTAGE), run.fail(OUTAGE)
        run.log(Start(pid=2, agent="a", unattended=unattended))
        assert run.fail(OUTAGE).wait_seconds == wait


def test_time_counts_waits_but_not_downtime():
    run = Simulation(max_time=100)
    run.fail(limit())
    run.turn()
    run.now += DAY
    run.log(Start(pid=2, agent="a"))
    assert (round(run.state.seconds), run.ending) == (60, None)
    run.now += 40
    assert run.ending.phase == "paused"


@pytest.mark.parametrize("seed", range(4))
def test_a_week_of_outages_limits_and_stuck_turns_never_spins_and_never_ends(seed):
    """Every fault answers at once, so only the policy's own waits keep the attempts few."""
    chance = random.Random(seed)
    run = Simulation(check("fail", 0), until_done=True, fallback_model="other" if seed % 2 else None)
    run.work(check("fail", 1))
    end, attempts = run.now + 7 * DAY, []
    while run.now < end:
        spell_ends = run.now + chance.uniform(0, DAY / 2)
        faults = [OUTAGE, OVERFLOW, LOGIN, limit(), limit(run.now - 120), limit(spell_ends), limit(end + DAY), None]
        spell = chance.sample(faults, chance.choice([1, 1, 3]))
        while run.now < spell_ends:
            fault = chance.choice(spell)
            run.fail(fault, chance.random()) if fault else run.turn("Same.")
            attempts.append(run.now)
            assert run.ending is None
            assert (run.state.wake_at or 0) - run.now <= 3600
        run.now = max(run.now, run.state.wake_at or 0) + 600
        run.work(check("fail", run.state.best_score + 1))
    assert min(later - earlier for earlier, later in zip(attempts, attempts[30:], strict=False)) > 300


def unexplained(message):
    return Failure("transient", message, unexplained=True)


def test_the_third_like_refusal_ends_a_start_though_its_ids_differ():
    run = Simulation()
    kinds = [run.fail(unexplained(f"400 Not in this region (request req_{key})")).kind for key in ("a1", "b2", "c3")]

    assert kinds == ["transient", "transient", "fatal"]
    assert run.ending.exit_code == 2 and "Not in this region" in run.ending.reason


def test_refusals_that_differ_or_follow_a_working_turn_are_retried():
    varied, interrupted, working = Simulation(), Simulation(), Simulation()
    working.turn()
    for message in ("No such region", "Bad header", "No such region", "Bad header"):
        varied.fail(unexplained(message))
        interrupted.fail(unexplained("No")), interrupted.fail(OUTAGE)
        working.fail(unexplained("No"))

    assert {run.state.failure.kind for run in (varied, interrupted, working)} == {"transient"}


@pytest.mark.parametrize(
    ("response", "kind"), [({}, "fatal"), ({"tool_calls": 1}, "transient"), ({"output_tokens": 9}, "transient")]
)
def test_a_refusal_that_changes_files_has_worked_only_if_the_model_responded(response, kind):
    run = Simulation()
    for _ in range(3):
        run.work(check(), end={"failure": unexplained("Not enabled"), "tool_calls": None} | response)

    assert run.state.failure.kind == kind
