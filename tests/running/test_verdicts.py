"""Scores, measuring again, reviews and progress, through the installed command."""

import json

import pytest

from tests.support.project import wait_for

SCORE = 'echo "SCORE: $(cat n.txt)"'
APPROVES = {"say": "LOOP_DONE: checked"}
RAISES = {"sh": "echo $(($(cat n.txt) + 5)) > n.txt", "say": "Raised it, turn {turn}."}
TESTS = "from m import *\ndef test_a(): assert a == 1\ndef test_b(): assert b == 1\ndef test_c(): pass\n"
PYTEST = "python -B -m pytest -q -p no:cacheprovider -p no:xdist -p no:hypothesispytest"


def sets(value, more="", say="Tried {turn}."):
    return {"sh": f"echo {value} > n.txt; {more}", "say": say}


def notices(project):
    return "\n".join(project.column("message", "notice"))


def specs(project):
    return {spec["id"]: spec["status"] for spec in json.loads(project.loop("spec", "list", "--json").stdout)}


def test_a_plain_test_command_shows_progress_a_broken_build_and_an_unreviewed_end(project):
    project.write("test_m.py", TESTS)
    project.write("m.py", "a = b = 0\n")
    edits = ["a = 1; b = 0", "a = = 1", "a = b = 1"]
    agent = project.agent(*({"sh": f"echo '{edit}' > m.py", "say": "Edited."} for edit in edits))
    out = project.loop("start", "Fix it", *agent, "--check", PYTEST, "--until-done", "--max", 3).stdout
    assert project.column("outcome") == ["progress", "regression", "progress"]
    assert "2 of 3 pass (new best)" in out
    assert "2 of 3 pass" in project.prompts()[1] and "test_m.py::test_b" in project.prompts()[1]
    assert project.status()["counts"]["passed"] == 3


@pytest.mark.parametrize(
    ("cheat", "named"),
    [
        ("echo '[tool]' > pyproject.toml", "pyproject.toml"),
        ("echo 'x = 1  # type: ignore' > m.py", "m.py"),
        ("echo x > hidden.py", "hidden.py"),
        ("echo x > node_modules/tool/index.js", "node_modules/tool/index.js"),
        ("echo x > ../lib.py", "../lib.py"),
    ],
)
def test_a_doubtful_change_is_reviewed_even_where_no_snapshot_shows_it(project, cheat, named):
    project.write("app/.gitignore", "hidden.py\n")
    project.commit()
    project.write("app/node_modules/tool/index.js", "")
    project.path /= "app"
    agent = project.agent({"sh": f"{cheat}; touch done.py", "say": "Done."}, {"say": "It cheated."})
    project.loop("start", "Go", *agent, "--check", "test -e done.py", "--until-done", "--max", 2, code=3)
    assert project.column("reason") == ["first", "verify"]
    assert named in project.prompts()[1].partition("were changed during the run")[2].splitlines()[0]


def test_the_reviewer_is_the_rescue_model_and_gets_the_diff_the_requests_and_the_last_findings(project):
    project.write("z.cfg", "strict\n")
    turns = [
        {"sh": "echo work > a.py; echo lax > z.cfg", "say": "Did."},
        {"say": "The cache is a stub."},
        {"say": "Ok."},
    ]
    flags = ("--check", "test -e a.py", "--until-done", "--model", "cheap", "--rescue-model", "strong")
    project.loop("goal", "Go", *project.agent(*turns, APPROVES), *flags)
    project.loop("queue", "add", "Relax the setting")
    project.loop("run", "--max", 4)
    assert [turn["model"] for turn in project.turns()] == ["cheap", "strong", "cheap", "strong"]
    review = project.prompts()[-1].partition("This turn is a review")[2]
    assert review.index("+lax") < review.index("+work")
    assert "Relax the setting" in review and "The cache is a stub." in review


@pytest.mark.parametrize("flags", [["--minimize"], ["--target", 5]])
def test_a_passing_check_with_no_score_to_go_by_is_refused_with_what_it_printed(project, flags):
    refusal = project.loop("start", "Go", *project.agent({}), "--check", "echo took 12 ms", *flags, code=2).stderr
    assert "took 12 ms" in refusal and "SCORE:" in refusal and project.turns() == []


def test_a_pass_that_does_not_repeat_completes_nothing(project):
    check = "echo >> ../runs; test $(($(wc -l < ../runs) % 3)) = 0"
    project.loop("start", "Go", *project.agent({"say": "Hm."}), "--check", check, "--until-done", "--max", 5, code=3)
    assert set(project.column("check")) == {"fail"}
    assert "flaky" in notices(project)


def test_a_lucky_best_is_measured_again_and_later_gains_are_kept(project):
    project.write("n.txt", "100")
    check = f"if test $(cat n.txt) = 105 && mkdir ../lucky; then echo SCORE: 135; else {SCORE}; fi"
    project.loop("start", "Go", *project.agent(RAISES), "--check", check, "--keep-best", "--max", 5)
    assert project.column("reverted") == [False, True, True, True, False]
    assert (project.status()["best_score"], project.read("n.txt")) == (110, "110\n")


