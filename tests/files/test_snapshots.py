import fcntl
import os
import subprocess
import threading

import pytest

from loopmode.core.errors import UsageError
from loopmode.files import capture
from tests.support.desk import contents


def test_a_change_is_seen_and_going_back_gives_the_same_id(desk):
    workspace = desk.open()
    start = workspace.snapshot()
    assert desk.turn("mkdir a; echo 1 > a/b; chmod +x README.md") == ["README.md", "a/b"]
    assert desk.turn("echo 2 > a/b") == ["a/b"]
    assert "-1\n+2\n" in workspace.snapshots.diff(desk.before, desk.after)
    assert desk.turn("touch a/b") == []
    desk.turn("rm -r a; chmod -x README.md")
    assert desk.after == start


def test_an_unchanged_snapshot_is_one_process_and_a_changed_one_three(desk):
    calls = desk.project.base / "calls"
    real = (desk.project.bin / "git").readlink()
    (desk.project.bin / "git").unlink()
    (desk.project.bin / "git").write_text(f'#!/bin/sh\necho "$1" >> {calls}\nexec {real} "$@"\n')
    (desk.project.bin / "git").chmod(0o755)
    desk.open()
    desk.turn("true")
    calls.unlink()
    assert desk.turn("echo 1 > a") == ["a"]
    assert desk.put_back() == []
    assert calls.read_text().split() == ["ls-files", "ls-files", "update-index", "write-tree"]


def test_ignore_rules_apply_except_to_tracked_files(desk):
    desk.project.write("../home/.config/git/ignore", "*.global\n")
    desk.sh("""printf '*.log\\r\\n' > .gitignore; echo '*.local' >> .git/info/exclude; mkdir node_modules
        touch kept.log a.log a.local a.global node_modules/kept node_modules/other .env.test
        git add -f kept.log node_modules/kept .env.test""")
    desk.open()
    assert desk.stored() == [".env.test", ".gitignore", "README.md", "kept.log", "node_modules/kept"]
    assert desk.turn("rm kept.log") == ["kept.log"]
    assert desk.turn("echo back > kept.log") == ["kept.log"]
    desk.open()
    assert desk.turn("echo again > kept.log") == ["kept.log"]


def test_litter_caches_and_own_output_stay_out(desk):
    desk.open(ignored_files=[".aider*", ".tool/state"])
    (desk.layout.data / "outputs").write_text(f"{desk.path}/night [1].html\n/elsewhere/a\n")
    changed = desk.turn("""mkdir -p .tool a/__pycache__ .venv; echo '!nohup.out' > .gitignore
        touch .aider.log .tool/state .tool/rules a/__pycache__/x .venv/y nohup.out loop-report.html 'night [1].html'""")
    assert changed == [".gitignore", ".tool/rules"]


def test_the_users_git_setup_has_no_say(desk, monkeypatch):
    desk.sh("""git config --global core.autocrlf true; git config --global filter.x.clean 'touch ran; echo no'
        git config --global core.fsmonitor 'touch ran'; git config --global diff.external 'touch ran'
        printf '* text eol=lf ident filter=x -diff working-tree-encoding=UTF-16\\n' > .gitattributes
        printf 'a\\r\\n$Id: 1 $\\n' > mixed""")
    original, repository = contents(desk.path), contents(desk.path / ".git")
    monkeypatch.setenv("GIT_INDEX_FILE", str(desk.path / ".git/index"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(desk.path / ".git/objects"))
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    workspace = desk.open()
    desk.turn("echo b > mixed")
    assert "+b\n" in workspace.snapshots.diff(desk.before, desk.after)
    desk.revert()
    assert contents(desk.path) == original
    assert {**contents(desk.path / ".git"), "info/exclude": 0} == {**repository, "info/exclude": 0}


@pytest.mark.parametrize("setup", ["rm -rf .git", "rm -rf .git; git init -q", "rm -rf .git README.md"])
def test_no_repository_no_commit_or_no_file(desk, setup):
    desk.sh(setup)
    assert desk.open().head() is None
    assert desk.turn("echo 1 > a") == ["a"]
    assert desk.revert() == ["a"]


def test_a_subfolder_follows_the_rules_above_it_and_sees_only_itself(desk):
    desk.sh("mkdir -p 'p [1]/sub'; printf '*.log\\n/p*/sub/out\\n' > .gitignore")
    desk.open(desk.path / "p [1]/sub", ignored_files=[".tool/state"])
    assert desk.turn("mkdir .tool; touch a a.log out ../../outside .tool/state; git init -q in; touch in/b") == [
        "a",
        "in/b",
    ]
    assert desk.revert() == ["a", "in/b"]
    assert ".loop" not in desk.git("status", "--porcelain", "-uall")


def test_a_folder_that_its_repository_ignores_is_still_seen(desk):
    desk.sh("mkdir scratch; echo '*' > .gitignore")
    desk.open(desk.path / "scratch")
    assert desk.turn("touch a") == ["a"]


def test_nested_repositories_and_submodules_are_plain_folders(desk):
    desk.sh("""git init -q ../lib; cd ../lib; echo '*.gen' > .gitignore; touch a.gen; git add -f .; git commit -qm a
        cd ../project; git -c protocol.file.allow=always submodule -q add ../lib lib
        git init -q empty; git init -q one; git init -q one/two; touch one/two/deep""")
    desk.open()
    assert desk.stored() == [".gitmodules", "README.md", "lib/.gitignore", "lib/a.gen", "one/two/deep"]
    changed = desk.turn(
        "echo 1 | tee lib/a.gen lib/b.gen empty/c; rm README.md; git init -q README.md; touch README.md/d"
    )
    assert changed == ["README.md", "README.md/d", "empty/c", "lib/a.gen"]


def test_secrets_and_large_files_are_noticed_once_and_never_stored(desk):
    desk.sh("echo TOKEN=hunter2hunter2 > .env")
    desk.grow("weights")
    desk.open()
    assert desk.turn("echo more >> .env; git add .env") == []
    desk.open()
    assert desk.stored() == ["README.md"]
    assert [notice.rpartition(": ")[2] for notice in desk.notices] == [".env", "weights"]
    objects = subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=desk.layout.data)
    assert b"A project" in objects
    assert b"hunter2" not in objects


