"""Plans, through the command."""

import json

import pytest

from tests.support.project import wait_for

PLAN = "# Shelf\n\n- [x] Add books\n- [ ] Add loans\n- [ ] Add fines\n"
DO = {"sh": 'echo "$LOOP_TASK" > "part$TURN.py"', "say": "Did part {turn}.\nSPEC_MET: tested"}
APPROVE = {"say": "LOOP_DONE: checked"}


@pytest.fixture
def project(project):
    project.write("PLAN.md", PLAN)
    return project


def test_each_turn_gets_one_task_and_a_review_can_reopen_one(project):
    saved = "\ufeff" + PLAN.replace("\n", "\r\n")
    (project.path / "PLAN.md").write_bytes(saved.encode())
    reject = {"sh": "sed -i 's/x] Add books/ ] Add books/' PLAN.md", "say": "Books are missing."}
    agent = project.agent(DO, DO, reject, DO, APPROVE)
    project.loop("start", "PLAN.md", "--check", "test -f part1.py", "--until-done", "--max", 3, *agent, code=3)
    assert project.read("part2.py") == "Add fines\n" and "> Add fines" in project.prompts()[1]
    assert "ticked beforehand:\n> S1 Add books" in project.prompts()[2]
    assert project.status()["tasks"] == {"done": 2, "total": 3}
    project.loop("report")
    assert "A review rejected the work</b>" in project.read("loop-report.html")

    project.loop("resume")
    assert project.column("task") == ["Add loans", "Add fines", None, "Add books", None]
    assert (project.path / "PLAN.md").read_bytes() == saved.replace("[ ]", "[x]").encode()
    assert not project.log("recheck") and project.log("stop")[-1]["edited_tests"] == []
    assert all("3 of 3" in project.loop(view).stdout for view in ("status", "log", "stats", "ls"))

    with (project.path / "PLAN.md").open("a") as file:
        file.write("- [ ] Add search\n")
    project.loop("resume", "--max", 6, code=3)
    assert project.column("task")[-1] == "Add search"


def test_an_endless_run_is_reviewed_once_and_then_improves(project):
    stories = [{"id": "US-1", "title": "Add loans", "passes": False}]
    project.write("prd.json", json.dumps({"project": "Shelf", "userStories": stories}))
    project.loop("start", "prd.json", "--max", 4, *project.agent(DO, APPROVE, DO))
    assert project.column("reason") == ["first", "verify", "improve", "improve"]
    assert json.loads(project.read("prd.json"))["userStories"][0]["passes"] is True


@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_revert_and_a_restore_reopen_tasks(project, is_ignored):
    project.write(".gitignore", "PLAN.md\n" * is_ignored)
    agent = project.agent(DO | {"sh": "touch broken"}, DO)
    project.loop("start", "PLAN.md", "--check", "test ! -f broken", "--keep-best", "--max", 3, *agent)
    assert project.column("task") == ["Add loans", "Add loans", "Add fines"]
    project.loop("restore", 2)
    assert project.status()["tasks"] == {"done": 2, "total": 3}
    assert project.read("PLAN.md") == PLAN.replace("[ ] Add loans", "[x] Add loans")
    assert "> Add fines" in project.loop("prompt").stdout


def test_a_blocked_task_yields_and_a_deleted_one_stays_open(project):
    blocked = {"say": "LOOP_BLOCKED: no key"}
    agent = project.agent(blocked, blocked, blocked, DO | {"sh": "sed -i /loans/d PLAN.md"}, APPROVE)
    done = project.loop("start", "PLAN.md", "--until-done", "--max", 5, *agent, code=3)
    assert project.column("task") == ["Add loans"] * 3 + ["Add fines", "Add loans"]
    assert "still open: S2 Add loans" in done.stdout


def test_another_plan_in_the_same_file_is_another_goal(project):
    agent = project.agent(DO)
    project.loop("start", "PLAN.md", "--max", 1, "--max-time", "1h", *agent)
    project.write("PLAN.md", PLAN.replace("Shelf", "Library").replace("- [ ] Add fines\n", "- [ ] Add search\n"))
    project.loop("start", "./PLAN.md", "--max", 2)
    assert project.column("task") == ["Add loans", "Add loans"] and project.status()["goal"] == "Library"

    project.write("PLAN.md", "# Theme\n\n- [ ] Add colours\n")
    assert "different plan" in project.loop("resume", code=2).stderr
    assert "drops the last run's flags: --max-time" in project.loop("start", "--max", 1, *agent).stdout
    assert project.column("task") == ["Add colours"]


def test_preparing_from_a_plan_needs_no_goal(project):
    written = {"sh": "printf '# Shelf\\n- [ ] Add loans\\n' > GOAL.md", "say": "GOAL_READY: yes"}
    project.loop("prepare", "--from", "PLAN.md", *project.agent(written))
    assert "Add fines" in project.prompts()[0] and project.read("PLAN.md") == PLAN
    assert project.status()["tasks"] == {"done": 0, "total": 1}


def test_finish_and_a_completed_run_say_where_a_worktrees_work_and_plan_are(project):
    released = project.base / "released"
    waiting = DO | {"sh": f"until [ -e {released} ]; do sleep 0.1; done; touch a"}
    runner = project.spawn("start", "PLAN.md", "--worktree", "--until-done", *project.agent(waiting, DO, APPROVE))
    wait_for(project.turns)
    folder = project.status()["worktree"]
    assert f"The work is in {folder}." in project.loop("finish").stdout
    released.touch()
    runner.wait(60)
    project.loop("resume")
    said = project.loop("resume").stdout
    assert f"The work is in {folder}." in said and f"A new task in {folder}/PLAN.md" in said


def test_a_plan_ships_as_a_commit_for_each_task_and_its_uncommitted_file_needs_nobody(project):
    project.loop("start", "PLAN.md", "--until-done", *project.agent(DO, DO, APPROVE))
    assert "Nothing was flagged." in project.loop("ship", "--branch", "night").stdout
    assert project.git("log", "--format=", "--name-only", "main..night").split() == ["part2.py", "part1.py"]


def test_an_edit_after_a_stop_in_mid_turn_is_the_operators(project):
    agent = project.agent({"sh": "sed -i 's/ ] Add loans/x] Add loans/' PLAN.md", "hang": True}, DO, APPROVE)
    project.spawn("start", "PLAN.md", "--until-done", *agent)
    wait_for(lambda: "[x] Add loans" in project.read("PLAN.md"))
    project.loop("stop")
    project.write("PLAN.md", project.read("PLAN.md").replace("Add fines", "Add late fees"))
    project.loop("resume")
    assert project.column("task") == ["Add loans", "Add late fees", None]


def test_a_failed_turn_cannot_delete_a_task_from_an_ignored_plan(project):
    project.write(".gitignore", "PLAN.md\n")
    agent = project.agent({"sh": "sed -i /fines/d PLAN.md", "error": "503 Service Unavailable"}, DO, DO, APPROVE)
    project.loop("start", "PLAN.md", "--until-done", "--max", 4, *agent)
    assert project.column("task") == ["Add loans", "Add fines", None]