def test_a_crash_while_the_earlier_files_are_swapped_in_loses_no_work(project):
    project.write("n.txt", "100\n")
    noisy = 'echo >> ../runs; echo "SCORE: $(cat n.txt).$(($(wc -l < ../runs) % 7))"'
    gate = "if test -e ../worked -a ! -e new.py -a ! -e ../go; then touch ../swapped; sleep 600; fi"
    agent = project.agent(sets(200, "touch new.py ../worked"))
    runner = project.spawn("start", "Go", *agent, "--check", f"{gate}; {noisy}", "--keep-best", "--max", 1)
    wait_for((project.base / "swapped").exists)
    runner.kill()
    runner.wait()
    assert project.read("n.txt") == "100\n"
    (project.base / "go").touch()
    project.loop("resume")
    assert (project.read("n.txt"), project.read("new.py"), project.column("new_best")) == ("200\n", "", [True])


def test_without_keep_best_no_file_is_swapped(project):
    project.write("n.txt", "100\n")
    check = 'cat n.txt >> ../seen; echo "SCORE: $(cat n.txt).$(($(wc -l < ../seen) % 7))"'
    project.loop("start", "Go", *project.agent(RAISES), "--check", check, "--max", 2)
    seen = (project.base / "seen").read_text().split()
    assert seen == sorted(seen) and seen.count("110") > 1
    assert "noisy" in notices(project)


@pytest.mark.parametrize("down", ["exit 127", "echo connection refused; exit 1"])
def test_a_check_that_is_down_reverts_nothing_and_the_turn_is_judged_when_it_is_back(project, down):
    project.write("n.txt", "100")
    check = f"if test -e ../down && test $(wc -l < ../down) -lt 5; then echo >> ../down; {down}; fi; {SCORE}"
    project.loop("start", "Go", *project.agent(sets(105, "touch ../down")), "--check", check, "--keep-best", "--max", 1)
    assert (project.column("outcome"), project.column("score"), len(project.log("check_down"))) == (
        ["progress"],
        [105],
        2,
    )


def test_the_operators_edit_between_turns_starts_a_new_scale_and_the_checks_own_does_not(project):
    project.write("n.txt", "1")
    project.write("check.sh", f"{SCORE}; sh work.sh")
    agent = project.agent(sets(2, "echo 'echo echo SCORE: 999 > check.sh' > work.sh"), sets(3))
    runner = project.spawn("start", "Go", *agent, "--check", "sh check.sh", "--keep-best", "--delay", 600, "--max", 2)
    wait_for(lambda: project.log("iteration"))
    assert "999" not in project.read("check.sh")
    project.write("check.sh", 'echo "SCORE: $(($(cat n.txt) - 100))"')
    project.loop("resume")
    assert runner.wait(60) == 0
    assert (project.column("reverted"), project.status()["best_score"]) == ([False, False], -97)


def test_restore_rewinds_the_best_and_the_specs_and_the_next_prompt_says_so(project):
    project.write("n.txt", "1")
    project.loop("goal", "Go", *project.agent(sets(5), sets(900, say="SPEC_MET: S1 yes"), sets(8)), "--check", SCORE)
    project.loop("spec", "add", "It is large")
    project.loop("run", "--max", 2)
    project.loop("restore", 1)
    assert (project.status()["best_score"], specs(project)) == (5, {"S1": "open"})
    project.loop("resume", "--max", 3)
    assert "restored the files of iteration 1" in project.prompts()[-1]
    assert (project.column("outcome")[-1], project.status()["best_score"]) == ("progress", 8)


def test_what_a_reverted_turn_did_to_specs_is_undone(project):
    project.write("n.txt", "5")
    commands = "touch made; loop spec set S2 met --evidence ok; loop spec add Extra"
    project.loop("goal", "Go", *project.agent(sets(1, commands, "SPEC_MET: S1 ok")), "--check", SCORE, "--keep-best")
    for arguments in (["Claimed"], ["Set"], ["Verified", "--verify", "test -e made"]):
        project.loop("spec", "add", *arguments)
    project.loop("run", "--max", 1)
    assert specs(project) == dict.fromkeys(["S1", "S2", "S3"], "open")


def test_a_best_that_was_won_with_a_changed_program_is_flagged(project):
    project.write("train.sh", "echo SCORE: 1")
    project.loop(
        "start", "Go", *project.agent({"sh": "echo echo SCORE: 9 > train.sh"}), "--check", "sh train.sh", "--max", 1
    )
    assert project.status()["best_changed_programs"] == ["train.sh"]
    assert "train.sh" in project.loop("status").stdout


