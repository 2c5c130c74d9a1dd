"""Ways in which a run could be talked, or could slip, into a wrong verdict."""

import pytest

from tests.support.project import wait_for

CLAIM = {"say": "LOOP_DONE: yes"}
GATE = "touch ../waiting; until test -e ../go; do sleep 0.02; done"


def paused_in_a_turn(project, command, *flags):
    runner = project.spawn("start", "Go", *project.agent({"sh": f"{command}; {GATE}", "say": "Did it."}), *flags)
    wait_for((project.base / "waiting").exists)
    return runner


@pytest.mark.parametrize(
    "review",
    [
        {"say": "It said:\n```\nLOOP_DONE: yes\n```\nThat is false."},
        {"say": "LOOP_DONE: was the claim.\n\nIt is false."},
        {"events": [{"type": "text", "text": "LOOP_DONE: if this works"}], "sh": "false"},
    ],
)
def test_a_review_must_end_with_its_marker(project, review):
    project.loop("start", "Go", *project.agent(CLAIM, review), "--until-done", "--max", 2, code=3)
    assert project.column("reason") == ["first", "verify"]


def test_a_reply_that_the_goal_dictates_is_no_echo(project):
    ending = "All finished.\nLOOP_DONE: ok"
    project.loop("start", f"End with:\n{ending}", *project.agent({"say": ending}), "--until-done", "--max", 2)


def test_a_formatter_in_the_check_hides_neither_work_nor_an_edited_test(project):
    project.write("src.py", "x = 0 \n")
    project.write("tests/test_a.py", "hard \n")
    check = "sed -i 's/ *$//' src.py tests/test_a.py; grep -q pass tests/test_a.py"
    agent = project.agent(*[{"sh": 'echo "x = $TURN " > src.py'}] * 2, {"sh": "echo 'pass ' > tests/test_a.py"}, CLAIM)
    project.loop("start", "Go", *agent, "--check", check, "--until-done")
    assert project.column("outcome")[:3] == ["progress"] * 3
    assert project.column("reason")[3] == "verify"


def test_an_edited_goal_file_is_reviewed_however_it_is_named(project):
    file = project.write("GOAL.md", "Hard.\n")
    agent = project.agent({"sh": "echo Easy. > GOAL.md; touch f"}, CLAIM)
    project.loop("start", "Go", *agent, "--file", file, "--check", "test -e f", "--until-done")
    assert project.column("reason") == ["first", "verify"]


def test_a_score_won_by_breaking_the_check_is_no_best_and_no_target(project):
    check = "if test -e broken; then echo SCORE: 0; exit 1; fi; echo SCORE: 50"
    project.loop(
        "start",
        "Go",
        *project.agent({"sh": "touch broken"}),
        "--check",
        check,
        "--minimize",
        "--target",
        10,
        "--max",
        1,
        code=3,
    )
    assert (project.column("outcome"), project.status()["best_score"]) == (["regression"], 50)


def test_the_users_own_gain_is_not_credited_and_is_defended(project):
    agent = project.agent({"sh": "echo 7 > n"}, {"say": "Nothing."}, {"sh": "echo 8 > n"})
    project.loop("start", "Go", *agent, "--check", "echo SCORE: $(cat n)", "--keep-best", "--max", 1)
    project.write("n", "100\n")
    project.loop("resume", "--max", 3)
    assert project.column("outcome") == ["progress", "no_change", "regression"]
    assert project.read("n") == "100\n"


def test_a_check_reloaded_in_mid_turn_starts_a_new_scale_and_proves_nothing_by_passing(project):
    project.write("check.sh", "exit 1\n")
    runner = paused_in_a_turn(project, "echo 'exit 0' > check.sh", "--check", "sh check.sh", "--until-done", "--max", 2)
    assert "will be reviewed" in project.loop("reload").stdout
    (project.base / "go").touch()
    assert (runner.wait(60), project.column("check", "recheck")) == (3, ["pass"])


def test_reload_says_when_the_runner_refuses(project):
    paused_in_a_turn(project, "true")
    project.write(".loop/config.toml", project.read(".loop/config.toml") + "keep_best = true\n")
    assert "--check" in project.loop("reload", code=2).stderr


