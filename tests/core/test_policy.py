import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopmode.core import policy
from loopmode.core.records import Failure
from loopmode.core.settings import Settings
from tests.support.simulation import Simulation, check

DONE, BLOCKED = "LOOP_DONE", "LOOP_BLOCKED"


def test_a_fresh_pass_completes_whatever_the_agent_says():
    run = Simulation(check("fail"), until_done=True)
    assert run.work(check("pass"), marker=BLOCKED).done
    assert (run.ending.phase, run.ending.exit_code) == ("done", 0)


@pytest.mark.parametrize("status", ["fail", "error"])
def test_a_claim_loses_to_a_check_that_does_not_pass(status):
    run = Simulation(check("fail"), until_done=True)
    assert not run.work(check(status), marker=DONE).done
    assert run.plan.reasons == ("check_failed",)


def test_an_earlier_pass_does_not_complete_a_run():
    run = Simulation(check("fail"), until_done=True)
    run.work(check("pass"), open_musts=True)
    assert run.plan.role == "verify"
    assert not run.turn(marker=DONE, check=check("error")).done


@pytest.mark.parametrize("baseline", [None, check("pass")])
def test_a_pass_that_proves_too_little_needs_a_claim_and_a_review(baseline):
    run = Simulation(baseline, until_done=True)
    run.turn()
    assert run.plan.role == "run"
    assert not run.turn(marker=DONE).done
    assert not run.turn().done  # The review found something.
    assert (run.state.recent[-1].review, run.plan.role) == (True, "run")
    run.turn(marker=DONE)
    assert run.turn(marker=DONE).done


@pytest.mark.parametrize(
    "doubt", [{"doubtful": ("test_a.py",)}, {"has_criteria": True}, {"open_musts": True}, {"open_feedback": True}]
)
def test_a_doubtful_pass_is_reviewed_without_a_claim(doubt):
    run = Simulation(check("fail"), until_done=True)
    assert run.work(check("pass"), **doubt).next == ("verify",)
    assert run.turn(marker=DONE, check=check("pass"), **doubt).done == ("open_musts" not in doubt)


def test_a_queued_follow_up_goes_before_completion():
    assert not Simulation(check("fail"), until_done=True).work(check("pass"), queued_rows=True).done


@pytest.mark.parametrize(("minimize", "short", "enough"), [(False, 9.9, 10), (True, 10.1, 10)])
def test_a_target_is_met_by_the_score_alone(minimize, short, enough):
    run = Simulation(check("pass", 20 if minimize else 0), target=10, minimize=minimize)
    assert not run.work(check("pass", short), marker=DONE).done
    assert run.plan.reasons == ("check_failed",)
    assert run.work(check("pass", enough)).done


@pytest.mark.parametrize(("marker", "reason"), [(DONE, "improve"), (BLOCKED, "unblock"), (None, "continue")])
def test_markers_in_endless_mode_choose_the_next_prompt(marker, reason):
    run = Simulation()
    run.turn(marker=marker)
    assert (run.plan.reasons, run.ending) == ((reason,), None)


@pytest.mark.parametrize("marker", [DONE, BLOCKED])
def test_a_marker_does_not_bypass_the_cap(marker):
    run = Simulation(max=3)
    endings = [run.turn(marker=marker) and run.ending for _ in range(3)]
    assert [ending and ending.phase for ending in endings] == [None, None, "paused"]


def test_a_regression_stands_until_it_is_repaired_and_no_marker_hides_it():
    run = Simulation(check("pass", 90))
    assert run.work(check("pass", 70), marker=DONE).next == ("regression", "improve")
    assert "below the best, 90" in run.work(check("pass", 70)).regression
    assert run.plan.reasons == ("regression",)
    assert run.work(check("pass", 90)).outcome == "progress"
    assert run.plan.reasons == ("continue",)


@pytest.mark.parametrize("worse", [check("pass"), check("fail", 5), check("error")])
def test_a_lost_score_or_pass_is_a_regression(worse):
    run = Simulation(check("pass", 5))
    assert run.work(worse).outcome == "regression"
    assert (run.state.score, run.state.best_score) == (5, 5)


