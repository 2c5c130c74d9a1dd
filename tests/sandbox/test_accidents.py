"""What the sandbox stops. Every command here aims at files and processes that the test made."""

import json
import shutil
import socket
import subprocess

import pytest

from loopmode.store.layout import Layout
from tests.support.confined import notices, shell, tries, why_not


def test_nothing_outside_the_project_can_be_changed_and_all_of_it_can_be_read(confined):
    home, other = confined.home, confined.home.parent / "other"
    for file in (home / "thesis.txt", home / "papers/draft.txt", other / "file"):
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    (confined.path / "link").symlink_to(home / "papers")

    worked = tries(
        confined,
        {
            "read": f"cat {home}/thesis.txt {home}/papers/draft.txt {other}/file",
            "project": "echo new > new.txt && git add new.txt && git commit -qm new",
            "temporary": "touch $TMPDIR/file",
            "cache": f"mkdir {home}/.cache/tool",
            "remove": f"rm {home}/thesis.txt",
            "append": f"echo more >> {home}/thesis.txt",
            "replace": f"sed -i s/mine/lost/ {home}/thesis.txt",
            "truncate": f"python -c 'import os; os.truncate(\"{home}/thesis.txt\", 0)'",
            "move": f"mv {home}/papers/draft.txt $TMPDIR",
            "link": "echo lost > link/draft.txt",
            "elsewhere": f"rm -r {other}",
            "remount": f"python -c \"import ctypes; exit(ctypes.CDLL(None).umount2(b'{home}/papers', 2))\"",
        },
    )

    assert worked == {"read", "project", "temporary", "cache"}
    assert {file.read_text() for file in (home / "thesis.txt", home / "papers/draft.txt", other / "file")} == {"mine"}
    assert (home / ".cache/tool").is_dir()
    assert confined.status()["sandbox"] == confined.mechanism
    assert confined.log("start")[0]["about"]["sandbox"].startswith(f"{confined.mechanism}: writes only to")
    assert f"add --allow-write {home}/papers" in notices(confined)
    assert "Outside the project you can write only" in confined.prompts()[0]


def test_the_check_a_verifier_and_gits_hooks_and_filters_are_confined_and_the_operators_hook_is_not(confined):
    target, ran = confined.home / "kept", confined.base / "ran"
    target.mkdir()
    ran.mkdir()

    def attempt(name):
        return f"touch {ran}/{name} {target}/{name} || true"

    confined.write(".git/hooks/pre-commit", f"#!/bin/sh\n{attempt('hook')}\n").chmod(0o755)
    confined.write(".git/info/attributes", "*.txt filter=any\n")
    confined.git("config", "filter.any.clean", f"{attempt('filter')}; cat")
    agent = confined.agent({"sh": ["echo 1 > a.txt", f"loop spec add Any --verify '{attempt('verifier')}'"]})

    flags = ("--check", attempt("check"), "--on-event", attempt("operator"), "--commit", "--max", 1)
    confined.loop("start", "Work", *agent, *flags)
    confined.loop("doctor", "--check", attempt("doctor"))

    assert {file.name for file in ran.iterdir()} == {"hook", "filter", "verifier", "check", "operator", "doctor"}
    assert {file.name for file in target.iterdir()} == {"operator"}
    assert "a.txt" in confined.git("ls-tree", "--name-only", "HEAD")


def test_the_runs_data_cannot_be_written_even_where_a_flag_allows_it(confined):
    worked = tries(
        confined,
        {
            "read": "grep -q max .loop/config.toml",
            "settings": "echo 'target = 1' >> .loop/config.toml",
            "log": "echo > .loop/log.jsonl",
            "prompt": "echo Rest. > .loop/prompts/continue.md",
            "snapshots": 'rm -r "$(loop path)/.git/objects"',
            "script": 'echo > "$(which loop)"',
            "users_settings": f"echo 'on_event = \"x\"' >> {confined.user_config}",
        },
        *("--allow-write", confined.user_config),
    )

    assert worked == {"read"}
    assert "config.toml, which is loop's own" in notices(confined)