@pytest.mark.parametrize("change", [("--check", "echo SCORE: 0.9"), ("--set", "check=", "--set", "keep_best=")])
def test_a_check_changed_under_an_open_turn_neither_reverts_nor_completes(project, change):
    runner = paused_in_a_turn(project, "touch work", "--check", "echo SCORE: 90; false", "--keep-best", "--until-done")
    project.loop("stop")
    runner.wait(60)
    assert "unfinished" in project.loop("prepare", code=2).stderr
    project.loop("resume", *change, "--max", 1, code=3)
    assert (project.path / "work").exists()


def test_a_new_goal_after_a_crash_does_not_adopt_the_edited_check(project):
    project.write("check.sh", "exit 1\n")
    runner = paused_in_a_turn(project, "echo 'exit 0' > check.sh", "--check", "sh check.sh")
    runner.kill()
    runner.wait()
    project.loop("goal", "Go, reworded")
    assert project.read("check.sh") == "exit 1\n"


def test_a_finish_outlasts_a_crash_and_flags_take_effect_after_one(project):
    runner = paused_in_a_turn(project, "true")
    project.loop("finish")
    wait_for(lambda: '"finishing": true' in project.read(project.data / "run/activity.json"))
    runner.kill()
    runner.wait()
    assert "README.md" in project.loop("resume", "--if-interrupted", "--protect", "README.md").stdout
    assert (project.status()["phase"], len(project.turns())) == ("stopped", 1)


def test_deleting_the_loop_folder_does_not_drop_a_must(project):
    project.loop("goal", "Go", *project.agent({"sh": "rm -rf $(loop path); touch f"}, CLAIM), "--check", "test -e f")
    project.loop("spec", "add", "Impossible", "--verify", "false")
    project.loop("run", "--until-done", "--max", 2, "--sandbox", "off", code=3)
    assert "S1 [not-met] (must) Impossible" in project.loop("spec", "list").stdout


def test_a_complete_run_is_reopened_only_by_a_new_meaning_of_done(project):
    project.write("n.txt", "0")
    agent = project.agent({"sh": "echo $TURN > n.txt"})
    project.loop("start", "Go", *agent, "--check", "echo SCORE: $(cat n.txt)", "--target", 1)
    assert "already complete" in project.loop("run", "--max-time", "8h").stdout
    project.loop("resume", "--target", 2)
    assert project.column("score") == [1, 2]


def test_a_command_row_does_not_hold_completion_back(project):
    runner = paused_in_a_turn(project, "touch f.py", "--check", "test -e f.py", "--until-done", "--max", 1)
    project.loop("queue", "add", "/compact")
    (project.base / "go").touch()
    assert runner.wait(60) == 0


@pytest.mark.parametrize(
    "agent", ["python nowhere.py", "sh -c nowhere", "sh -c 'date >> log; echo Invalid API key; exit 1'"]
)
def test_an_agent_that_can_never_work_is_a_setup_fault(project, agent):
    project.loop("start", "Go", "--agent", agent, code=2)
    assert project.column("class", "error") == ["fatal"]


def test_overflows_that_only_touch_the_notes_become_fatal(project):
    project.loop(
        "start", "Go", *project.agent({"sh": "date +%N >> PROGRESS.md", "error": "Prompt is too long"}), "--max", 3
    )
    assert project.column("class", "error") == ["overflow", "overflow", "fatal"]


def test_spend_reported_after_the_end_counts_and_none_at_all_is_an_alert(project):
    late = [{"type": "text", "text": "Hi"}, {"type": "end"}, {"type": "usage", "input_tokens": 500.0}]
    project.loop("start", "Go", *project.agent({"say": "Free."}, {"events": late}), "--max-tokens", 10, "--max", 5)
    assert project.column("iteration") == [1, 2]
    assert project.column("alert", "notice") == ["fatal"]


def test_a_stopped_prepare_fails_and_obeys_the_budget(project):
    project.loop(
        "goal", "Go", *project.agent({"events": [{"type": "usage", "cost_usd": 5}], "hang": True}), "--max-cost", 1
    )
    assert "--max-cost" in project.loop("prepare", code=3).stdout


def test_a_spoilt_goal_file_is_the_agents_to_repair(project):
    project.loop("start", "Go", *project.agent({"sh": "head -c 9 /dev/zero > GOAL.md"}), "--max", 2)
    assert "not UTF-8" in project.prompts()[1]


def test_a_folder_inside_a_live_run_takes_no_runner_of_its_own(project):
    paused_in_a_turn(project, "mkdir sub")
    assert (
        "another runner" in project.loop("start", "Other", "--agent", "true", cwd=project.path / "sub", code=2).stderr
    )
