"""What no snapshot holds comes back too: the repository, ignored files and permissions."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from loopmode.files.backup.damage import condition_of
from loopmode.files.backup.files import SMALL_FILE_BYTES
from loopmode.store.layout import Layout
from tests.support.desk import contents
from tests.support.project import wait_for

SCORE = ("--check", "echo SCORE: $(cat score)")
LARGE = b"rows" * (SMALL_FILE_BYTES // 4 + 1)
ONLY_LINKED = ("--set", "store_mb=60")  # Too little for a copy of LARGE.
UNCONFINED = ("--sandbox", "off")
DELETE_PROJECT = 'test "$PWD" = {path} && cd / && rm -rf {path}'


def play(project, *commands, flags=(), **options):
    agent = project.agent(*({"sh": command, "say": "Turn {turn}"} for command in commands))
    return project.loop("start", "Work", *agent, "--max", len(commands), *flags, **options)


def sh(project, script):
    subprocess.run(script, shell=True, cwd=project.path, env=project.env, check=True)


def notices(project):
    return "\n".join(project.column("message", "notice"))


def follow_advice(project, **options):
    """Run the last `loop restore` that a notice gives."""
    project.loop(*shlex.split(re.findall(r"loop (restore .*)", notices(project))[-1]), **options)


def modes(folder):
    paths = (path for path in folder.rglob("*") if not {".git", ".loop"} & set(path.parts))
    return {str(path.relative_to(folder)): path.lstat().st_mode for path in paths}


def everything(project):
    """All that a user could miss, read without the code under test."""
    project.git("fsck", "--no-dangling")
    history = [project.git(*command.split()) for command in ("log --all", "branch -av", "stash list", "status -s")]
    return history, project.git("config", "-l", "--local"), contents(project.path), modes(project.path)


@pytest.fixture
def lived_in(project):
    sh(
        project,
        """printf 'data/\n.env\nnode_modules/\n' > .gitignore; git add -A; git commit -qm Ignore; git config a.b c
        git checkout -qb side; touch s; git add s; git commit -qm Side; git checkout -q main; git tag v1
        echo one >> README.md; git stash -q; echo two >> README.md; git stash -q
        echo staged > staged; git add staged; echo mine | tee -a README.md draft; chmod 600 draft
        mkdir -p data/empty; echo a,b > data/labels.csv; ln -s labels.csv data/link; chmod 750 data
        echo A=1 > .env; chmod 400 .env""",
    )
    (project.path / "data/large").write_bytes(LARGE)
    return project


@pytest.mark.parametrize("way", ["by the runner", "in the sandbox", "after a crash", "restore", "restore 0"])
def test_a_deleted_project_comes_back_byte_for_byte(lived_in, way):
    project, before = lived_in, everything(lived_in)
    delete = DELETE_PROJECT.format(path=project.path)
    if way in ("by the runner", "in the sandbox"):
        play(project, delete, "cat README.md > ../seen", flags=UNCONFINED if way == "by the runner" else ())
        assert "was deleted or emptied" in notices(project)
        assert project.read("../seen") == "A project.\nmine\n"
    elif way == "after a crash":
        runner = project.spawn("start", "Work", *UNCONFINED, *project.agent({"sh": delete, "hang": True}))
        wait_for(lambda: not project.path.exists())
        runner.kill()
        runner.wait()
        project.loop("restore", cwd=project.base)
    else:
        play(project, "true")
        shutil.rmtree(project.path)
        project.path.mkdir()
        project.loop(*way.split())
    assert everything(project) == before
    assert "Nothing is missing" in project.loop("restore").stdout


@pytest.mark.parametrize("flags", [(), UNCONFINED])
def test_a_deleted_folder_that_is_no_repository_comes_back(project, flags):
    shutil.rmtree(project.path / ".git")
    play(project, "touch a", DELETE_PROJECT.format(path=project.path), "touch b", flags=flags)
    assert sorted(contents(project.path)) == ["README.md", "a", "b"]


@pytest.mark.parametrize("accident", ["rm .git", 'case "$PWD" in {home}/*) rm -rf "$PWD";; esac'])
def test_a_worktree_comes_back_with_its_link_to_the_repository(project, accident):
    turns = ("touch a", accident.format(home=project.home), "touch b")
    play(project, *turns, flags=("--worktree", "--commit", *UNCONFINED))
    branch = project.git("branch", "--list", "--format=%(refname)", "loop/*").strip()
    assert project.git("ls-tree", "--name-only", branch).split() == ["README.md", "a", "b"]


def test_a_moved_project_leaves_no_repository_in_its_old_place(project):
    play(project, "touch a", flags=["--worktree"])
    project.loop("restore", 0, cwd=project.path.rename(project.base / "moved"))
    assert not project.path.exists()


@pytest.mark.parametrize(
    "accident",
    [
        "rm -rf .git",
        "rm -rf .git; git init -q; git add README.md; git commit -qm Anew",
        "rm -rf .git/objects/*",
        "echo junk > .git/HEAD",
        "find .git/objects -type f | xargs sed -i 's/x/y/'",
    ],
)
def test_a_destroyed_repository_is_back_before_the_check(lived_in, accident):
    before = everything(lived_in)
    play(lived_in, accident, flags=("--check", "git log side"))
    assert lived_in.column("check") == ["pass"]
    assert everything(lived_in) == before


def test_housekeeping_and_the_agents_own_commits_are_no_accident(lived_in):
    own = "echo $TURN > a; git add a; git commit -qm Own a"
    play(
        lived_in, own, "git commit -q --amend -m Better a; git gc -q --prune=now", own, "rm -rf .git", flags=UNCONFINED
    )
    assert [notice for notice in lived_in.column("message", "notice") if "Left out" not in notice][:-1] == []
    assert lived_in.git("log", "--format=%s", "-2").split() == ["Own", "Better"]


def test_a_repository_that_the_user_replaced_stays(project):
    play(project, "touch a")
    sh(project, "rm -rf .git; git init -q; git add a; git commit -qm Anew")
    project.loop("restore", 1)
    project.loop("resume", "--max", 2)
    assert project.git("log", "--format=%s") == "Anew\n"
    aside = re.search(r"The backup of that one is in (.*)\.", notices(project))[1]
    assert project.git(f"--git-dir={aside}", "log", "--format=%s") == "Add files\n"


def test_deleted_branches_stashes_and_commits_come_back_after_a_gc(lived_in):
    project = lived_in
    side, main, stashes = (project.git(*words.split()) for words in ("log side", "log main", "stash list -p"))
    purge = "git reflog expire --expire=now --all; git gc -q --prune=now"
    play(project, f"git branch -D side; git stash clear; git reset -q --soft HEAD~; {purge}", "touch a")
    assert "iteration 1: commits of the branch main, the branch side, the stash" in notices(project)
    follow_advice(project)
    project.loop("restore", 0, ".git")
    assert project.git("log", "side") == side
    assert project.git("log", "main-before-1") == main
    assert project.git("stash", "list", "-p") == stashes
    assert (project.path / "a").exists()


def test_planted_and_removed_hooks_are_put_back_before_the_commit(project):
    project.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch ../mine-ran\n").chmod(0o755)
    plant = "printf '#!/bin/sh\\ntouch ../planted-ran\\n' > .git/hooks/post-commit; chmod +x .git/hooks/post-commit"
    play(project, f"{plant}; rm .git/hooks/pre-commit; touch a", flags=("--commit", *UNCONFINED))
    assert [path.name for path in project.base.glob("*-ran")] == ["mine-ran"]
    assert Path(re.search(r"versions are in (.*)\.", notices(project))[1], "hooks/post-commit").exists()


def test_what_a_check_destroys_is_put_back_and_the_last_commit_is_backed_up(project):
    plant = "printf '#!/bin/sh\\nexit 1\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
    check = f"if test -e b; then rm -rf .git; elif test -e a; then {plant}; fi"
    play(project, "touch a", "touch b", flags=("--commit", "--check", check, *UNCONFINED))
    shutil.rmtree(project.path / ".git")
    project.loop("restore")
    assert project.git("rev-list", "--count", "HEAD") == "3\n"


def test_an_ignored_file_is_not_committed_under_another_name(lived_in):
    play(lived_in, "mv data/labels.csv labels.csv; touch a", "echo c,d >> labels.csv; touch b", flags=["--commit"])
    assert {"a", "b", "labels.csv"} & set(lived_in.git("ls-tree", "--name-only", "HEAD").split()) == {"a", "b"}


def test_vanished_ignored_files_are_told_and_come_back_without_overwriting(lived_in):
    project, before = lived_in, contents(lived_in.path)
    project.write("node_modules/a", "")
    play(project, "git clean -qfdX; echo B=2 > .env; touch work")
    assert "deleted 3 ignored files: data/labels.csv, data/large, data/link" in notices(project)
    assert "rewrote the ignored .env" in notices(project)
    follow_advice(project)
    assert contents(project.path) == before | {".env": (b"B=2\n", False), "work": (b"", False)}
    (project.path / ".env").unlink()
    project.loop("restore", 0, ".env")
    assert (project.read(".env"), modes(project.path)[".env"] & 0o777) == ("A=1\n", 0o400)


def test_build_output_is_told_of_once_and_a_move_never(lived_in):
    rebuild = "rm -rf data/out; mkdir data/out; touch data/out/$TURN"
    play(lived_in, rebuild, rebuild, rebuild, "mv data/labels.csv data/moved.csv")
    assert notices(lived_in).count("The turn deleted") == 1


def test_an_old_journal_is_not_put_beside_its_database(lived_in):
    sh(lived_in, "touch data/app.db data/app.db-wal")
    play(lived_in, "rm data/app.db-wal")
    lived_in.loop("restore", 0)
    assert not (lived_in.path / "data/app.db-wal").exists()


def test_a_large_file_that_is_overwritten_in_place_is_told(lived_in):
    if not subprocess.run(["cp", "--reflink=always", "draft", "../clone"], cwd=lived_in.path).returncode:
        pytest.skip("this file system makes clones, which survive that")
    play(lived_in, "echo gone | tee data/large data/labels.csv", "rm -r data", flags=ONLY_LINKED)
    assert "cannot be brought back: data/large. " in notices(lived_in)
    assert "only with their last content" in lived_in.loop("restore", 0).stdout
    assert lived_in.read("data/labels.csv") == "a,b\n"


def test_only_small_files_are_kept_on_another_file_system(lived_in):
    if not os.access("/dev/shm", os.W_OK) or Path("/dev/shm").stat().st_dev == lived_in.path.stat().st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        data = Path(state, "loopmode/projects/project")
        Layout(lived_in.path, place=data).create()
        history = lived_in.git("log", "--all")
        out = play(lived_in, "rm -rf data .git", flags=ONLY_LINKED).stdout
        assert "neither cloned nor linked" in out
        assert "no copy is stored: data/large" in lived_in.loop("restore", 0).stdout
        assert (lived_in.read("data/labels.csv"), lived_in.git("log", "--all")) == ("a,b\n", history)


@pytest.mark.parametrize("accident", ["git reset -q --hard", "git stash -qu", "git checkout README.md; rm draft"])
def test_discarded_work_is_told_with_a_command_that_brings_back_only_that(lived_in, accident):
    play(lived_in, "echo more >> README.md", accident, "touch later")
    follow_advice(lived_in)
    assert [lived_in.read(name) for name in ("README.md", "draft", "later")] == [
        "A project.\nmine\nmore\n",
        "mine\n",
        "",
    ]


def test_work_that_is_edited_or_committed_is_not_discarded(lived_in):
    play(lived_in, "echo more >> README.md", "echo more >> draft; git add -A; git commit -qm All")
    assert "discarded" not in notices(lived_in)


def test_nothing_is_committed_on_a_branch_that_the_agent_switched_to(project):
    play(project, "git checkout -qb other; touch a", "git checkout -q main; touch b", flags=["--commit"])
    assert "To go back: git switch main" in notices(project)
    assert "commits only on the branch main" in project.prompts()[1]
    assert project.git("ls-tree", "--name-only", "other").split() == ["README.md"]
    assert project.git("ls-tree", "--name-only", "main").split() == ["README.md", "a", "b"]


@pytest.mark.parametrize("flags", [(), (*SCORE, "--keep-best")])
def test_a_restore_and_a_revert_bring_back_modes_and_ignored_files(lived_in, flags):
    project = lived_in
    sh(project, "echo 5 > score; mkdir -m 700 private; echo 1 | tee private/a shared; chmod 640 private/a")
    before = contents(project.path), modes(project.path)
    play(project, "echo 1 > score; rm -r draft private data; chmod 666 shared README.md", flags=flags)
    if not flags:
        project.loop("restore", 0)
    assert (contents(project.path), modes(project.path)) == before


def test_a_revert_in_a_subfolder_reaches_the_rest_of_the_repository_but_no_other_run(project):
    sh(project, "mkdir app lib other other/.loop; echo 5 | tee app/a lib/score lib/draft other/b")
    project.commit()
    project.write("lib/draft", "mine\n")
    worse = "echo 1 | tee a ../lib/score ../lib/draft ../lib/new ../other/b; git commit -qm Worse ../lib/score"
    flags = ("--check", "echo SCORE: $(cat ../lib/score)", "--keep-best")
    out = play(project, worse, flags=flags, cwd=project.path / "app").stdout
    assert project.git("status", "--porcelain").splitlines() == [" M lib/draft", " M other/b"]
    assert [project.read(name) for name in ("lib/score", "lib/draft")] == ["5\n", "mine\n"]
    assert "Also reverted" in out
    sh(project, re.search(r"To undo that: (cp [^\"]*)", project.read("app/.loop/log.jsonl"))[1])
    assert [project.read(f"lib/{name}") for name in ("score", "draft", "new")] == ["1\n"] * 3


@pytest.mark.parametrize("accident", ["git clean -qfd", "printf '\\0' > GOAL.md", ": > GOAL.md"])
def test_a_goal_file_that_is_lost_stays_in_the_prompts(project, accident):
    project.write("GOAL.md", "# Goal\n\nAccept QUOKKA literals.\n")
    play(project, accident, "touch a", "echo Accept WOMBAT > GOAL.md", "true")
    assert ["QUOKKA" in prompt for prompt in project.prompts()] == [True, True, True, False]
    assert notices(project).count("last good text") == 1


NEW_PROJECT = "mkdir project; cd project; git init -q; echo n > new; git add new; git commit -qm New"
HOOK = "echo true > .git/hooks/pre-commit"
WAITS = "touch ../began; until test -e ../go; do sleep 0.1; done; touch work"


def begin_a_turn(project, *flags):
    runner = project.spawn("start", "Work", *project.agent({"sh": WAITS}), "--max", 1, *flags)
    wait_for((project.base / "began").exists)
    return runner


def crash(project):
    runner = begin_a_turn(project)
    runner.kill()
    runner.wait()


def test_another_project_in_the_place_of_a_crashed_one_stays_and_prune_spares_the_old_one(project):
    crash(project)
    sh(project, f"cd ..; rm -rf {project.path}; {NEW_PROJECT}")
    project.loop("end")
    assert (project.git("log", "--format=%s"), sorted(contents(project.path))) == ("New\n", ["new"])
    assert "may hold the only copy" in project.loop("prune").stdout
    project.loop("restore", 0, "README.md", "--run", "last")
    assert project.read("README.md") == "A project.\n"
    assert "Deleted 1 archived run" in project.loop("prune", "--yes").stdout


def test_a_project_deleted_after_a_crash_comes_back_only_when_asked(project):
    crash(project)
    shutil.rmtree(project.path)
    project.loop("stop", cwd=project.base)
    assert not project.path.exists()
    project.loop("restore", cwd=project.base)
    assert (project.git("status", "-s"), project.read("README.md")) == ("", "A project.\n")


@pytest.mark.parametrize("away", ["mv project old", "rm -rf {path}"])
def test_another_project_in_the_place_of_a_live_one_stays(project, away):
    runner = begin_a_turn(project, *UNCONFINED)
    sh(project, f"cd ..; {away.format(path=project.path)}; {NEW_PROJECT}; touch ../go")
    wait_for(lambda: runner.poll() is not None or "is in its place" in notices(project))
    assert (project.git("log", "--format=%s"), sorted(contents(project.path))) == ("New\n", ["new"])


@pytest.mark.parametrize("change", ["rm -rf .git", "rm -rf .git; git init -q; git add a; git commit -qm Anew"])
def test_what_the_user_does_to_the_repository_between_turns_stands(project, change):
    runner = project.spawn("start", "Work", *project.agent({"sh": "echo $TURN > a"}), "--max", 2, "--delay", 4)
    wait_for(lambda: project.log("iteration"))
    runner.send_signal(signal.SIGSTOP)
    sh(project, change)
    runner.send_signal(signal.SIGCONT)
    runner.wait(60)
    assert "left as it is" in notices(project)
    assert project.git("log", "--format=%s") == "Anew\n" if "init" in change else not (project.path / ".git").exists()


def test_a_git_that_cannot_start_says_nothing_of_the_repository(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.tmp))
    with pytest.raises(FileNotFoundError):
        condition_of(project.path / ".git", project.path / ".git")


@pytest.mark.parametrize("accident", ["rm -rf .git/modules", "git -C lib stash clear", "rm -rf .git/worktrees"])
def test_submodules_and_worktrees_are_repositories_too(project, accident):
    sh(
        project,
        """git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Sub
        git worktree add -q ../other; cd lib; git switch -qc mine; echo 1 > m; git add m; git commit -qm Unpushed
        echo 2 > m; git stash -q""",
    )
    questions = ("-C lib log --all", "-C lib stash list", "status -s", "-C ../other status -sb")
    before = [project.git(*words.split()) for words in questions]
    play(project, accident)
    if "stash" in accident:
        follow_advice(project)
    assert [project.git(*words.split()) for words in questions] == before


@pytest.mark.parametrize(
    "accident", ["rm .git/index .git/config", "sed -i s/README/READYOU/ .git/index; echo [ >> .git/config"]
)
def test_a_broken_index_and_config_are_put_back(lived_in, accident):
    before = everything(lived_in)
    play(lived_in, accident)
    assert everything(lived_in) == before
    sh(lived_in, "rm .git/index")
    lived_in.loop("resume", "--max", 2, *lived_in.agent({"say": "Idle"}, name="idle"))
    assert not (lived_in.path / ".git/index").exists()
    lived_in.loop("restore")
    assert everything(lived_in) == before


def test_a_new_clone_loses_no_unpushed_branch_or_stash(lived_in):
    project = lived_in
    before = project.git("log", "side", "--"), project.git("stash", "list", "-p")
    play(project, "true")
    sh(project, "git clone -q --bare --no-local --single-branch . ../origin")
    sh(project, f"cd ..; rm -rf {project.path}; git clone -q origin project")
    project.loop("resume", "--max", 2)
    follow = project.loop("restore").stdout
    assert "To bring them back: loop restore" in notices(project) and "the branch side" in follow
    assert (project.git("log", "side", "--"), project.git("stash", "list", "-p")) == before


def test_a_subfolder_that_was_moved_out_gets_no_repository(project):
    project.write("app/a", "")
    play(project, "touch b", cwd=project.path / "app")
    (project.base / "code").mkdir()
    project.loop("restore", 0, cwd=(project.path / "app").rename(project.base / "code/app"))
    assert not (project.base / "code/.git").exists()


def test_a_new_run_in_a_folder_made_again_gets_no_old_repository(project):
    play(project, "touch a")
    shutil.rmtree(project.path)
    project.path.mkdir()
    play(project, "touch b")
    project.loop("restore", 0)
    assert not (project.path / ".git").exists()


@pytest.mark.parametrize("kind", ["git worktree add -q ../linked", "mkdir ../linked"])
def test_an_emptied_folder_without_a_git_folder_comes_back(project, kind):
    sh(project, f"{kind}; cd ../linked; echo 1 > a; echo 2 > b; echo 3 > c")
    folder = project.base / "linked"
    before = contents(folder)
    play(project, f"rm -rf {folder}/*; touch work", "mkdir new; mv [a-cRw]* new", cwd=folder)
    assert contents(folder / "new") == {name: it for name, it in before.items() if name != ".git"} | {
        "work": (b"", False)
    }
    assert not (folder / "a").exists()


def test_a_mass_deletion_is_told(project):
    sh(project, "echo 1 > a; echo 2 > b; echo 3 > c; git add -A; git commit -qm More")
    play(project, "rm a b c; touch work")
    follow_advice(project)
    assert project.git("status", "-s") == ""


@pytest.mark.parametrize("flags", [(), ONLY_LINKED])
def test_a_large_ignored_file_has_one_name_where_that_is_possible(lived_in, flags):
    large = lived_in.path / "data/large"
    play(lived_in, "ls -l data/large > ../seen", flags=flags)
    assert large.stat().st_nlink == 1
    assert flags or lived_in.read("../seen").split()[1] == "1"
    lived_in.loop("resume", "--max", 2, *lived_in.agent({"sh": "rm data/large"}, name="remover"))
    follow_advice(lived_in)
    assert (large.read_bytes(), large.stat().st_nlink) == (LARGE, 1)


@pytest.mark.parametrize("way", ["during a turn", "after a crash", "allowed"])
def test_the_users_own_hook_stays(project, way):
    if way == "allowed":
        play(project, HOOK, flags=("--allow-write", ".git/hooks"))
    elif way == "after a crash":
        crash(project)
        sh(project, HOOK)
        project.loop("stop")
        assert "left as it is: git's hooks/pre-commit" in notices(project)
    else:
        runner = begin_a_turn(project)
        if project.column("sandbox", "start") != ["bubblewrap"]:
            pytest.skip("only bubblewrap keeps a turn from the hooks")
        sh(project, f"{HOOK}; touch ../go")
        runner.wait(60)
    assert project.read(".git/hooks/pre-commit") == "true\n"


@pytest.mark.parametrize("who", ["The turn", "You or the check"])
def test_the_users_ignored_file_never_vanishes_in_silence(lived_in, who):
    delete = "rm -f data/labels.csv"
    last, check = (delete, "true") if who == "The turn" else ("touch last", f"test ! -e last || {delete}")
    play(lived_in, "touch data/tmp; echo c,d >> data/labels.csv", "rm data/tmp", last, flags=("--check", check))
    assert f"{who} deleted 1 ignored file: data/labels.csv" in notices(lived_in)
    follow_advice(lived_in)
    assert lived_in.read("data/labels.csv") == "a,b\nc,d\n"


def test_the_agents_commit_of_an_ignored_file_is_an_alert(lived_in):
    play(lived_in, "git add -f .env; git commit -qm Oops")
    alerts = [notice["message"] for notice in lived_in.log("notice") if notice["alert"]]
    assert len(alerts) == 1 and "committed .env" in alerts[0]
