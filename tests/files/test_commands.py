"""`loop diff` and `loop restore`."""

import os
import sys

import pexpect
import pytest

from tests.support.desk import contents
from tests.support.project import LOOP, wait_for

SCORE = ("--check", "echo SCORE: $(cat score)")


def play(project, *commands, flags=(), **options):
    agent = project.agent(*({"sh": command, "say": "Turn {turn}"} for command in commands))
    return project.loop("start", "Work", *agent, "--max", len(commands), *flags, **options)


def test_restore_brings_back_any_iteration_and_can_be_undone(project):
    project.write("score", "1")
    play(project, "echo 5 > score; touch good", "echo 2 > score; touch bad", flags=(*SCORE, "--keep-best"))
    project.write("mine", "written after the run")
    present = contents(project.path)
    undo = project.loop("restore", 0).stdout.partition("To undo: loop ")[2].split()[:2]
    assert sorted(contents(project.path)) == ["README.md", "score"]
    project.loop("restore", 2)
    assert sorted(contents(project.path)) == ["README.md", "bad", "good", "score"]
    project.loop("restore", "best")
    assert project.read("score") == "5\n"
    assert "already" in project.loop("restore", 1).stdout
    project.loop(*undo)
    assert contents(project.path) == present
    assert any(" ".join(undo) in message for message in project.column("message", "notice"))
    assert project.status()["phase"] == "paused"


def test_the_best_is_the_files_that_were_scored(project):
    project.write("score", "1")
    project.loop("start", "Work", *project.agent({"say": "Nothing"}), *SCORE, "--max", 1)
    project.write("score", "9")
    project.loop("resume", "--max", 2)
    project.write("score", "2")
    project.loop("restore", "best")
    assert project.read("score") == "9"


def test_an_archived_run_can_be_read_and_restored(project):
    play(project, "echo one > a", "echo two > a")
    project.loop("goal", "Mistyped")
    assert "+one" in project.loop("diff", 1, "--run", "last").stdout
    undo = project.loop("restore", 1, "--run", "last").stdout.partition("To undo: loop ")[2].split()[:2]
    assert project.read("a") == "one\n"
    project.loop(*undo)
    assert project.read("a") == "two\n"


def test_a_worktrees_snapshot_never_lands_in_the_checkout(project):
    play(project, "touch a", flags=["--worktree"])
    undo = project.loop("restore", 0).stdout.partition("To undo: loop ")[2].split()[:2]
    project.loop("goal", "Other")
    assert "--run" in project.loop(*undo, code=2).stderr
    assert "Restored 1 file" in project.loop(*undo, "--run", "last").stdout
    assert not (project.path / "a").exists()


def test_bad_targets_change_nothing(project):
    assert "no run here" in project.loop("restore", 1, code=2).stderr
    play(project, "touch a")
    present = contents(project.path)
    for target, cause in [("9", "no iteration 9"), ("best", "no score"), ("²", "not an"), ("0" * 12, "no snapshot")]:
        assert cause in project.loop("restore", target, code=2).stderr
    assert "operator" in project.loop("restore", 0, env={"LOOP_PHASE": "run"}, code=2).stderr
    assert "spelling" in project.loop("restore", 0, "a", "mistyped", code=2).stderr
    assert "no diff" in project.loop("diff", 0, code=2).stderr
    assert contents(project.path) == present


def test_restore_is_refused_beside_a_runner_and_is_no_part_of_a_crashed_turn(project):
    runner = project.spawn("start", "Work", *project.agent({"sh": "touch a", "hang": True}))
    wait_for((project.path / "a").exists)
    assert "loop stop" in project.loop("restore", 0, code=2).stderr
    assert (project.path / "a").exists()
    runner.kill()
    runner.wait()
    project.loop("restore", 0)
    project.loop("resume", "--max", 1)
    assert project.column("files") == [["a"]]
    assert not (project.path / "a").exists()


def test_restore_in_a_copy_of_the_project_leaves_the_original_alone(project):
    play(project, "touch a")
    project.git("-c", "alias.copy=!cp -a . ../copy", "copy")
    project.loop("restore", 0, cwd=project.base / "copy")
    assert (project.path / "a").exists()
    assert not (project.base / "copy/a").exists()


def test_diff_is_masked_and_plain(project):
    secret = {"MY_TOKEN": "correct-horse-battery"}
    play(project, r"mkdir sub; printf '\033[2J%s\n' $MY_TOKEN > sub/a; echo two > b; echo x > .env", env=secret)
    patch = project.loop("diff", 1, env=secret).stdout
    assert "+two" in patch
    assert not any(text in patch for text in ("\x1b", "correct-horse", ".env"))
    only = project.loop("diff", 1, "a", cwd=project.path / "sub").stdout
    assert "sub/a" in only
    assert "+two" not in only
    assert b"\x1b[32m+two" in pexpect.run(f"{LOOP} diff", cwd=project.path, env=project.env)


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_odd_names_pass_through_the_log_the_prompt_and_the_commands(project):
    project.write("score", "1")
    project.write(os.fsdecode(b"mine\xff"), "mine")
    odd = r"""touch "$(printf '\377\033[2J\n')$TURN"; echo $((TURN % 2 * 2)) > score"""
    out = play(project, odd, odd, odd, flags=(*SCORE, "--keep-best", "--commit")).stdout
    assert project.column("reverted") == [False, True, False]
    assert project.status()["iteration"] == 3
    assert "\x1b" not in out + project.loop("diff", 2).stdout + project.loop("restore", 0).stdout
    assert sorted(contents(project.path)) == ["README.md", os.fsdecode(b"mine\xff"), "score"]
