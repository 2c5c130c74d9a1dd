"""What a release stored opens whole in every later one. Never edit the two runs that release 0.1.0 made for this.

`format-1/` is a run less its snapshots. `format-1-whole.tar.gz` is a project with an archived run and a paused one,
their snapshots and history, a spec, feedback, a note, steering, a row with an attachment, and two prompts.
"""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from loopmode.core.errors import UsageError
from loopmode.core.records import decode
from loopmode.store import lock, transfer
from loopmode.store.layout import Layout
from tests.support.desk import contents

CHANGES = ("os.rename", "os.symlink", "os.link", "os.mkdir", "os.remove", "os.rmdir", "shutil.copyfile", "open")


def unpack(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    subprocess.run(["tar", "xzf", Path(__file__).with_name("format-1-whole.tar.gz"), "-C", folder], check=True)


@pytest.fixture
def released(project):
    unpack(project.path)
    return project


def test_a_run_in_format_1_resumes_with_all_that_it_knew(project):
    shutil.copytree(Path(__file__).with_name("format-1"), project.path / ".loop/data")
    project.write("n", "2\n")
    project.write("agent.sh", "cat > ../prompt; echo 3 > n\n")
    assert all(map(decode, (project.path / ".loop/data/run/log.jsonl").read_bytes().splitlines()))
    assert project.status().items() >= {"goal": "Count up", "phase": "paused", "iteration": 2, "best_score": 2}.items()
    assert "Wrote 1." in project.loop("history", "search", "Wrote").stdout

    checkpoint = project.read(project.data / "run/checkpoint.json")
    project.loop("resume", "--max", 3)
    assert (
        project.read(project.data / "run/checkpoint.json") == checkpoint
    )  # One that did not verify would be replaced.
    assert project.column("score") == [1, 2, 3]
    prompt = (project.base / "prompt").read_text()
    for remembered in (
        "It counts",
        "Be brief",
        "Use digits",
        "Then rest",
        "Approach 1 was slow",
        "Checkpoint at iteration 2",
    ):
        assert remembered in prompt


def test_a_whole_project_of_the_release_is_migrated(released):
    assert released.status().items() >= {"goal": "Count further", "iteration": 2, "best_score": 4}.items()
    assert sorted(os.listdir(released.path)) == [".git", ".loop", "agent.sh", "check.sh", "n"]  # noqa: PTH208
    assert released.data.is_relative_to(released.home)
    assert released.git("status", "--porcelain") == " M n\n"
    assert "QUOKKA" not in str(contents(released.data / "visible"))
    assert "+2" in released.loop("diff", 2, "--run", "last").stdout
    assert "Counted to 3" in released.loop("history", "search", "Counted").stdout

    released.loop("resume", "--max", 4, "--sandbox", "off")
    prompt = (released.base / "prompt").read_text()
    for remembered in ("It counts in ones", "Use digits", "Decimal is best", "Be brief", "The attached words."):
        assert remembered in prompt
    assert released.read(".loop/prompts/continue.md") == "My own wording of an ordinary turn.\n"
    assert "continue.md" in released.log("start")[-1]["about"]["prompts"]
    released.loop("restore", 1)
    assert released.read("n") == "3\n"


def migrate_until(step, project):
    """Migrate in a process that dies before its nth change to a file. Says whether it got that far."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, 9)
        return code == 9
    changes = itertools.count()

    def die(event, args):
        is_change = event in CHANGES and (event != "open" or args[2] & (os.O_WRONLY | os.O_RDWR))
        if is_change and next(changes) == step:
            os._exit(9)

    try:
        sys.addaudithook(die)
        Layout.at(project)
        os._exit(0)
    finally:
        os._exit(1)


def everything(project, state):
    """The project and the state folder after a command has run, less what names one folder's inode."""
    Layout.at(project)
    return contents(project, skip=()), contents(state, skip=("project.json",))


def test_a_migration_that_is_killed_at_any_step_loses_nothing(tmp_path, monkeypatch):
    project, state = tmp_path / "project", tmp_path / "state"
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    monkeypatch.setattr(os, "fsync", lambda _: None)  # A kill is no power cut.
    unpack(project)
    expected = everything(project, state)
    for step in itertools.count():
        shutil.rmtree(state)
        unpack(project)
        if not migrate_until(step, project):
            break
        assert everything(project, state) == expected, step
    assert step > 100


def test_a_migration_that_finds_no_room_changes_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    unpack(project := tmp_path / "project")
    before = contents(project, skip=())
    monkeypatch.setattr(transfer, "_hard_link", full)
    with pytest.raises(UsageError, match="XDG_STATE_HOME"):
        Layout.at(project)
    assert contents(project, skip=()) == before


def test_nothing_is_migrated_under_a_live_runner_which_can_still_be_steered(released):
    with lock.hold(released.path):  # As a runner of the release does.
        assert released.status()["goal"] == "Count further"
        released.loop("steer", "Count faster")
        assert "another runner" in released.loop("resume", code=2).stderr
        assert "Count faster" in released.read(".loop/data/run/queue.json")
    assert "Count faster" in released.loop("queue", "list").stdout
    assert (released.path / ".loop").is_symlink()


@pytest.mark.parametrize("file", ["run/log.jsonl", "project.json"])
def test_a_newer_format_is_refused_and_left_alone(project, file):
    project.loop("goal", "Go", *project.agent({"say": "Hello."}))
    newer = json.loads(project.read(project.data / file)) | {"v": 3}
    project.write(project.data / file, json.dumps(newer) + "\n")
    before = contents(project.data)
    for command in (["status"], ["run"], ["start", "Another goal"], ["end"]):
        assert "Upgrade loopmode" in project.loop(*command, code=2).stderr
    assert contents(project.data) == before


@pytest.mark.parametrize("linked", [".loop", ".loop/data"])
def test_a_run_that_was_linked_to_another_place_is_migrated(released, linked):
    elsewhere = (released.path / linked).rename(released.base / "big")
    (released.path / linked).symlink_to(elsewhere)
    before = contents(elsewhere, skip=())
    released.loop("resume", "--max", 3, "--sandbox", "off")
    assert released.column("iteration") == [1, 2, 3]
    assert sorted(path.name for path in released.path.glob(".*")) == [".git", ".loop"]
    assert contents(elsewhere, skip=()) == before


@pytest.mark.parametrize("has_run", [True, False])
def test_what_git_tracks_in_the_folder_stays(project, has_run):
    if has_run:
        unpack(project.path)
    project.write(".loop/README.md", "Ours")
    project.git("add", "-f", ".loop/README.md")
    project.git("commit", "-qm", "Ours")
    assert "git tracks files in .loop/" in project.loop("status", code=None).stderr
    assert not has_run or project.status()["goal"] == "Count further"
    out = project.loop("start", "Go", *project.agent({"sh": "touch a"}), "--max", 1)
    assert "git tracks" not in out.stderr
    assert (project.status()["iteration"], project.git("status", "-s", ".loop")) == (1, "")
