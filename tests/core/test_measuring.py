from dataclasses import replace
from itertools import cycle

import pytest

from loopmode.core.measuring import FREE_SECONDS, SHARE_OF_THE_RUN, Circumstances, Measurement
from loopmode.core.records import Noise
from tests.support.noisy_run import NoisyRun, totals
from tests.support.simulation import Simulation, check

SEEDS, TURNS = range(8), 200


@pytest.mark.parametrize("kind", ["noise", "drift", "flaky"])
def test_few_new_bests_are_false_and_most_of_the_gain_is_kept(kind):
    total = totals(kind, SEEDS, TURNS)
    assert total["false_bests"] <= 0.15 * total["bests"]
    assert total["kept"] >= 0.8 * total["available"]


def test_a_steady_check_is_seldom_repeated_and_loses_nothing():
    total = totals("steady", SEEDS, TURNS)
    assert total["checks"] <= 1.2 * total["turns"]
    assert (total["false_bests"], total["kept"]) == (0, pytest.approx(total["available"]))


def test_a_slow_noisy_check_takes_a_bounded_share_of_the_run():
    run = NoisyRun("noise", 1, check_seconds=100)
    total = run.play(100)
    assert 0 < (total["checks"] - total["turns"] - 1) * 100 <= FREE_SECONDS + SHARE_OF_THE_RUN * run.now + 500


@pytest.mark.parametrize("override", [{"tolerance": 1}, {"check_runs": 3}])
def test_the_users_own_noise_settings_override_it(override):
    assert NoisyRun("noise", 1, **override).play(30)["checks"] == 31


def measure(run, first, *more, incumbent=None, **how):
    readings = iter(more)
    measured = Measurement(run.state, run.settings, first, lambda: next(readings)).of_change(
        incumbent, Circumstances(**how)
    )
    assert next(readings, None) is None
    return measured


def test_a_first_pass_must_repeat_and_more_often_once_the_check_was_flaky():
    run = Simulation(check("fail"))
    assert measure(run, check("pass"), check("pass")).check.check == "pass"
    lucky = measure(run, check("pass"), check("fail"))
    assert (lucky.check.check, lucky.noise.flaky) == ("fail", True)
    assert measure(run, *[check("pass")] * 6, same_files=True).check.check == "pass"


def test_a_check_that_is_broken_on_the_earlier_files_too_is_down():
    run = Simulation(check("pass", 5), keep_best=True)
    assert measure(run, check("error"), incumbent=lambda: check("error")).is_down
    assert not measure(run, check("error"), check("error"), incumbent=lambda: check("pass", 5)).is_down


def test_a_check_that_comes_back_meanwhile_is_read_again():
    run = Simulation(check("pass", 5), keep_best=True, tolerance=0.1)
    assert measure(run, check("error"), check("pass", 6), incumbent=lambda: check("pass", 5)).check.score == 6


def test_a_flaky_failure_does_not_revert_a_turn_that_is_as_good():
    run = Simulation(check("pass", 5), keep_best=True)
    run.state = replace(run.state, noise=Noise(flaky=True))
    passes = cycle([check("pass", 5)])
    measured = Measurement(run.state, run.settings, check("fail", 4), lambda: next(passes)).of_change(
        lambda: next(passes)
    )
    assert (measured.rank, measured.check.check) == ("same", "pass")


@pytest.mark.parametrize(("has_other_purpose", "rank"), [(False, "worse"), (True, "same")])
def test_under_noise_a_turn_that_is_no_better_is_kept_only_if_it_had_another_purpose(has_other_purpose, rank):
    run = Simulation(check("pass", 5), keep_best=True)
    run.state = replace(run.state, noise=Noise(differences=(0.2, 0.3)))
    new, old = cycle([check("pass", 4.8), check("pass", 5.1)]), cycle([check("pass", 5.2), check("pass", 4.9)])
    measurement = Measurement(run.state, run.settings, check("pass", 4.95), lambda: next(new))
    assert measurement.of_change(lambda: next(old), Circumstances(has_other_purpose=has_other_purpose)).rank == rank
