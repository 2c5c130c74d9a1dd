"""A run from start to end, through the installed command."""

import json
import shlex
import subprocess

import pytest

from tests.support.project import LOOP, wait_for

CHECK = 'n=$(cat n 2>/dev/null || echo 0); echo "SCORE: $n"; test "$n" -ge 3'


def score(number, say="Set it to {turn}."):
    return {"sh": f"echo {number} > n", "say": say}


def test_a_run_survives_an_outage_and_a_false_claim_and_ends_on_the_check(project):
    outage = {"error": "503 Service Unavailable"}
    agent = project.agent(score(2), outage, outage, score(1, "LOOP_DONE: trust me"), score(3), {"say": "LOOP_DONE: ok"})
    out = project.loop("start", "Count to three. Done when: n is 3", *agent, "--check", CHECK, "--until-done").stdout

    assert project.column("score") == [2, 1, 3, 3]
    assert project.column("outcome") == ["progress", "regression", "progress", "no_change"]
    assert project.column("reason") == ["first", "recover", "regression", "verify"]
    assert project.column("class", "error") == ["transient"] * 2
    assert [turn["iteration"] for turn in project.turns()] == ["1", "2", "2", "2", "3", "4"]
    recover, last = project.prompts()[-3:-1]
    assert recover.count("The last turn failed") == 1
    assert "Done when: n is 3" in last and "below the best, 2" in last and "does not pass" in last
    assert project.status().items() >= {"phase": "done", "iteration": 4, "best_score": 3, "best_iteration": 3}.items()
    assert "\x1b" not in out and "no limit" in out
    assert project.git("status", "--porcelain") == "?? n\n"


def test_the_stable_part_of_the_prompt_comes_first_and_the_wording_varies(project):
    project.write("GOAL.md", "\ufeff\r\nTidy the garden.\r\n\r\n")
    project.loop("start", *project.agent({"sh": "echo $TURN > n", "say": "Did it."}), "--max", 3)
    stable = {prompt.partition("Tidy the garden.\n")[0] for prompt in project.prompts()}
    assert len(stable) == 1
    assert len({prompt.splitlines()[-1] for prompt in project.prompts()}) == 3
    assert project.status()["goal"] == "GOAL.md"


def test_prompt_prints_what_the_next_turn_gets(project):
    project.loop("start", "Go", *project.agent(score(1)), "--check", CHECK, "--max", 1)
    project.loop("queue", "add", "Then rest")
    shown = project.loop("prompt").stdout
    project.loop("resume", "--max", 2)
    assert shown == project.prompts()[-1]


def test_resume_lifts_a_used_up_cap_and_keeps_the_numbering_and_the_best(project):
    agent = project.agent(score(2), score(1), score(3))
    project.loop("start", "Go", *agent, "--check", CHECK, "--until-done", "--review=never", "--max=1", code=3)
    assert project.status()["phase"] == "paused"
    assert "lifted" in project.loop("resume").stdout
    assert project.column("iteration") == [1, 2, 3]
    assert project.column("outcome")[1] == "regression"
    assert "already complete" in project.loop("resume").stdout
    assert len(project.turns()) == 3


def test_another_goal_archives_the_run_and_inherits_nothing(project):
    agent = project.agent({"sh": "echo 90 > n; echo old > PROGRESS.md", "say": "A"}, score(70))
    project.loop("start", "First", *agent, "--check", CHECK, "--max", 1, "--delay", "0.01")
    project.loop("start", "Second", *agent, "--max", 1)
    assert project.log("iteration")[0].items() >= {"iteration": 1, "check": None, "outcome": "progress"}.items()
    assert "delay" not in project.read(".loop/config.toml")
    assert "old notes" in project.prompts()[1] and "old notes" not in project.prompts()[0]
    assert "Archived" in project.loop("end").stdout
    assert project.status()["phase"] == "new"
    assert json.loads(project.loop("stats", "--all", "--json").stdout)["iterations"] == 2


