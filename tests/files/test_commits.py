from loopmode.files.commits import Committed
from tests.support.project import wait_for


def hook(desk, script):
    desk.project.write(".git/hooks/pre-commit", f"#!/bin/sh\n{script}\n").chmod(0o755)


def test_only_the_agents_work_is_committed(desk):
    desk.sh("echo mine | tee -a README.md staged untracked; git add staged")
    desk.open(commit=True)
    desk.commits.note_uncommitted()
    desk.turn("echo 1 | tee -a README.md '*' .env nohup.out; git init -q nested; touch nested/a")
    assert desk.commit().id == desk.git("rev-parse", "HEAD").strip()
    assert desk.committed() == ["*"]
    status = [" M README.md", "A  staged", "?? .env", "?? nested/", "?? nohup.out", "?? untracked"]
    assert desk.git("status", "--porcelain").splitlines() == status
    assert desk.notices[-1].endswith("them too: README.md")


def test_what_the_user_changes_between_turns_is_theirs_until_they_commit_it(desk):
    workspace = desk.open(commit=True)
    start = workspace.snapshot()
    desk.sh("echo mine >> README.md")
    desk.commits.note_between_turns(start, workspace.snapshot())
    desk.open(commit=True)
    desk.turn("echo 1 >> README.md")
    assert desk.commit() == Committed()
    desk.git("commit", "-qam", "Mine")
    desk.turn("echo 2 >> README.md")
    desk.commit()
    assert desk.git("show", "HEAD:README.md") == "A project.\nmine\n1\n2\n"


def test_what_changes_during_the_check_is_not_committed_later(desk):
    desk.open(commit=True)
    desk.turn("touch a")
    desk.sh("echo mine >> README.md")
    desk.commit()
    desk.turn("echo 1 | tee -a a README.md")
    desk.commit()
    assert desk.committed() == ["a"]


def test_a_refused_commit_leaves_no_trace_and_its_work_joins_the_next(desk):
    hook(desk, "git diff --cached | grep -q TODO || exit 0; echo 'no TODOs'; exit 1")
    desk.open(commit=True)
    index = (desk.path / ".git/index").read_bytes()
    desk.turn("echo TODO > a; echo fine > b")
    assert desk.commit() == Committed(refused="no TODOs")
    assert (desk.path / ".git/index").read_bytes() == index
    desk.turn("touch c")
    desk.note()
    desk.open(commit=True)
    desk.turn("echo done > a")
    assert desk.commit().id
    assert desk.committed() == ["a", "b", "c"]
    assert desk.git("status", "--porcelain") == ""


def test_deletions_and_swaps_of_files_and_folders(desk):
    desk.sh("mkdir a l; touch a/b l/b; git add -A; git commit -qm more")
    desk.open(commit=True)
    desk.turn("rm -r a l README.md; mkdir README.md; touch a README.md/b; ln -s README.md l")
    assert desk.commit().id
    assert desk.git("ls-files").split() == ["README.md/b", "a", "l"]
    assert desk.git("status", "--porcelain") == ""


def test_a_first_commit_from_a_subfolder(desk):
    desk.sh("rm -rf .git; git init -q; mkdir sub")
    desk.open(desk.path / "sub", commit=True)
    desk.turn("touch a")
    desk.commit()
    assert desk.git("status", "--porcelain") == "?? README.md\n"


def test_uncovered_and_large_files_are_not_committed(desk):
    desk.sh("echo data > .gitignore; touch data; git add -A; git commit -qm more")
    desk.open(commit=True)
    desk.turn(": > .gitignore; touch grows")
    desk.grow("grows")
    desk.workspace.snapshot()
    desk.commit()
    assert desk.committed() == [".gitignore"]


def test_nothing_is_left_when_the_agent_has_committed(desk):
    desk.open(commit=True)
    desk.turn("touch a; git add a; git commit -qm Own")
    assert desk.commit() == Committed()


def test_the_users_merge_is_not_concluded(desk):
    desk.sh("git checkout -qb side; touch s; git add s; git commit -qm s; git checkout -q main")
    desk.sh("git merge -q --no-ff --no-commit side")
    desk.open(commit=True)
    desk.turn("touch a")
    assert "merge is under way" in desk.commit().refused


def test_an_index_that_was_locked_learns_of_the_commit_later(desk):
    desk.open(commit=True)
    desk.turn("touch a .git/index.lock")
    assert desk.commit().id
    desk.sh("rm .git/index.lock")
    desk.open(commit=True)
    desk.commits.catch_up(is_committing=True)
    assert desk.git("status", "--porcelain") == ""


def test_commit_needs_a_repository(desk):
    desk.sh("rm -rf .git")
    assert "git init" in desk.project.loop("start", "Work", "--commit", *desk.project.agent({}), code=2).stderr


def test_a_hung_filter_does_not_hold_up_a_stop(project):
    project.write(".gitattributes", "*.bin filter=hung\n")
    project.commit()
    project.git("config", "filter.hung.clean", f"touch {project.base}/filtering; sleep 600")
    runner = project.spawn("start", "Work", "--commit", *project.agent({"sh": "echo 1 > f.bin", "say": "Wrote it"}))
    wait_for((project.base / "filtering").exists)
    project.loop("stop")
    assert runner.wait() == 0
    assert project.processes() == []


def test_a_hook_that_fixes_and_fails_is_run_again_on_what_it_fixed(desk):
    hook(desk, "grep -q untidy a || exit 0; echo tidy > a; exit 1")
    desk.open(commit=True)
    desk.turn("echo untidy > a")
    assert desk.commit().id
    assert desk.git("show", "HEAD:a") == "tidy\n"
    assert desk.git("status", "--porcelain") == ""


def test_what_was_ignored_when_the_run_began_is_never_committed(desk):
    desk.sh("printf 'data/\\n*.yml\\n' > .gitignore; git add -A; git commit -qm more")
    desk.sh("mkdir data conf; touch data/a conf/local.yml")
    desk.open(commit=True)
    desk.turn(": > .gitignore")
    desk.commit()
    desk.open(commit=True)
    desk.turn("echo 1 | tee data/a conf/local.yml conf/new")
    desk.commit()
    assert desk.committed() == ["conf/new"]
    assert desk.notices[-1].endswith("when the run began: conf/local.yml, data/a")
