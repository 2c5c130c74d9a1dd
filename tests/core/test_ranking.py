from dataclasses import replace

import pytest

from loopmode.core import ranking
from loopmode.core.counts import Counts
from loopmode.core.records import Check
from tests.support.simulation import Simulation, check, counted


def test_counts_rise_and_a_broken_build_is_a_regression():
    run = Simulation(counted("fail", 330, 26))
    assert run.work(counted("fail", 338, 18)).new_best
    assert "best, 338 of 356 pass" in run.work(check("fail")).regression
    assert "337 of 356 pass, is worse" in run.work(counted("fail", 337, 19)).regression


@pytest.mark.parametrize("passing", [check("pass", 2), check("pass")])
def test_the_first_pass_is_the_best_whatever_its_score(passing):
    run = Simulation(check("fail", 0.01), minimize=True, keep_best=True)
    iteration = run.work(passing)
    assert (iteration.new_best, iteration.reverted, run.state.best_iteration) == (True, False, 1)
    assert run.work(check("fail", 0.001)).reverted


def test_counts_from_a_run_that_stopped_early_set_a_best_but_never_regress():
    run = Simulation(counted("fail", 5, 1, stopped_early=True), keep_best=True)
    assert run.work(counted("fail", 9, 1, stopped_early=True)).new_best
    assert run.work(counted("fail", 2, 1, stopped_early=True)).outcome == "progress"


def test_once_the_check_passes_counts_neither_regress_nor_use_up_patience():
    run = Simulation(counted("pass", 9), keep_best=True, patience=2)
    assert {run.work(counted("pass", 8)).outcome for _ in range(9)} == {"progress"}
    assert (run.ending, run.plan.reasons) == (None, ("continue",))


def test_with_as_many_tests_passing_fewer_problems_are_better():
    run = Simulation(counted("fail", 9, problems=4))
    assert run.work(counted("fail", 9, problems=3)).new_best


@pytest.mark.parametrize("other", [counted("fail", 300, 1), Check(check="fail", score=300, score_source="METRIC kb")])
def test_a_score_of_another_kind_is_not_set_beside_the_best(other):
    run = Simulation(Check(check="fail", score=1.5, score_source="METRIC ms"))
    assert ranking.on_scale(other, run.state) == replace(other, score=None, score_source=None)


def test_a_printed_score_takes_over_from_counts():
    run = Simulation(counted("fail", 300, 1))
    assert run.work(ranking.on_scale(Check(check="fail", score=1.5, score_source="SCORE"), run.state)).new_best


def test_a_linter_that_keeps_the_tests_from_running_is_a_regression():
    linted = Check(check="fail", score=-1, score_source="counts", counts=Counts(problems=1, stopped_early=True))
    assert Simulation(counted("fail", 1, 1)).work(linted).outcome == "regression"


def test_a_count_of_tests_does_not_meet_a_target_that_is_meant_for_a_printed_score():
    run = Simulation(counted("fail", 5, 4), target=0.95)
    assert run.work(counted("fail", 6, 3)).next == ()
    assert run.work(Check(check="pass", score=0.99, score_source="SCORE", counts=counted("pass", 9).counts)).done