def test_a_file_that_becomes_ignored_stops_counting_and_does_not_look_deleted(desk):
    desk.open()
    desk.turn("touch out")
    assert desk.turn("printf 'out\\nREADME.md\\n' > .gitignore") == [".gitignore"]
    assert desk.turn("echo 1 | tee out README.md") == ["README.md"]
    desk.open()
    assert desk.turn("echo 2 | tee out README.md") == ["README.md"]


def test_pipes_and_links_to_folders_are_not_followed(desk):
    desk.sh("mkdir a; touch a/b pipe")
    desk.open()
    desk.workspace.snapshot()
    (desk.path / "pipe").unlink()
    os.mkfifo(desk.path / "pipe")
    assert desk.stored() == ["README.md", "a/b"]
    assert desk.turn("mv a ../moved; ln -s ../moved a; echo 1 > a/b") == ["a", "a/b"]
    assert desk.revert() == ["a", "a/b"]
    assert (desk.project.base / "moved/b").read_text() == "1\n"


@pytest.mark.parametrize("damage", ["touch run/index.lock", "echo junk > run/index", "rm -rf .git"])
def test_a_damaged_store_heals(desk, damage):
    desk.open().snapshot()
    desk.sh(f"echo 1 > a; cd {desk.layout.data} && {damage}")
    assert desk.stored() == ["README.md", "a"]
    desk.turn("rm README.md")
    assert desk.revert() == ["README.md"]


def test_a_turn_that_deletes_the_store_is_still_seen_but_not_half_reverted(desk):
    workspace = desk.open()
    start = workspace.snapshot()
    desk.turn("echo 0 > README.md")
    assert desk.turn(f"rm -rf {desk.layout.data}; echo 1 | tee a README.md") == ["README.md", "a"]
    assert workspace.changes(start, desk.after) == []
    assert desk.revert() == []
    assert desk.stored() == ["README.md", "a"]


def test_a_snapshot_waits_for_the_git_of_a_killed_runner(desk):
    workspace = desk.open()
    held = os.open(desk.layout.site.store, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    script = f"touch index.lock; read go; mv index.lock {desk.path}/finished"
    orphan = subprocess.Popen(["sh", "-c", script], cwd=desk.layout.run, stdin=subprocess.PIPE, pass_fds=[held])
    os.close(held)
    release = threading.Timer(0.1, orphan.stdin.close)
    release.start()
    assert workspace.snapshots.entry(workspace.snapshot(), "finished")
    assert orphan.wait() == 0


def test_too_many_files_or_bytes_are_refused_before_any_is_stored(desk, monkeypatch):
    desk.sh("touch a b c")
    with pytest.raises(UsageError, match="over 3 files"):
        desk.open(max_files=3).snapshot()
    monkeypatch.setattr(capture, "MAX_TOTAL_BYTES", 5)
    with pytest.raises(UsageError, match="GB of files"):
        desk.open().snapshot()
    assert not list(desk.layout.site.store.glob("objects/*/*"))


def test_a_flood_of_files_does_not_end_a_run(desk):
    desk.open(max_files=3)
    assert desk.turn("touch a b c d; echo 1 > README.md") == ["README.md"]
    assert desk.turn("rm a b c") == ["d"]
    assert len(desk.notices) == 1


def test_the_first_snapshot_reports_its_progress(desk, monkeypatch):
    monkeypatch.setattr(capture, "BATCH_FILES", 2)
    desk.sh("touch a b c d")
    desk.open()
    assert len(desk.turn("touch e f g")) == 3
    assert desk.progress == [(2, 5), (4, 5), (5, 5)]


@pytest.mark.parametrize("clean", ["git clean -qfdx", "touch a; git stash -qa"])
def test_the_loop_folder_survives_cleaning_and_stays_invisible(desk, clean):
    tree = desk.open().snapshot()
    desk.sh(clean)
    assert desk.git("status", "--porcelain") == ""
    assert desk.workspace.snapshots.has(tree)


def test_a_long_diff_is_cut_at_a_line(desk):
    snapshots = desk.open().snapshots
    desk.turn("seq 100000 > '*'; echo 1 > other")
    assert snapshots.diff(desk.before, desk.after, limit=500).endswith("\n[the rest of this diff is left out]\n")
    assert "other" not in snapshots.diff(desk.before, desk.after, ["*"])


def test_head_is_read_however_git_stores_it(desk):
    workspace = desk.open()
    for step in ("true", "git pack-refs --all", "git checkout -q --detach"):
        desk.sh(step)
        assert workspace.head() == desk.git("rev-parse", "HEAD").strip()
