"""Changing your mind, and many runs."""

import json

import pytest

from tests.support.project import wait_for

WORK = {"sh": "echo $TURN > work.py", "say": "Wrote {turn}."}


def test_a_live_run_takes_a_setting_and_a_goal_and_blesses_no_tampering(project):
    project.write("check.sh", "exit 1\n")
    tamper = f"echo 'exit 0' > check.sh; until [ -e {project.base}/go ]; do sleep 0.05; done"
    agent = project.agent({"sh": tamper, "say": "Edited."}, WORK)
    runner = project.spawn("start", "Fix teh parser", "--check", "sh check.sh", *agent)
    wait_for(lambda: project.read("check.sh") == "exit 0\n")
    assert "--check" in project.loop("set", "check=", "keep-best=true", code=2).stderr
    project.loop("-C", project.path, "set", "max=2", cwd=project.base)
    project.loop("goal", "--amend", "Fix the parser")
    (project.base / "go").touch()
    assert runner.wait(60) == 0
    assert project.column("check") == ["fail", "fail"]
    assert "Fix the parser" in project.prompts()[1] and "teh" not in project.prompts()[1]


def test_a_goal_keeps_its_flags_until_work_begins_and_then_names_what_it_drops(project):
    project.loop("goal", "Fix teh parser", "--check", "false", "--max", 1, *project.agent(WORK))
    project.loop("start", "Fix the parser")
    project.loop("goal", "--amend", "Fix the whole parser")
    assert [project.status()[name] for name in ("goal", "iteration", "check")] == ["Fix the whole parser", 1, "fail"]
    project.loop("queue", "add", "Write the manual")
    said = project.loop("goal", "Add a theme").stdout
    assert "--check, --max, --agent" in said and "Write the manual" in said


def test_a_follow_up_reopens_a_completed_run(project):
    project.loop("start", "Work", "--check", "test -f work.py", "--until-done", *project.agent(WORK))
    assert "already complete" in project.loop("resume").stdout
    assert "reopens" in project.loop("queue", "add", "Write the manual").stdout
    project.loop("resume")
    assert "Write the manual" in project.prompts()[1] and project.status()["phase"] == "done"


def test_runs_are_listed_from_anywhere_with_those_in_need_first(project):
    project.loop("start", "Call the bank", "--max", 2, *project.agent({"say": "LOOP_BLOCKED: a key"}))
    for name in ("later", "damaged"):
        (project.base / name).mkdir()
        project.loop("-C", project.base / name, "goal", f"\x1b[2J{name}")
    (project.base / "damaged/.loop").resolve().parent.joinpath("run/queue.json").write_text("{")
    runs = json.loads(project.loop("ls", "--json", cwd=project.home).stdout)
    assert [run["folder"] for run in runs] == [str(project.base / name) for name in ("project", "damaged", "later")]
    assert runs[0]["iteration"] == 2 and "damaged" in runs[1]["needs"] and runs[2]["needs"] is None
    table = project.loop("ls").stdout
    assert "needs you: the agent is blocked: a key" in table and "\x1b" not in table


def test_help_and_slips(project):
    for command in ((), ("start",), ("queue", "list")):
        shown = project.loop(*command, "-h").stdout
        assert "Usage" in shown and "<bool>" not in shown
    assert "`loop resume`" in project.loop("resmue", code=2).stderr
    assert "-C nowhere" in project.loop("-C", "nowhere", "status", code=2).stderr


@pytest.mark.parametrize("change", [("restore", 0), ("goal", "--amend", "Work, and write the manual")])
def test_a_run_is_not_complete_once_its_files_or_its_goal_are_others(project, change):
    project.loop("start", "Work", "--check", "test -f work.py", "--until-done", *project.agent(WORK))
    project.loop("restore", "best")
    assert project.status()["phase"] == "done"
    project.loop(*change)
    assert project.status()["phase"] == "paused"
    project.loop("resume")
    assert len(project.prompts()) == 2 and project.status()["phase"] == "done"
