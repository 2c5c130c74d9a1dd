"""Stopping, steering and queueing, from a second terminal."""

import json

import pytest

from tests.support.project import wait_for

WORKS = {"sh": "echo $TURN > n", "say": "Did step {turn}."}
GATED = {"sh": "until test -e ../go; do sleep 0.02; done; echo $TURN > n", "say": "Went."}


def rows(project):
    return [(row["text"], row["status"]) for row in json.loads(project.loop("queue", "list", "--json").stdout)]


def reach(project, phase):
    wait_for(lambda: project.status()["phase"] == phase)


def test_finish_lets_the_iteration_end(project):
    runner = project.spawn("start", "Go", *project.agent(GATED), "--check", "false", "--until-done")
    wait_for(project.turns)
    project.loop("finish")
    (project.base / "go").touch()
    assert runner.wait(60) == 3
    assert (project.column("iteration"), project.status()["phase"]) == ([1], "stopped")


def test_a_stop_during_the_check_is_final_and_resume_counts_the_turn_once(project):
    check = "test -e n || exit 1; touch ../checking; until test -e ../go; do sleep 0.02; done"
    runner = project.spawn("start", "Go", *project.agent(WORKS), "--check", check, "--until-done", "--review=never")
    wait_for((project.base / "checking").exists)
    project.loop("stop")
    assert project.processes() == []
    assert (runner.wait(60), project.status()["phase"], project.log("iteration")) == (3, "stopped", [])
    (project.base / "go").touch()
    project.loop("resume")
    assert (project.column("outcome"), len(project.turns())) == (["progress"], 1)


def test_resume_beside_a_waiting_runner_retries_now_and_stop_ends_a_wait(project):
    runner = project.spawn("start", "Go", *project.agent({"error": "Weekly usage limit reached. Resets in 5hr 41min."}))
    reach(project, "waiting")
    assert project.status()["wait_until"]
    assert "retries now" in project.loop("resume").stdout
    wait_for(lambda: len(project.log("error")) == 2)
    assert str(runner.pid) in project.loop("start", "Another", *project.agent(WORKS, name="other"), code=2).stderr
    project.loop("stop")
    assert runner.wait(60) == 0


def test_the_fallback_works_through_a_limit(project):
    main = project.agent({"error": "Weekly usage limit reached. Resets in 5hr 41min."})
    project.loop("start", "Go", *main, "--fallback-agent", project.agent(WORKS, name="other")[1], "--max", 2)
    assert (len(project.turns()), len(project.turns("other"))) == (1, 2)


def test_rows_arrive_in_order_and_once_across_a_failure_and_a_kill(project):
    agent = project.agent(WORKS, {"error": "503"}, {"hang": True}, WORKS)
    project.loop("goal", "Go", *agent, "--model", "small", "--max", 4)
    for row in ("first errand", "/model big", "second errand"):
        project.loop("queue", "add", row)
    project.loop("steer", "Use tabs")
    runner = project.spawn("run")
    wait_for(lambda: len(project.turns()) == 3)
    runner.kill()
    runner.wait()
    project.loop("resume")

    asked = [prompt.splitlines()[-1] for prompt in project.prompts()]
    assert asked[:5] == ["Use tabs", *["first errand"] * 3, "second errand"]
    assert [turn["model"] for turn in project.turns()] == ["small"] * 4 + ["big"] * 2
    assert project.column("reason") == ["operator"] * 3 + ["continue"]
    assert "- Use tabs" in project.prompts()[-1] and "errand" not in project.prompts()[-1].partition("# This turn")[2]
    assert not any("/model" in prompt for prompt in project.prompts())
    assert rows(project) == [("Use tabs", "standing")]
    project.loop("queue", "remove", 4)
    assert "Use tabs" not in project.loop("prompt").stdout


def test_steer_now_interrupts_and_costs_no_iteration(project):
    runner = project.spawn(
        "start", "Go", *project.agent({"hang": True}, WORKS), "--max", 1, "--set", "queue_delivery=one"
    )
    wait_for(project.turns)
    assert "next prompt" in project.loop("steer", "Be brief").stdout
    assert "interrupted" in project.loop("steer", "Turn back", "--now").stdout
    assert runner.wait(60) == 0
    assert project.prompts()[1].index("Be brief") < project.prompts()[1].index("Turn back")
    assert (project.column("iteration"), project.log("error")) == ([1], [])


def test_rows_can_be_edited_moved_and_delivered_all_at_once(project):
    project.loop("goal", "Go", *project.agent(WORKS), "--max", 1, "--set", "queue_delivery=all")
    for text in ("one", "two", "three"):
        project.loop("queue", "add", text)
    project.loop("queue", "edit", 1, "uno")
    project.loop("queue", "move", 3, 1)
    project.loop("queue", "remove", 2)
    assert "no row 9" in project.loop("queue", "remove", 9, code=2).stderr
    assert "blank" in project.loop("queue", "edit", 1, " ", code=2).stderr
    assert rows(project) == [("three", "pending"), ("uno", "pending")]
    project.loop("run")
    assert project.column("text", "steering") == ["three", "uno"]


