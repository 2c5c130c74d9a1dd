"""`loop prepare` and `loop doctor`."""

import json

WRITES = "echo '# Plan for the kite' > GOAL.md; echo 'echo SCORE: 2; exit 1' > check.sh"
PREPARED = {"sh": WRITES, "say": "SPEC: It flies\nGOAL_READY: written\nCHECK: `sh check.sh`"}


def test_prepare_writes_the_goal_file_and_stores_the_check_with_a_model_of_its_own(project):
    project.loop("goal", "Build a kite", *project.agent({"error": "503"}, PREPARED, {"say": "Hi"}), "--model", "small")
    project.write("PLAN.md", "- [x] It has a tail\n")
    out = project.loop("prepare", "--model", "big", "--from", "PLAN.md").stdout
    assert "Plan for the kite" in out and "sh check.sh" in out and "score 2" in out
    assert "It has a tail" in project.prompts()[1] and "It flies" in project.loop("spec", "list").stdout
    assert project.status().items() >= {"phase": "new", "iteration": 0}.items()

    project.loop("goal", "Build a kite", "--max", 1)
    project.loop("run")
    assert [(turn["phase"], turn["model"]) for turn in project.turns()[1:]] == [("prepare", "big"), ("run", "small")]
    assert (project.column("score"), project.column("reason")) == ([2], ["first"])
    assert "Plan for the kite" in project.prompts()[2]


def test_prepare_keeps_a_check_that_is_set(project):
    project.loop("goal", "Build a kite", "--check", "echo SCORE: 7")
    assert "score 7" in project.loop("prepare", *project.agent(PREPARED)).stdout
    assert "agent" not in project.read(".loop/config.toml")


def test_prepare_believes_the_file_not_the_marker(project):
    project.loop("goal", "Build a kite")
    assert "did not write GOAL.md" in project.loop("prepare", *project.agent({"say": "GOAL_READY: yes"}), code=2).stderr


def test_a_file_prepared_for_another_goal_is_ignored_until_it_is_edited(project):
    agent = project.agent(PREPARED, {"say": "Hi"})
    project.loop("goal", "Build a kite", *agent)
    project.loop("prepare")
    assert "earlier goal" in project.loop("start", "Build a boat", *agent, "--max", 1).stdout
    assert "kite" not in project.prompts()[-1]
    project.write("GOAL.md", "A sloop.")
    assert "A sloop." in project.loop("prompt").stdout


def test_doctor_runs_the_check_and_never_a_custom_agent(project):
    report = json.loads(project.loop("doctor", *project.agent({}), "--check", "echo SCORE: 3", "--json").stdout)
    found = {check["name"]: check for check in report["checks"]}
    assert report["ok"] and "score 3" in found["check"]["detail"] and found["version"]["status"] == "skipped"
    assert project.turns() == [] and not (project.path / ".loop").exists()


def test_doctor_names_what_is_wrong(project):
    out = project.loop("doctor", "--check", "./nowhere", code=2).stdout
    assert "no agent is installed" in out and "cannot run" in out
