import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.desk import TOO_LARGE, Desk, contents


def test_a_revert_spares_the_notes_and_what_the_user_changed(desk):
    desk.sh("echo mine > draft; echo 0 | tee a b c")
    desk.open()
    desk.turn("echo 1 | tee a b c draft PROGRESS.md; mkdir -p new/folder; touch new/folder/file")
    desk.sh("echo user > b")
    desk.checked = desk.workspace.snapshot()
    desk.sh("echo 'during the check' > c")
    assert desk.revert() == desk.revert() == ["a", "draft", "new/folder/file"]
    texts = [desk.project.read(name) for name in ("a", "b", "c", "draft", "PROGRESS.md")]
    assert texts == ["0\n", "user\n", "during the check\n", "mine\n", "1\n"]
    assert not (desk.path / "new").exists()
    assert desk.notices[0].endswith(": c")


def test_files_that_an_edit_of_the_ignore_rules_uncovers_are_not_deleted(desk):
    desk.sh(
        "mkdir data; echo data/ > .gitignore; echo local >> .git/info/exclude; echo mine | tee data/a data/:b local"
    )
    original = contents(desk.path)
    desk.open()
    assert "data/a" in desk.turn("rm .gitignore; : > .git/info/exclude; touch new")
    assert desk.revert() == [".gitignore", "new"]
    assert contents(desk.path) == original


def test_a_file_that_the_turn_edited_and_ignored_is_reverted(desk):
    desk.sh("echo mine > draft")
    desk.open()
    desk.turn("echo draft | tee .gitignore draft")
    assert desk.revert() == [".gitignore", "draft"]
    assert desk.project.read("draft") == "mine\n"


def test_a_file_that_outgrew_the_limit_is_neither_overwritten_nor_deleted(desk):
    workspace = desk.open()
    start = workspace.snapshot()
    desk.turn("echo 1 | tee README.md new")
    desk.grow("README.md")
    desk.grow("new")
    assert workspace.restore(workspace.snapshot(), start).spared == ["README.md", "new"]
    assert desk.revert() == []
    assert [(desk.path / name).stat().st_size for name in ("README.md", "new")] == [TOO_LARGE] * 2


def test_a_large_file_that_shrank_is_not_taken_for_a_new_one(desk):
    desk.grow("data")
    desk.open()
    assert desk.turn("echo rest > data") == ["data"]
    assert desk.revert() == []
    assert desk.project.read("data") == "rest\n"


def test_a_folder_that_holds_unstored_files_does_not_give_way(desk):
    desk.open()
    desk.turn("rm README.md; mkdir README.md; echo secret > README.md/.env")
    assert desk.revert() == []
    assert desk.project.read("README.md/.env") == "secret\n"


def test_a_file_whose_stored_copy_is_damaged_is_left_alone(desk):
    workspace = desk.open()
    desk.turn("echo precious > a")
    blob = workspace.snapshots.entry(desk.after, "a").split()[1]
    desk.sh(f"cd {desk.layout.site.store}/objects/{blob[:2]}; rm -f {blob[2:]}; touch {blob[2:]}")
    assert desk.revert() == []
    assert desk.project.read("a") == "precious\n"


def test_a_revert_keeps_permissions_and_writes_through_no_link(desk):
    desk.sh("echo 0 | tee private hard; chmod 600 private; echo outside > ../target")
    desk.open()
    desk.turn("echo 1 > private; touch ../target; ln -f ../target hard; ln -sf ../target README.md")
    assert desk.revert() == ["README.md", "hard", "private"]
    assert (desk.path / "private").stat().st_mode & 0o777 == 0o600
    assert desk.project.read("../target") == "outside\n"


def test_the_agents_commit_is_undone_by_another(desk):
    desk.sh("echo mine >> README.md")
    desk.open()
    desk.turn("echo bad | tee -a README.md new PROGRESS.md; git add -A; git commit -qm Bad")
    desk.sh("touch staged; git add staged")
    assert desk.revert() == desk.revert() == ["README.md", "new"]
    assert desk.git("log", "--format=%s").splitlines() == ["Revert iteration 1", "Bad", "Add files"]
    assert desk.git("diff", "--name-only", "HEAD~2", "HEAD") == "PROGRESS.md\n"
    assert desk.git("status", "--porcelain") == " M README.md\nA  staged\n"
    assert desk.project.read("README.md") == "A project.\nmine\n"