def test_rows_pending_at_a_stop_come_back_paused(project):
    runner = project.spawn("start", "Go", *project.agent({"hang": True}, WORKS))
    wait_for(project.turns)
    project.loop("queue", "add", "later errand")
    project.loop("stop")
    runner.wait(60)
    assert "paused" in project.loop("resume", "--max", 1).stdout
    project.loop("queue", "resume")
    project.loop("resume", "--max", 2)
    assert ["later errand" in prompt for prompt in project.prompts()] == [False, False, True]


def test_templates_skills_and_attachments_are_expanded_on_delivery(project):
    project.loop("goal", "Go", *project.agent(WORKS), "--max", 4)
    trace = project.base / "trace.txt"
    trace.write_text("KeyError: 'kite'")
    for row in (["/fix parser"], ["/loop"], ["/unknown thing"], ["Look", "--attach", trace]):
        project.loop("queue", "add", *row)
    assert "not a file" in project.loop("queue", "add", "Look", "--attach", "nowhere", code=2).stderr
    trace.unlink()
    project.write(".loop/prompts/fix.md", "Fix the $1 at once.")
    project.loop("run")
    for prompt, text in zip(
        project.prompts(), ["Fix the parser at once.", "# Working in a loop", "/unknown thing", "KeyError"], strict=True
    ):
        assert text in prompt


def test_reload_takes_good_settings_and_refuses_bad_ones(project):
    runner = project.spawn("start", "Go", *project.agent(GATED))
    wait_for(project.turns)
    config = project.read(".loop/config.toml")
    project.write(".loop/config.toml", config + "max = 'many'\n")
    assert "max" in project.loop("reload", code=2).stderr
    project.write(".loop/config.toml", config + "max = 2\nmodel = 'new'\n")
    project.loop("reload")
    (project.base / "go").touch()
    assert runner.wait(60) == 0
    assert [turn["model"] for turn in project.turns()] == ["", "new"]


@pytest.mark.parametrize("command", ["stop", "end", "finish", "steer x", "queue add x", "reload", "goal x", "resume"])
def test_the_operators_commands_are_refused_inside_a_turn(project, command):
    project.loop("start", "Go", *project.agent({"sh": f"loop {command} 2> error; echo $? > code"}), "--max", 1)
    assert project.read("code") == "2\n" and "for the operator" in project.read("error")


def test_if_interrupted_acts_only_after_a_crash_and_stop_disarms_it(project):
    assert "Nothing to do" in project.loop("resume", "--if-interrupted").stdout
    runner = project.spawn("start", "Go", *project.agent({"hang": True}))
    wait_for(project.turns)
    runner.kill()
    runner.wait()
    assert project.status()["phase"] == "interrupted"
    project.loop("stop")
    assert "Nothing to do" in project.loop("resume", "--if-interrupted").stdout
    assert (project.status()["phase"], len(project.turns())) == ("stopped", 1)


def test_a_restart_with_a_bare_path_finds_the_agent_where_it_was(project):
    folder = project.base / "elsewhere"
    folder.mkdir()
    (folder / "tool").write_text("#!/bin/sh\ntest -e ../begun || { touch ../begun; sleep 600; }; touch worked\n")
    (folder / "tool").chmod(0o755)
    runner = project.spawn(
        "start", "Go", "--agent", "tool", "--max", 1, env=project.env | {"PATH": f"{project.bin}:{folder}"}
    )
    wait_for((project.base / "begun").exists)
    runner.terminate()
    runner.wait()
    project.loop("resume", "--if-interrupted")
    assert project.column("files") == [["worked"]]


def test_resume_beside_a_working_fallback_tries_the_main_agent_next(project):
    main = project.agent({"error": "Weekly usage limit reached. Resets in 5hr 41min."}, WORKS)
    runner = project.spawn("start", "Go", *main, "--fallback-agent", project.agent(GATED, name="other")[1], "--max", 2)
    wait_for(lambda: project.turns("other"))
    project.loop("resume")
    (project.base / "go").touch()
    assert runner.wait(60) == 0
    assert (len(project.turns()), len(project.turns("other"))) == (2, 1)


def test_a_fault_that_outlasts_the_first_retry_does_not_end_the_run(project):
    project.loop(
        "goal",
        "Go",
        *project.agent(WORKS, {"sh": "cp $LOOP_DIR/../run/queue.json ..; echo { > $LOOP_DIR/../run/queue.json"}),
        "--sandbox=off",
        "--max",
        2,
    )
    for text in ("one", "two"):
        project.loop("queue", "add", text)
    runner = project.spawn("run")
    wait_for(
        lambda: runner.poll() is not None or "".join(project.column("message", "notice")).count("keep trying") >= 3
    )
    (project.base / "queue.json").replace(project.data / "run/queue.json")
    assert runner.wait(60) == 0
    assert project.column("iteration") == [1, 2]


def test_a_restore_is_no_work_of_a_crashed_turn_even_after_a_compact(project):
    runner = project.spawn("start", "Go", *project.agent(WORKS, {"hang": True}))
    wait_for(lambda: len(project.turns()) == 2)
    runner.kill()
    runner.wait()
    project.loop("compact")
    project.loop("restore", 0)
    assert [line["after"] for line in project.log("turn_end")] == project.column("after") * 2
