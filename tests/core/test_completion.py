import pytest

from tests.support.simulation import Simulation, check, counted


def outcome(iteration):
    return "done" if iteration.done else "verify" if "verify" in iteration.next else None


@pytest.mark.parametrize(
    ("passing", "expected"),
    [(counted("pass", 10, skipped=1), "done"), (counted("pass", 12, skipped=1), "done"),
     (counted("pass", 9, skipped=1), "verify"), (counted("pass", 9, skipped=2), "verify"), (check("pass"), "verify")],
)  # fmt: skip
def test_a_test_that_went_missing_or_became_skipped_calls_for_a_review(passing, expected):
    assert outcome(Simulation(counted("fail", 8, 2, skipped=1), until_done=True).work(passing)) == expected


def test_skipped_tests_that_an_early_stop_had_hidden_do_not():
    run = Simulation(counted("fail", 2, 1, stopped_early=True), until_done=True)
    assert run.work(counted("pass", 9, skipped=3)).done


def test_a_doubt_lasts_for_the_run_unless_its_turn_was_reverted():
    for score, expected in ((2, "verify"), (0, "done")):
        run = Simulation(check("fail", 1), until_done=True, keep_best=True)
        run.work(check("fail", score), doubtful=("setup.cfg",))
        assert outcome(run.work(check("pass", 3))) == expected


@pytest.mark.parametrize(
    ("review", "found", "expected"),
    [("always", {}, "verify"), ("never", {"doubtful": ("a.cfg",)}, "done"), ("never", {"open_musts": True}, None)],
)
def test_the_review_setting(review, found, expected):
    assert outcome(Simulation(check("fail"), until_done=True, review=review).work(check("pass"), **found)) == expected