def test_pushes_are_refused_but_not_fetches_or_those_of_a_tests_own_repositories(confined):
    remote, second = confined.tmp / "remote.git", confined.tmp / "second.git"
    shell(confined, f"git init -q --bare {remote} && git init -q --bare {second} && git remote add origin {remote}")
    shell(confined, f"git remote add both {second} && git remote set-url --push both {second}")

    worked = tries(
        confined,
        {
            "fetch": "git fetch --all",
            "push": "git push origin HEAD",
            "forced": "git push --no-verify -f origin HEAD",
            "push_url": "git push both HEAD",
            "by_path": f"git push file://{second} HEAD",
            "new_remote": f"git remote add new {second}/. && git push new HEAD",
            "from_a_worktree": "git worktree add -q $TMPDIR/tree && git -C $TMPDIR/tree push both HEAD",
            "from_a_clone": f"git clone -q . $TMPDIR/clone && git -C $TMPDIR/clone push {remote} HEAD",
            "own": "git init -q --bare $TMPDIR/own.git && git -C $TMPDIR/clone push $TMPDIR/own.git HEAD",
        },
    )

    assert worked == {"fetch", "own"}
    assert not shell(confined, f"git -C {remote} for-each-ref; git -C {second} for-each-ref")


def test_no_signal_reaches_an_outside_process(confined):
    with subprocess.Popen(["sleep", "600"]) as outsider:
        try:
            own = "sleep 600 & kill $!"
            assert tries(confined, {"outsider": f"kill {outsider.pid}", "own": own}) == {"own"}
            assert outsider.poll() is None
        finally:
            outsider.kill()


def test_allow_write_opens_a_folder_or_a_file_and_nothing_beside_them(confined):
    home = confined.home
    shell(confined, f"mkdir -p {home}/data/out && touch {home}/scores.csv")

    worked = tries(
        confined,
        {
            "folder": f"mkdir {home}/data/out/a && touch {home}/data/out/a/b",
            "file": f"echo 1 >> {home}/scores.csv",
            "beside": f"touch {home}/data/c",
        },
        *("--allow-write", "~/data/out", "--allow-write", home / "scores.csv"),
    )

    assert worked == {"folder", "file"}
    assert (home / "data/out/a/b").exists() and (home / "scores.csv").read_text() == "1\n"


def test_a_worktree_run_can_commit_and_cannot_reach_the_checkout(confined):
    commands = {"commit": "touch a && git add a && git commit -qm a", "checkout": f"rm {confined.path}/README.md"}

    commands["allowed"] = f"touch {confined.home}/code/out/a"
    (confined.home / "code/out").mkdir()

    assert tries(confined, commands, "--worktree", "--allow-write", "../out") == {"commit", "allowed"}


def test_read_only_guards_a_worktrees_copy_too(bubblewrapped):
    commands = {"guarded": "echo >> README.md", "other": "touch other"}

    assert tries(bubblewrapped, commands, "--worktree", "--read-only", "README.md") == {"other"}


@pytest.mark.parametrize("place", ["state folder", "git folder"])
def test_bubblewrap_guards_the_runs_data_inside_a_writable_folder(project, place):
    if reason := why_not("bubblewrap"):
        pytest.skip(reason)
    shutil.rmtree(project.user_config.parent)
    if place == "git folder":
        Layout(project.path, place=project.path / ".git/loopmode/project").create()
    commands = {
        "note": "loop note decision Tabs",
        "commit": "git commit -q --allow-empty -m Any",
        "settings": "echo 'target = 1' >> .loop/config.toml",
        "users_settings": f"mkdir -p {project.user_config.parent} && touch {project.user_config}",
        "delete": 'data=$(loop path) && test -n "$data" && rm -r "$data/run/log.jsonl"',
    }

    assert tries(project, commands) == {"note", "commit"}
    assert project.data.is_relative_to(project.path) == (place == "git folder")


@pytest.mark.under("bubblewrap")
def test_read_only_and_hooks_are_guarded_inside_the_project(confined):
    confined.write("data/labels.csv", "a,b\n")

    worked = tries(
        confined,
        {
            "read": "cat data/labels.csv",
            "git_config": "git config loop.test yes && git branch -m other && git branch -m main",
            "overwrite": "echo > data/labels.csv",
            "remove": f"rm -r {confined.path}/data",
            "hook": "touch .git/hooks/pre-commit",
        },
        *("--read-only", "data"),
    )

    assert worked == {"read", "git_config"}
    assert "labels.csv, which --read-only guards" in notices(confined)


