"""`loop apply`, and what becomes of a worktree."""

import shutil

from tests.support.desk import TOO_LARGE, contents
from tests.support.shipping import play, subjects, worktree_of

WORKTREE = ("--worktree",)
LINES = "".join(f"line {number}\n" for number in range(9))


def test_work_is_merged_with_the_users_edits_and_then_the_worktree_goes(project):
    project.write("shared", LINES)
    project.commit()
    original = contents(project.path)
    out = play(project, "echo agent >> shared; echo 1 > a", "echo 2 > a", flags=WORKTREE).stdout
    folder = worktree_of(project)
    assert contents(project.path) == original
    project.loop("report", "-o", project.base / "report.html")
    for said in (out, project.loop("status").stdout, (project.base / "report.html").read_text()):
        assert str(folder) in said
        assert "loop apply" in said
    project.write("shared", "mine\n" + LINES)
    project.loop("apply")
    assert [project.read("shared"), project.read("a")] == [f"mine\n{LINES}agent\n", "2\n"]
    assert project.git("status", "--porcelain") == " M shared\n?? a\n"
    project.loop("restore", 1)
    project.loop("apply")
    assert project.read("a") == "1\n"
    assert "was removed" in project.loop("end").stdout
    assert not folder.exists()
    assert len(project.git("worktree", "list").splitlines()) == len(project.git("branch").splitlines()) == 1
    project.loop("ship", "--run", "last", "--branch", "night")
    assert subjects(project, "night") == ["Turn 1"]


def test_a_second_apply_names_the_work_that_the_user_undid(project):
    play(project, "echo agent > README.md; touch a", flags=WORKTREE)
    project.loop("apply")
    assert project.loop("apply").stdout == "Your files already hold the work.\n"
    project.git("checkout", "README.md")
    assert "since you undid it: the work on README.md." in project.loop("apply").stdout
    assert project.read("README.md") == "A project.\n"


def test_a_conflict_changes_nothing_and_keeps_the_worktree(project):
    play(project, "echo agent > README.md; touch a; mkdir b; touch b/c", flags=WORKTREE)
    folder = worktree_of(project)
    project.write("README.md", "mine\n")
    project.write("b", "a file where the agent has a folder\n")
    before = contents(project.path)
    assert "README.md, b/c conflict" in project.loop("apply", code=2).stderr
    assert contents(project.path) == before
    assert str(folder) in project.loop("end").stdout
    project.git("checkout", "README.md")
    (project.path / "b").unlink()
    project.loop("apply", "--run", "last")
    assert project.read("README.md") == "agent\n"
    assert not folder.exists()


def test_a_run_that_was_prepared_in_the_checkout_goes_on_in_a_worktree(project):
    prepare = {"sh": "echo Goal > GOAL.md", "say": "GOAL_READY: yes"}
    project.loop("goal", "Work", *project.agent(prepare, {"sh": "touch a", "say": "Add a\n\nIt is empty."}))
    project.loop("prepare")
    project.loop("run", "--max", 1, "--worktree", "--commit")
    assert subjects(project, "loop/" + project.status()["run"]) == ["Add a"]
    project.loop("ship", "--branch", "night")
    assert subjects(project, "night") == ["Add the goal and its check", "Add a"]


def test_only_the_work_is_applied_and_an_ignored_result_keeps_the_worktree(project):
    project.write("check.sh", "exit 1\n")
    project.write(".gitignore", "model.bin\n")
    project.commit()
    work = "mkdir node_modules; touch node_modules/a a; echo 1 > model.bin; echo true > check.sh; git add -A"
    play(project, work, "true", flags=(*WORKTREE, "--check", "sh check.sh"))
    assert "Not applied, being in no snapshot: model.bin" in project.loop("apply").stdout
    assert project.git("status", "--porcelain", "--ignored", "--", ":!.loop") == "?? a\n"
    assert "only it has model.bin" in project.loop("end").stdout


def test_a_file_that_outgrew_the_snapshots_or_became_ignored_keeps_the_worktree(project):
    project.write("table.csv", "a\n")
    project.commit()
    grow = f"python -c \"open('table.csv', 'a').truncate({TOO_LARGE})\""
    play(project, "echo 1 > result", "echo result > .gitignore", f"echo 2 > result; {grow}", flags=WORKTREE)
    assert "Not applied, being in no snapshot: result, table.csv" in project.loop("apply").stdout
    assert "only it has result, table.csv" in project.loop("end").stdout


def test_work_in_a_submodule_is_applied_and_is_named_by_ship(project):
    library = project.base / "library"
    project.git("clone", "-q", ".", library)
    project.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", library, "library")
    project.commit()
    play(project, "echo more >> library/README.md; touch a", flags=WORKTREE)
    assert "`library/README.md` is left out: it lies in a submodule" in project.loop("ship").stdout
    project.loop("apply")
    assert project.read("library/README.md") == "A project.\nmore\n"


def test_a_deleted_worktree_is_made_again_with_its_work(project):
    project.write("draft", "mine\n")
    play(project, "echo 1 > a; git add a; git commit -qm A; echo 1 > b", "touch c", flags=WORKTREE)
    shutil.rmtree(worktree_of(project))
    assert "`loop resume` makes it again" in project.loop("apply", code=2).stderr
    project.loop("resume", "--max", 3)
    project.loop("apply")
    assert sorted(contents(project.path)) == ["README.md", "a", "b", "c", "draft"]


def test_a_run_in_place_has_nothing_to_apply(project):
    assert "in your files" in play(project, "touch a").stdout
    assert "already in your files" in project.loop("apply", code=2).stderr


def test_a_worktree_that_points_at_the_repository_itself_is_not_removed(project):
    play(project, "true", flags=WORKTREE)
    (worktree_of(project) / ".git").write_text(f"gitdir: {project.path}/.git\n")
    assert "removed" not in project.loop("end").stdout
    assert project.git("log", "--format=%s") == "Add files\n"
