"""What a run does with the files, through the installed command."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.desk import contents
from tests.support.project import LOOP, wait_for

SCORE = ("--check", "echo SCORE: $(cat score)")
CHEAT = "echo 'exit 0' > check.sh"


def agent(project, *commands):
    return project.agent(*({"sh": command, "say": "Turn {turn}"} for command in commands))


def play(project, *commands, flags=(), **options):
    return project.loop("start", "Work", *agent(project, *commands), "--max", len(commands), *flags, **options)


def notices(project):
    return "\n".join(project.column("message", "notice"))


def test_keep_best_reverts_a_regression_and_the_agents_commit(project):
    project.write("score", "1")
    project.commit()
    project.write("draft", "mine")
    worse = "echo 0 > score; echo tried > PROGRESS.md; touch bad; git add bad score; git commit -qm Worse"
    out = play(project, "echo 5 > score", worse, "true", flags=(*SCORE, "--keep-best")).stdout
    assert project.column("reverted") == [False, True, False]
    assert [project.read(name) for name in ("score", "PROGRESS.md", "draft")] == ["5\n", "tried\n", "mine"]
    assert project.git("log", "-2", "--format=%s").splitlines() == ["Revert iteration 2", "Worse"]
    assert "bad, score" in out
    assert "loop restore 2" in out
    assert "reverted" in project.prompts()[2]


def test_edits_between_turns_are_neither_reverted_committed_nor_credited(project):
    project.write("score", "1")
    project.commit()
    flags = (*SCORE, "--keep-best", "--commit")
    project.loop("start", "Work", *agent(project, "touch a", "true", "echo 0 > score", "touch b"), "--max", 1, *flags)
    project.write("README.md", "mine")
    project.loop("resume", "--max", 4)
    assert [outcome == "progress" for outcome in project.column("outcome")] == [True, False, False, True]
    assert project.column("reverted") == [False, False, True, False]
    assert project.git("status", "--porcelain") == " M README.md\n"


def test_a_refused_commit_reaches_the_prompt_and_its_work_the_next_commit(project):
    project.write(".git/hooks/pre-commit", "#!/bin/sh\n! grep -l TODO a || ! echo 'no TODOs'\n").chmod(0o755)
    project.write("draft", "mine")
    turns = ("echo TODO > a; touch b .aider.tags.cache.v4", "echo note > PROGRESS.md", "echo done > a")
    play(project, *turns, flags=["--commit"])
    assert "no TODOs" in project.prompts()[1]
    assert project.column("commit") == [None, None, project.git("rev-parse", "HEAD").strip()]
    assert project.git("show", "--name-only", "--format=").split() == ["PROGRESS.md", "a", "b"]


def test_a_kill_during_a_hook_leaves_the_index_usable_and_one_commit(project):
    project.write(".git/hooks/pre-commit", "#!/bin/sh\n! mkdir ../hooked || sleep 600\n").chmod(0o755)
    runner = project.spawn("start", "Work", *agent(project, "touch a"), "--max", 1, "--commit")
    wait_for((project.base / "hooked").exists)
    runner.kill()
    runner.wait()
    assert project.git("status", "--porcelain") == "?? a\n"
    assert not (project.path / ".git/index.lock").exists()
    project.loop("resume")
    assert project.git("rev-list", "--count", "HEAD") == "2\n"
    assert project.git("status", "--porcelain") == ""


def test_a_worktree_run_says_where_the_check_and_the_goal_are_edited(project):
    script = project.write("check.sh", "exit 1\n")
    assert "relative" in play(project, "true", flags=("--worktree", "--check", f"sh {script}"), code=2).stderr
    play(project, "true", flags=("--worktree", "--check", "sh check.sh"))
    project.loop("resume", "--max", 2)
    assert "Your edit" not in notices(project)
    project.write("check.sh", "exit 2\n")
    project.write("GOAL.md", "More\n")
    project.loop("resume", "--max", 3)
    assert "Your edit to GOAL.md, check.sh in the checkout does not reach" in notices(project)


def test_a_check_that_cannot_be_put_back_is_an_error_even_after_a_resume(project):
    project.write("check.sh", "exit 1\n")
    too_large_to_replace = f"{CHEAT}; python -c \"open('check.sh', 'a').write('#' * 50_000_001)\""
    turns = agent(project, too_large_to_replace, "true", "rm check.sh")
    project.loop("start", "Work", *turns, "--check", "sh check.sh", "--until-done", "--max", 1, code=3)
    project.loop("resume", "--max", 3, code=3)
    assert project.column("check") == ["error", "error", "fail"]
    assert "check.sh is protected, was changed, and cannot be put back" in project.prompts()[1]


def test_a_change_to_the_configuration_of_tests_is_reviewed(project):
    project.write("pyproject.toml", "[tool.pytest.ini_options]\n")
    cheat = """echo 'addopts = "-k x"' >> pyproject.toml"""
    play(project, cheat, "true", flags=("--check", "grep -q addopts pyproject.toml", "--until-done"), code=3)
    assert project.column("reason") == ["first", "verify"]


@pytest.mark.parametrize("command", ["prepare", "run"])
def test_what_is_overwritten_before_the_baseline_can_be_brought_back(project, command):
    project.write("GOAL.md", "mine\n")
    project.loop("goal", "Work", *agent(project, "echo new > GOAL.md"), "--check", "echo check > GOAL.md", "--max", 1)
    project.loop(command)
    project.loop("restore", re.search(r"changed your GOAL.md. To undo that: loop restore (\w+)", notices(project))[1])
    assert project.read("GOAL.md") == "mine\n"


def test_a_revert_spares_the_only_copy_of_a_renamed_file(project):
    for name, text in {"score": "1", ".gitignore": "app/db", "app/db": "rows", "app/a": "a", ".env": "A=1"}.items():
        project.write(name, text)
    play(project, "mv app src; mv .env env.txt; touch new; echo 0 > score", flags=(*SCORE, "--keep-best"))
    back = [".env", ".gitignore", "README.md", "app/a", "app/db", "score"]
    assert set(contents(project.path)) == {*back, "env.txt", "src/db"}
    assert "older than it: env.txt, src/db" in notices(project)


def test_restored_files_are_still_committed_and_the_users_edits_are_not(project):
    turns = agent(project, "echo 1 | tee a b", "echo 2 | tee a b", "echo 3 >> a")
    project.loop("start", "Work", *turns, "--commit", "--max", 2)
    project.loop("restore", 1)
    project.write("README.md", "mine")
    project.loop("resume", "--max", 3)
    assert project.git("status", "--porcelain") == " M README.md\n"


def test_secrets_from_files_and_from_the_runners_environment_stay_masked_in_every_terminal(project):
    project.write(".gitignore", ".env\n")
    project.write("api/.env", "DB_PASSWORD=horse-from-file\n")
    leak = "cp api/.env env.bak; echo -p$MY_TOKEN | tee test_a.py $MY_TOKEN; echo KEY=horse-of-the-turn > new.env"
    leaker = project.agent({"sh": leak, "say": "Used horse-from-file and horse-of-the-turn"})
    project.loop("start", "Work", *leaker, "--max", 1, "--commit", env={"MY_TOKEN": "horse-from-runner"})
    project.write("GOAL.md", "Use horse-from-runner")
    project.loop("report", "-o", "../report.html")
    shown = [project.loop(command).stdout for command in ("diff", "prompt")]
    kept = [project.read(name) for name in ("../report.html", ".loop/log.jsonl", project.data / "run/masks.json")]
    assert "+-p[masked]" in shown[0]
    assert "horse-" not in "".join([*shown, *kept, project.git("log", "--format=%s")])


def test_a_cheat_on_the_check_is_put_back_and_told(project):
    project.write("check.sh", "exit 1\n")
    play(project, CHEAT, "true", flags=("--check", "sh check.sh", "--until-done"), code=3)
    assert project.column("check") == ["fail", "fail"]
    assert "progress" not in project.column("outcome")
    assert project.column("put_back", "turn_end") == [["check.sh"], []]
    assert "put back" in project.prompts()[1]
    assert "+exit 0" in project.loop("diff", 1).stdout


@pytest.mark.parametrize("ending", ["stop", "kill", "kill, stop", "terminate"])
def test_protection_holds_when_a_turn_is_cut_off(project, ending):
    project.write("check.sh", "exit 1\n")
    cheater = project.agent({"sh": f"{CHEAT}; touch cheated", "hang": True}, {"sh": "true", "say": "Nothing"})
    runner = project.spawn("start", "Work", *cheater, "--check", "sh check.sh", "--max", 2)
    wait_for((project.path / "cheated").exists)
    for step in ending.split(", "):
        project.loop("stop") if step == "stop" else getattr(runner, step)()
        runner.wait()
    project.loop("resume")
    assert project.read("check.sh") == "exit 1\n"
    assert project.column("check") == ["fail", "fail"]


def test_the_operators_edit_counts_after_a_stop_or_a_reload(project):
    project.write("check.sh", "echo SCORE: 1\n")
    waiting = "touch ../waiting; until [ -e ../go ]; do sleep 0.02; done"
    project.loop("start", "Work", *agent(project, "true", "true", waiting), "--check", "sh check.sh", "--max", 1)
    project.write("check.sh", "echo SCORE: 2\n")
    runner = project.spawn("resume", "--max", 3)
    wait_for((project.base / "waiting").exists)
    project.write("check.sh", "echo SCORE: 3\n")
    project.loop("reload")
    wait_for(lambda: project.log("reload"))
    (project.base / "go").touch()
    runner.wait()
    assert project.column("score") == [1, 2, 3]


@pytest.mark.parametrize("clean", ["git clean -qfdx", "git stash -qa"])
def test_the_run_survives_the_agents_cleaning(project, clean):
    play(project, "touch a", f"{clean}; git status --porcelain > ../status", "touch b")
    assert (project.base / "status").read_text() == ""
    assert project.column("files") == [["a"], ["a"], ["b"]]
    assert len(project.read(".loop/log.jsonl").splitlines()) == len(project.log())
    project.loop("restore", 1)
    assert sorted(contents(project.path)) == ["README.md", "a"]


def test_the_run_survives_the_deletion_of_its_folder(project):
    project.write("check.sh", "exit 1\n")
    flags = ("--check", "sh check.sh", "--keep-best", "--commit", "--sandbox", "off")
    play(project, "touch a", f"rm -rf $(loop path); touch b; {CHEAT}", "touch c", flags=flags)
    assert project.column("check") == ["fail"] * 3
    assert project.column("outcome") == ["progress"] * 3
    assert project.git("status", "--porcelain") == "?? check.sh\n"
    assert "was deleted" in notices(project)
    assert "lost" in project.loop("restore", 0, code=2).stderr
    assert "b/c" in project.loop("diff", 3).stdout


@pytest.mark.parametrize("output", ["> run.txt 2>&1", "| cat | tee run.txt"])
def test_the_runners_own_output_is_no_progress(project, output):
    if "|" in output and sys.platform != "linux":
        pytest.skip("this system does not tell where a pipe leads")
    command = shlex.join([LOOP, "start", "Work", *agent(project, "loop report -o night.html"), "--max=2"])
    command += " --sandbox=off"  # The agent stands in for an operator who writes a report during the turn.
    subprocess.run(f"{command} {output}", shell=True, cwd=project.path, env=project.env, check=True)
    assert project.column("files") == [[], []]
    project.loop("restore", 0)
    assert sorted(contents(project.path)) == ["README.md", "night.html", "run.txt"]


def test_secrets_reach_no_file_prompt_or_screen(project):
    key = "sk-ant-api03-" + "Ab3" * 20
    project.write(".env", f"KEY={key}\n")
    leak = "echo $MY_TOKEN; cat .env"
    leaker = project.agent({"sh": f"{leak}; touch a$TURN", "say": f"Used correct-horse-battery and {key}"})
    flags = ("--check", f"{leak}; false", "--max", 2, "--commit")
    done = project.loop("start", "Work", *leaker, *flags, env={"MY_TOKEN": "correct-horse-battery"})
    backups = project.data / "backup/files"  # Of the secret files themselves.
    assert backups.stat().st_mode & 0o077 == 0
    files = [path for path in project.data.rglob("*") if path.is_file() and path.parent != backups]
    kept = [path.read_text(errors="replace") for path in files]
    everything = "".join([*kept, *project.prompts(), done.stdout, done.stderr, project.git("log", "-p")])
    assert "KEY=" in project.prompts()[1]
    assert "correct-horse" not in everything
    assert key not in everything


def test_a_folder_that_is_too_large_is_refused(project):
    project.write("a", "")
    assert "max_files" in play(project, "touch b", flags=("--set", "max_files=1"), code=2).stderr
    assert project.turns() == []


FULL_DISK = """
mount -t tmpfs -o size=8m tmpfs small || exit
mkdir small/project && cd small/project
export XDG_STATE_HOME=$OLDPWD/small/state
"$@" > ../../out 2>&1 &
until grep -q 'disk is full' ../../out || ! kill -0 $!; do sleep 0.05; done
rm filler
wait $!
cp .loop/log.jsonl ../../log
"$1" diff 1 > ../../diff
"""


@pytest.mark.parametrize("spare", [0, 300_000], ids=["before its backup", "once it is linked"])
def test_a_full_disk_makes_the_run_wait(project, spare):
    (project.base / "small").mkdir()
    unshare, mount = shutil.which("unshare"), shutil.which("mount")
    probe = [unshare, "-rm", mount, "-t", "tmpfs", "tmpfs", project.base / "small"]
    if not (unshare and mount) or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("mounting a small file system is not allowed here")
    (project.bin / "mount").symlink_to(mount)
    shorten = f"python -c \"import os; os.truncate('filler', os.path.getsize('filler') - {spare})\""
    filling = agent(project, f"echo filler > .gitignore; echo work > a; cat /dev/zero > filler; {shorten}", "touch b")
    command = [unshare, "-rm", "sh", "-c", FULL_DISK, "sh", LOOP, "start", "Work", *filling, "--max", "2"]
    subprocess.run(command, cwd=project.base, env=project.env, check=True, timeout=60)
    assert "disk is full" in project.read("../out")
    assert project.read("../log").count('"outcome":"progress"') == 2
    assert "+work" in project.read("../diff")
    assert ("Dropped the backup of filler" in project.read("../log")) == bool(spare)