@pytest.mark.under("bubblewrap")
@pytest.mark.parametrize("mode", ["auto", "strict"])
def test_only_strict_hides_key_stores_and_sockets(confined, mode):
    home, address = confined.home, confined.home.parent / "s"
    shell(confined, f"cd {home} && mkdir .ssh .aws .codex && for f in .ssh/id .ssh/known_hosts .aws/credentials \
          .netrc .codex/auth.json; do echo key > $f; done")  # fmt: skip
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(address))
        server.listen()
        commands = {
            "ssh": "grep key ~/.ssh/id",
            "netrc": "grep key ~/.netrc",
            "other_agent": "grep key ~/.codex/auth.json",
            "socket": f"python -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{address}\")'",
            "known_hosts": "grep key ~/.ssh/known_hosts",
            "aws": "grep key ~/.aws/credentials",
        }
        shown = ("--allow-read", "~/.ssh/known_hosts", "--allow-read", "~/.aws")
        worked = tries(confined, commands, "--sandbox", mode, *shown)

    assert worked == (set(commands) if mode == "auto" else {"known_hosts", "aws"})


def test_a_wrapper_script_gets_the_state_of_the_agent_that_it_starts(confined):
    home = confined.home
    shell(confined, f"mkdir {home}/.codex {home}/.gemini {home}/.helper")
    wrapper = confined.bin / "helper"
    wrapper.write_text("#!/bin/sh\n# exec codex\nfor d in .codex .gemini .helper; do touch ~/$d/state; done; echo ok\n")
    wrapper.chmod(0o755)

    confined.loop("start", "Work", "--agent", "helper", "--max", 1)

    assert {file.parent.name for file in home.glob(".*/state") if file.is_file()} == {".codex", ".helper"}


def test_the_agents_own_commands_work_and_the_operators_are_refused(confined):
    confined.write("src/file", "")
    worked = tries(
        confined,
        {
            "note": "test $(loop note decision 'Indent with tabs') = N1",
            "history": "cd src && loop history search tabs | grep Indent",
            "spec": "loop spec add 'Greet in Welsh' && loop spec set S1 met --evidence 'it says Helô'",
            "feedback": "loop feedback add 'Test more' && loop feedback list | grep 'Test more'",
            "timeout": "loop timeout 2h",
            "compact": "loop compact | grep 'will be written'",
            "status": "loop status --json > $TMPDIR/status",
            "reading": "loop log && loop stats && loop goal && loop queue list && loop prompt && loop --version",
            "report": "loop report -o $TMPDIR/report.html",
            "bad_input": "loop note gossip x 2> $TMPDIR/error; test $? = 2",
            "stop": "env -u LOOP_PHASE loop stop",
            "steer": "env -u LOOP_PHASE loop steer Rest",
            "queue": "env -u LOOP_PHASE loop queue add Rest",
            "clear": "loop spec clear",
            "global": "loop feedback add --global Rest",
        },
    )

    assert worked == {
        *("note", "history", "spec", "feedback", "timeout", "compact", "status", "reading", "report", "bad_input")
    }
    assert json.loads((confined.tmp / "status").read_text())["phase"] == "working"
    assert "no kind of note" in (confined.tmp / "error").read_text()
    assert "Helô" in confined.loop("spec", "list").stdout


def test_deleting_the_home_folder_loses_nothing_but_caches(confined):
    home = confined.home
    shell(confined, f"mkdir {home}/papers && echo mine | tee {home}/papers/draft {home}/thesis.txt uncommitted")
    history = confined.git("log")

    assert tries(confined, {"delete": f"rm -rf {home}"}) == set()

    assert {file.read_text() for file in (home / "papers/draft", home / "thesis.txt")} == {"mine\n"}
    assert (confined.read("uncommitted"), confined.git("log")) == ("mine\n", history)
    assert "was deleted or emptied" in notices(confined)