def test_a_first_commit_is_undone_in_a_subfolder_and_without_an_identity(desk):
    desk.sh("rm -rf .git ../home/.gitconfig; git init -q; mkdir sub")
    desk.open(desk.path / "sub")
    desk.turn("touch a; git add a; git -c user.name=A -c user.email=a@example.com commit -qm Bad")
    desk.revert()
    assert desk.git("log", "--format=%s").splitlines() == ["Revert iteration 1", "Bad"]
    assert desk.git("ls-files") == ""


def test_no_commit_lands_on_a_branch_that_the_agent_moved_to(desk):
    desk.sh("git branch other; touch a; git add a; git commit -qm a")
    desk.open()
    desk.turn("git checkout -q other")
    assert desk.revert() == ["a"]
    assert desk.git("log", "--format=%s") == "Add files\n"


NAMES = ["a", "b", "new\nline", "q\"uo'te", "-rf", "*", "[a]", ":(top)", "back\\slash ", "é", "git~1", "nested"]
if sys.platform == "linux":
    NAMES.append(os.fsdecode(b"\xff\xfe"))
paths = st.lists(st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join)
texts = st.sampled_from([b"", b"a\n", b"b\n", b"a\r\nb\r\n", b"a\r\nb\n", b"\0\xff", b"$Id$"])
edits = st.lists(
    st.tuples(st.sampled_from(["file", "file", "script", "link", "delete", "repository"]), paths, texts),
    min_size=1,
    max_size=5,
)
steps = st.one_of(st.tuples(st.sampled_from(["turn", "revert"]), edits), st.tuples(st.just("restore"), st.integers(0)))


def edit(folder, changes):
    """Each edit takes the place of whatever is in its way, unless that is a repository."""
    for kind, name, text in changes:
        path = folder / name
        for parent in reversed(Path(name).parents[:-1]):
            if (folder / parent).is_symlink() or (folder / parent).is_file():
                (folder / parent).unlink()
        if path.is_symlink() or path.is_file():
            path.unlink()
        elif list(path.rglob(".git")):
            continue
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to(["a", "./b/", "..", "nested"][len(text) % 4])
        elif kind == "repository":
            # A repository is never removed, so it gets a name that no file will want.
            subprocess.run(["git", "init", "-q", "--template=", folder / f"{name[0]}-repository"], check=True)
            (folder / f"{name[0]}-repository/file").write_bytes(text)
        elif kind != "delete":
            path.write_bytes(text)
            path.chmod(0o755 if kind == "script" else 0o644)


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(start=edits, history=st.lists(steps, min_size=3, max_size=8))
def test_any_history_can_be_undone_byte_for_byte(desk, start, history):
    desk = Desk(desk.project, desk.spawner)
    desk.path = folder = Path(tempfile.mkdtemp(dir=desk.project.tmp))
    desk.sh("""git init -q --template=; echo '* text=auto ident' > .gitattributes; git add -A; git commit -qm a
        git branch other; echo 1 > a; git stash -qu; echo 2 > b; git add b
        git init -q --template= ../$$; mv ../$$ repository; touch repository/file""")
    edit(folder, start)
    workspace = desk.open()
    repository = contents(folder / ".git")
    seen = [(workspace.snapshot(), contents(folder))]
    for kind, argument in history:
        if kind == "restore":
            tree, expected = seen[argument % len(seen)]
            workspace.restore(workspace.snapshot(), tree)
            assert contents(folder) == expected
            continue
        before = contents(folder)
        desk.turn(lambda argument=argument: edit(folder, argument))
        seen.append((desk.after, contents(folder)))
        if kind == "revert":
            desk.revert()
            assert contents(folder) == before
    workspace = desk.open()
    for tree, expected in reversed(seen):
        assert workspace.restore(workspace.snapshot(), tree).spared == []
        assert contents(folder) == expected
        assert workspace.snapshot() == tree
    assert contents(folder / ".git") == repository