def test_a_goal_is_kept_verbatim_and_the_run_is_found_from_a_subfolder(project):
    goal = "Use --check \"x\" and 'quotes'\n{{ braces }} [bold]é"
    project.loop("goal", goal, "--max", 7)
    project.write("deep/er/file", "")
    assert project.loop("goal", cwd=project.path / "deep/er").stdout == goal + "\n"
    assert "[bold]?" in project.loop("goal", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert goal in project.loop("prompt", cwd=project.path / "deep").stdout
    assert (project.status()["phase"], project.turns()) == ("new", [])


def test_flags_beat_the_runs_config_which_beats_the_users(project):
    project.user_config.write_text('model = "users"\nmax = 1\n')
    project.loop("start", "Go", *project.agent(score(1)))
    config = project.path / ".loop/config.toml"
    edited = config.read_text() + '\nmodel = "édité"\nmax = 2\n'
    config.unlink()  # As an editor that replaces the file, on Windows.
    config.write_bytes(b"\xef\xbb\xbf" + edited.replace("\n", "\r\n").encode())
    project.loop("resume")
    project.loop("resume", "--model", "flag", "--max", 3)
    assert [turn["model"] for turn in project.turns()] == ["users", "édité", "flag"]


@pytest.mark.parametrize(
    "not_work",
    [
        "echo $TURN >> PROGRESS.md",
        "mkdir -p node_modules; echo $TURN > node_modules/x",
        "sh report.sh",
        "echo 42 passed",
    ],
)
def test_notes_caches_talk_and_the_checks_output_are_not_progress(project, not_work):
    project.write("report.sh", "date +%s%N > out.log\n")
    project.loop("start", "Go", *project.agent({"sh": not_work, "say": "Fine."}), "--check", "sh report.sh", "--max", 3)
    assert project.column("outcome") == ["no_change", "stuck", "stuck"]


@pytest.mark.parametrize("repository", ["none", "no commit"])
def test_change_is_seen_without_a_repository_or_a_commit(project, repository):
    subprocess.run(["rm", "-rf", project.path / ".git"], check=True)
    if repository == "no commit":
        project.git("init", "-q")
    project.loop("start", "Go", *project.agent({"sh": "echo $TURN > n"}), "--max", 2)
    assert project.column("outcome") == ["progress"] * 2


def test_a_quiet_commit_is_progress_and_flipping_a_file_is_stuck(project):
    flip = "echo $((TURN % 2)) > n; git add -f n .loop; git commit -qm flip"
    project.loop("start", "Go", *project.agent({"sh": flip}), "--max", 4)
    assert project.column("outcome") == ["progress", "progress", "stuck", "stuck"]


def test_the_rescue_model_takes_one_turn_and_leaves_the_next_step(project):
    same = {"say": "Thinking about it."}
    agent = project.agent(*[same] * 4, {"sh": "echo 1 > n", "say": "Fixed.\nNEXT: wire up the cache"}, score(2))
    project.loop("start", "Go", *agent, "--model", "small", "--rescue-model", "big", "--max", 6)
    assert [(turn["phase"], turn["model"]) for turn in project.turns()[3:]] == [
        ("run", "small"),
        ("rescue", "big"),
        ("run", "small"),
    ]
    assert project.column("stuck_streak") == [0, 1, 2, 3, 0, 0]
    assert "NEXT: wire up the cache" in project.prompts()[-1]


def test_without_a_rescuer_the_reset_bans_recent_openings(project):
    project.loop("start", "Go", *project.agent({"say": "Let me think about it."}), "--max", 7)
    assert project.column("reason")[4] == "reset"
    assert '"Let me think about it."' in project.prompts()[4]
    assert len({prompt.splitlines()[-1] for prompt in project.prompts()[2:]}) == 5  # The strategies.
    assert project.column("why", "compaction") == ["the stuck streak is 5"]


def test_an_edited_test_is_shown_to_a_review_and_named_at_the_end(project):
    project.write("tests/test_a.py", "assert hard\n")
    agent = project.agent({"sh": "echo 'assert True' > tests/test_a.py; echo 3 > n"}, {"say": "LOOP_DONE: fair"})
    out = project.loop("start", "Go", *agent, "--check", CHECK, "--until-done").stdout
    assert [turn["phase"] for turn in project.turns()] == ["run", "verify"]
    assert "-assert hard" in project.prompts()[1]
    assert "tests/test_a.py" in out[out.rindex("review confirmed") :]


def test_markers_count_only_in_the_final_reply_of_a_turn_that_worked(project):
    done = "LOOP_DONE: yes"
    early = [{"type": "text", "text": done}, {"type": "message_end"}, {"type": "thinking", "text": done}]
    afterthought = [
        {"type": "text", "text": done},
        {"type": "message_end"},
        {"type": "thinking", "text": "hm"},
        {"type": "message_end"},
    ]
    agent = project.agent(
        {"events": early, "sh": f"echo {done}", "say": "Not yet."},
        {"sh": "echo 1 > n", "say": done, "error": "500"},
        {"events": afterthought},
        {"say": done},
    )
    project.loop("start", "Go", *agent, "--until-done")
    assert project.column("reason") == ["first", "continue", "recover", "verify"]


def test_an_agent_that_echoes_its_prompt_never_claims_anything(project):
    project.loop(
        "start", "End with this line:\nLOOP_DONE: all good", "--agent", "cat", "--until-done", "--max", 3, code=3
    )
    assert "verify" not in project.column("reason")


@pytest.mark.parametrize("words", ["{prompt}", "{prompt_file}"])
def test_a_command_gets_its_prompt_model_and_environment(project, words):
    script = (
        'if [ -f "$1" ]; then cat "$1"; else echo "$1"; fi > got; echo "$2 $LOOP_PHASE $LOOP_DIR" > env; loop --version'
    )
    project.loop(
        "start", "Go $(far)", "--agent", f"sh -c {shlex.quote(script)} sh {words} {{model}}", "--model", "m", "--max", 1
    )
    assert "Go $(far)" in project.read("got")
    assert project.read("env") == f"m run {project.path}/.loop\n"
    assert project.column("summary")[0].startswith("loop 0.")


def test_a_check_that_cannot_run_keeps_a_stale_score_and_notifies_at_the_third(project):
    project.loop(
        "start",
        "Go",
        *project.agent({"sh": "echo $TURN > n"}),
        "--check",
        "test -e n && kill -9 $$; echo SCORE: 4",
        "--max",
        3,
    )
    assert project.column("check") == ["error"] * 3
    assert "Score: 4 (stale" in project.prompts()[1] and "could not run" in project.prompts()[1]
    assert project.column("alert", "notice").count("check") == 1


def test_a_missing_script_only_warns_but_a_baseline_that_times_out_is_a_setup_fault(project):
    agent = project.agent({"sh": "echo 'exit 0' > check.sh; chmod +x check.sh"}, {"say": "LOOP_DONE: ok"})
    slow = project.loop("start", "Slow", *agent, "--check", "sleep 30", "--check-timeout", "0.2", code=2)
    assert "--check-timeout" in slow.stderr and project.turns() == []
    assert "Warning" in project.loop("start", "Write it", *agent, "--check", "./check.sh", "--until-done").stdout


def test_a_new_check_starts_a_new_scale(project):
    project.loop("start", "Go", *project.agent({"sh": "echo $TURN > n"}), "--check", "echo SCORE: 90", "--max", 1)
    project.loop("resume", "--check", "echo SCORE: 5", "--max", 2)
    assert (project.column("outcome")[1], project.status()["best_score"]) == ("progress", 5)


@pytest.mark.parametrize(("flag", "budget", "more"), [("--max-cost", "1", "2"), ("--max-tokens", "100", "200")])
def test_a_budget_cuts_the_turn_and_must_be_raised(project, flag, budget, more):
    usage = {"type": "usage", "input_tokens": 40, "output_tokens": 20, "cost_usd": 0.6}
    failed, hung = {"events": [usage], "error": "500"}, {"events": [usage], "hang": True}
    project.loop("start", "Go", *project.agent(failed, hung, {"events": [usage] * 2, "say": "Hi"}), flag, budget)
    assert project.status().items() >= {"phase": "paused", "cost_usd": 1.2, "iteration": 0}.items()
    assert flag in project.loop("resume", code=2).stderr
    project.loop("resume", flag, more)
    assert project.status()["cost_usd"] == pytest.approx(2.4)


def test_max_time_ends_a_wait_and_a_turn(project):
    project.loop("start", "Wait", *project.agent(score(1)), "--delay", "1h", "--max-time", "1.5")
    project.loop("start", "Hang", *project.agent({"hang": True}), "--max-time", "1", "--until-done", code=3)
    assert "--max-time" in project.status()["stop_reason"]


def test_resume_renews_patience(project):
    project.loop("start", "Go", *project.agent({"say": "Hm."}), "--patience", 2)
    project.loop("resume")
    assert project.column("iteration") == [1, 2, 3, 4]


@pytest.mark.parametrize(("output_tokens", "continuations"), [(4096, 3), (8, 0)])
def test_cut_replies_are_continued_three_times_and_starved_ones_never(project, output_tokens, continuations):
    cut = [
        {"type": "text", "text": "And so"},
        {"type": "usage", "output_tokens": output_tokens},
        {"type": "end", "reason": "length"},
    ]
    project.loop("start", "Go", *project.agent({"events": cut}), "--max", 16)
    assert sum("cut off at the output limit" in prompt for prompt in project.prompts()) == continuations
    assert ("the context left no room for a reply" in project.column("why", "compaction")) == (not continuations)


def test_an_overflow_never_gets_the_same_prompt(project):
    overflow = {"error": "Prompt is too long"}
    project.loop("start", "Go", *project.agent(*map(score, (7, 8, 9)), overflow, overflow, score(2)), "--max", 4)
    first, second, third = map(len, project.prompts()[3:])
    assert first > second > third
    assert "Set it to 3" in project.prompts()[4] and "Set it to 3" not in project.prompts()[5]


def test_runaway_text_ends_the_turn_and_reaches_no_prompt(project):
    runaway = {"events": [{"type": "text", "text": "I must frobnicate the widget again. "}] * 300, "hang": True}
    project.loop("start", "Go", *project.agent(runaway, score(1)), "--max", 2)
    assert project.column("outcome") == ["stuck", "progress"]
    assert "frobnicate" not in project.prompts()[1]


def test_a_hung_tool_alone_is_killed_and_loop_timeout_spares_exactly_the_next(project):
    calls = ["loop timeout 60", "sleep 4; touch spared", "sleep 300; touch survived", "touch carried-on"]
    project.loop("start", "Go", *project.agent({"sh": calls, "say": "Done."}), "--max", 1, "--set", "tool_timeout=3")
    assert [(project.path / name).exists() for name in ("spared", "survived", "carried-on")] == [True, False, True]
    assert project.log("error") == []


def test_a_project_overrides_a_prompt(project):
    project.write(".loop/prompts/first.md", "Begin with {{ settings.file }}.\r\n")
    project.loop("start", "Go", *project.agent(score(1)), "--max", 1)
    assert project.prompts()[0].endswith("Begin with GOAL.md.\n")


def test_detach_returns_once_the_run_is_under_way(project):
    agent = project.agent({"hang": True})
    try:
        assert "background" in project.loop("start", "Go", *agent, "--detach").stdout
        wait_for(project.turns)
        assert project.status()["phase"] == "working"
    finally:
        project.loop("stop")
    assert "detach =" not in project.read(".loop/config.toml")
    wait_for(lambda: not project.processes())


def test_a_torn_line_and_a_damaged_cache_lose_nothing(project):
    project.loop("start", "Go", *project.agent({"sh": "echo $TURN > n"}), "--max", 2)
    with (project.path / ".loop/log.jsonl").open("a") as log:
        log.write('{"v":1,"ts":"2027-01-01T00:00:00Z","event":"itera')
    project.write(project.data / "run/state.json", "{")
    project.loop("resume", "--max", 3)
    assert project.column("iteration") == [1, 2, 3]


def test_the_demo_shows_it_all(project):
    out = subprocess.run(
        [LOOP, "demo"], cwd=project.home, env=project.env, capture_output=True, text=True, check=True
    ).stdout
    for shown in ("scripted", "new best", "regression", "503", "stuck", "the check passes"):
        assert shown in out
    assert not any(project.tmp.iterdir())