@pytest.mark.parametrize("noise", [99.9, 100.5])
def test_noise_within_the_tolerance_is_neither_gain_nor_loss(noise):
    run = Simulation(check("pass", 100.2), tolerance=0.3)
    assert run.turn(check=check("pass", noise)).outcome == "no_change"
    assert run.state.best_score == 100.2


def test_keep_best_forgets_the_check_of_what_it_reverted():
    run = Simulation(check("pass", 5), keep_best=True)
    assert run.work(check("fail", 9)).reverted
    assert (run.state.check.score, run.state.best_score, run.plan.reasons) == (5, 5, ("continue",))


def test_keep_best_keeps_a_partial_repair():
    run = Simulation(check("fail", 90), keep_best=True)
    run.work(check("fail", 50), revertible=False)
    assert [run.work(check("fail", score)).reverted for score in (60, 55)] == [False, True]


def test_the_ladder():
    run = Simulation(rescue_model="big")
    steps = [(run.turn("Same.").stuck_streak, run.plan.reasons[0], run.compactions) for _ in range(12)]
    assert steps == [
        (0, "continue", 0), (1, "stuck", 0), (2, "stuck", 0), (3, "rescue", 0), (4, "stuck", 0), (5, "stuck", 1),
        (6, "stuck", 1), (7, "stuck", 1), (8, "rescue", 1), (9, "stuck", 1), (10, "stuck", 2), (11, "stuck", 2),
    ]  # fmt: skip


def test_stuck_delays_double_to_a_minute_and_from_ten_to_half_an_hour():
    delays = [policy.stuck_delay(streak, Settings()) for streak in (*range(1, 16), 10_000)]
    assert delays == [2, 4, 8, 16, 32, 60, 60, 60, 60, 120, 240, 480, 960, 1800, 1800, 1800]


def test_only_progress_clears_the_streak():
    run = Simulation()
    steps = [
        run.turn("Same."),
        run.turn("Same."),
        run.turn("Other"),
        run.work(check(None), reply="Same."),
        run.turn("Same."),
    ]
    assert [step.stuck_streak for step in steps] == [0, 1, 2, 0, 1]


def test_a_failed_rescue_hands_back_to_the_normal_model():
    run = Simulation(rescue_model="big")
    for _ in range(4):
        run.turn("Same.")
    assert run.plan.role == "rescue"
    assert run.fail(Failure("limit", "Weekly limit", reset_at=run.now + 86400)).wait_seconds == 5
    assert (run.plan.role, run.plan.reasons[0], run.state.stuck_streak) == ("run", "reset", 3)


def test_penalties_last_three_turns():
    run = Simulation()
    run.turn("Same."), run.turn("Same.")
    nudged = []
    for _ in range(5):
        nudged.append(policy.nudges(run.state, "run"))
        run.work(check(None))
    assert nudged == [True, True, True, False, False]


def test_every_eight_iterations_without_a_better_score_bring_one_audit():
    run = Simulation(check("pass", 1))
    assert [n for n in range(1, 18) if "audit" in run.work(check("pass", 1)).next] == [8, 16]


def test_patience_counts_from_the_last_better_score():
    run = Simulation(check("pass", 1), patience=2)
    assert [bool(run.work(check("pass", score)) and run.ending) for score in (1, 2, 2, 2)] == [False] * 3 + [True]


def test_sixteen_starved_replies_cause_one_compaction_of_their_own():
    run = Simulation()
    for _ in range(16):
        run.work(check(None), end={"truncated": "starved"})
    assert run.compactions == 1


LONG = "I looked into the tokenizer and adjusted how it treats nested brackets. " * 40