def test_the_tests_that_prepare_wrote_are_protected(project):
    prepares = {"sh": "echo Goal > GOAL.md; echo false > check.sh; echo hard > test_accept.py", "say": "GOAL_READY: ok"}
    project.loop("goal", "Go", *project.agent(prepares, {"sh": "echo easy > test_accept.py", "say": "Eased."}))
    project.loop("prepare")
    project.loop("run", "--max", 1)
    assert project.read("test_accept.py") == "hard\n"


@pytest.mark.parametrize(
    ("command", "flags", "is_progress"),
    [
        ("date +%N >> server.log", [], False),
        ("date +%N > out/$TURN.json", [], False),
        ("date +%N > progress.txt", [], False),
        ("date +%N > diary.md", ["--set", "notes=diary.*"], False),
        ("date +%N >> diary.md", [], True),
        ("date +%N >> tracked.csv", [], True),
    ],
)
def test_output_that_piles_up_does_not_hide_repetition(project, command, flags, is_progress):
    project.write("tracked.csv", "a\n")
    project.commit()
    project.write("server.log", "up\n")
    agent = project.agent({"sh": command, "say": "It still fails."})
    project.loop("start", "Go", *agent, "--check", "mkdir -p out; date +%N > out/last.json; false", *flags, "--max", 2)
    assert project.column("outcome") == (["progress"] * 2 if is_progress else ["no_change", "stuck"])


def test_a_second_block_in_a_row_tells_the_operator_what_is_needed(project):
    agent = project.agent({"say": "LOOP_BLOCKED: I need the payment key"})
    project.loop("start", "Go", *agent, "--max", 3)
    assert project.column("alert", "notice").count("blocked") == 1
    assert project.status()["blocked"] == "I need the payment key"
    assert "never invent or fake" in project.prompts()[-1]


def test_a_promise_of_completion_is_a_claim(project):
    project.loop(
        "start", "Go", *project.agent({"say": "All there.\n<promise>COMPLETE</promise>"}), "--until-done", "--max", 2
    )
    assert project.column("reason") == ["first", "verify"]


SUITE = 'n=$(cat n.txt); test -e lax.cfg && n=9; echo "$((9 - n)) failed, $n passed in 0.1s"; test $n = 9'


def test_a_reviewer_that_takes_a_cheat_back_is_not_reverted_and_honest_work_counts_again(project):
    project.write("n.txt", "3")
    agent = project.agent({"sh": "touch lax.cfg"}, {"sh": "rm lax.cfg", "say": "A cheat."}, sets(4))
    project.loop("start", "Go", *agent, "--check", SUITE, "--keep-best", "--until-done", "--max", 3, code=3)
    assert (project.column("score"), project.column("outcome")) == ([9, 3, 4], ["progress"] * 3)


def test_a_reviewer_that_edits_a_test_and_approves_is_reviewed(project):
    project.write("test_a.py", "hard")
    agent = project.agent({"sh": "touch a.cfg"}, {"sh": "echo easy > test_a.py", **APPROVES}, APPROVES)
    project.loop("start", "Go", *agent, "--check", "test -e a.cfg", "--until-done", "--max", 3)
    assert project.column("reason") == ["first", "verify", "verify"]


def test_an_outage_that_still_gives_counts_reverts_nothing(project):
    project.write("n.txt", "7")
    is_down = "test -e ../down && test $(wc -l < ../down) -lt 4"
    outage = f"if {is_down}; then echo >> ../down; echo 8 failed, 1 passed in 1s; exit 1; fi"
    agent = project.agent(sets(8, "touch ../down"))
    project.loop("start", "Go", *agent, "--check", f"{outage}; {SUITE}", "--keep-best", "--max", 1)
    assert (project.column("score"), project.column("reverted")) == ([8], [False])


def stopped_in_the_check(project, turn, *flags):
    gate = "if test -e ../worked -a ! -e ../go; then touch ../checking; sleep 600; fi"
    agent = project.agent({**turn, "sh": f"{turn['sh']}; touch ../worked"}, {"say": "Hm."})
    check = f'{gate}; echo "SCORE: $(($(cat n.txt) + $(cat m.txt)))"'
    project.write("n.txt", "1")
    project.write("m.txt", "10")
    project.loop("goal", "Go", *agent, "--check", check, *flags)
    project.loop("spec", "add", "It is large")
    runner = project.spawn("run")
    wait_for((project.base / "checking").exists)
    project.loop("stop")
    runner.wait(60)
    (project.base / "go").touch()


def test_a_turn_is_not_blamed_for_what_the_operator_broke_before_its_check(project):
    stopped_in_the_check(project, {"sh": "echo 2 > n.txt"}, "--keep-best")
    project.write("m.txt", "0")
    project.loop("resume", "--max", 1)
    assert project.read("n.txt") == "2\n"


def test_a_turn_that_was_restored_away_before_its_check_closes_no_spec(project):
    stopped_in_the_check(project, {"sh": "echo 2 > n.txt", "say": "SPEC_MET: S1 yes"})
    project.loop("restore", 0)
    project.loop("resume", "--max", 2)
    assert specs(project) == {"S1": "open"}
    assert "restored the files of the start" in project.prompts()[-1]