@pytest.mark.parametrize(
    ("turns", "kind"),
    [
        ([{"reply": "Same."}] * 2, "same_reply"),
        ([{"reply": r} for r in ("Alpha", "Whiskey", "Alpha", "Whiskey")], "same_reply"),
        ([{"reply": f"Ran {n} tests in /tmp/x{n}y, id 9f8e7d6c{n}"} for n in (41, 977)], "similar_reply"),
        ([{"reply": LONG[-1200:]}, {"reply": (LONG + "Done now.")[-1200:]}], "similar_reply"),
        ([{"end": {"results_digest": "d"}}] * 3, "same_results"),
        ([{"reply": "Set up the models. Which database?"}, {"reply": "Which database? " + LONG}], "same_question"),
        ([{"end": {"tool_calls": 0}}] * 3, "no_tools"),
        ([{"returned_to": 0}], "earlier_state"),
        ([{"end": {"cut": "runaway"}}], "cut_short"),
        ([{}] * 3, "idle"),
        ([{"new_state": True, "check": check("fail", 0)}] * 17, "no_progress"),
    ],
)
def test_signals_across_iterations(turns, kind):
    run = Simulation(check("fail", 1))
    if kind == "no_progress":
        turns = [{"reply": chr(0x4E00 + number) * 9, **turn} for number, turn in enumerate(turns)]
    last = [run.turn(**turn) for turn in turns][-1]
    assert (last.stuck_streak > 0, [alarm.kind for alarm in last.alarms]) == (True, [kind])


def test_a_reply_that_keeps_returning_between_progress_is_stuck():
    run = Simulation()
    for _ in range(2):
        assert run.turn("Same.").outcome == "no_change"
        run.work(check(None))
    assert [alarm.kind for alarm in run.turn("Same.").alarms] == ["recurring_reply"]


def test_like_replies_with_real_edits_are_not_stuck():
    run = Simulation()
    assert {run.work(check(None), reply=f"Migrated file {n}").outcome for n in range(40, 50)} == {"progress"}


def test_unseen_tool_calls_are_unknown_not_zero():
    run = Simulation()
    assert {alarm.kind for _ in range(6) for alarm in run.turn(end={"tool_calls": None}).alarms} == {"idle"}


moves = st.lists(
    st.tuples(
        st.sampled_from([None, DONE, BLOCKED, "NEXT"]),
        st.sampled_from([None, None, "transient", "limit", "overflow", "fatal"]),
        st.sampled_from([{}, {"cut": "guardian"}, {"truncated": "starved"}, {"tool_calls": 0}]),
        st.sampled_from([None, "Same.", ""]),
    ),
    min_size=1,
    max_size=6,
)


@given(moves, st.booleans(), st.sampled_from([None, check("pass"), check("fail", 3)]))
def test_nothing_keeps_an_agent_without_progress_from_rescue_and_compaction(pattern, until_done, baseline):
    run = Simulation(baseline, rescue_model="big", until_done=until_done)
    roles, streaks = set(), []
    for marker, failure, end, reply in (pattern * 50)[:50]:
        roles.add(run.plan.role)
        if failure:
            run.fail(Failure(failure, "no"))
        run.turn(reply, marker=marker, end=end, open_musts=True)
        streaks.append(run.state.stuck_streak)
    assert streaks == sorted(streaks)
    assert "rescue" in roles
    assert streaks[-1] >= 5
    assert run.compactions


def test_a_new_experiment_that_was_reverted_is_never_stuck_but_a_repeated_one_is():
    run = Simulation(check("pass", 9), keep_best=True)
    assert {run.work(check("pass", 1), reply="Same.").stuck_streak for _ in range(20)} == {0}
    assert run.work(check("pass", 1), new_state=False, returned_to=3).stuck_streak == 1


@pytest.mark.parametrize(("status", "role"), [("fail", "rescue"), ("pass", "run")])
def test_while_the_check_fails_the_audit_goes_to_the_rescue_model(status, role):
    run = Simulation(check(status, 1), rescue_model="big")
    for _ in range(8):
        run.work(check(status, 1))
    assert (run.plan.reasons, run.plan.role) == (("audit",), role)
    run.fail(Failure("limit", "Weekly limit"))
    assert run.plan.role == "run"


def test_the_waits_grow_while_the_agent_is_blocked():
    run = Simulation()
    assert [run.turn(marker=BLOCKED).wait_seconds for _ in range(7)] == [0, 8, 32, 128, 512, 1800, 1800]


def test_a_rescue_model_that_needs_a_person_does_not_hold_up_the_review():
    run = Simulation(check("fail"), until_done=True, rescue_model="big")
    run.work(check("pass"), doubtful=("a.cfg",))
    assert (run.plan.role, run.plan.fallback) == ("verify", False)
    run.fail(Failure("fatal", "No credit"))
    assert (run.plan.role, run.plan.fallback) == ("verify", True)
