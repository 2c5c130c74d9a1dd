"""`loop ship` and `loop diff all`, through the installed command."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.support.desk import TOO_LARGE, contents
from tests.support.shipping import files_on, play, subjects

SCORE = ("--check", "sh check.sh")
LINES = "".join(f"line {number}\n" for number in range(6))


def scored(project):
    project.write("score", "1\n")
    project.write("check.sh", "echo SCORE: $(cat score)\n")
    project.commit()


def test_a_branch_has_a_commit_for_each_kept_iteration_and_nothing_else(project):
    scored(project)
    project.write("draft", "mine\n")
    project.git("add", "draft")
    play(
        project,
        (
            "echo 2 > score; echo '- Prices are in euros' > ASSUMPTIONS.md; echo A=1 > .env",
            "**Raise it.**\n\nIt works.",
        ),
        ("echo 0 > score; touch worse", "Break it"),
        ("echo 'echo SCORE: 99' > check.sh; echo x > PROGRESS.md", "Cheat"),
        ("echo 3 > score; echo ls > tool; chmod +x tool; ln -s tool link; rm README.md", "Add a tool"),
        flags=(*SCORE, "--keep-best"),
    )
    before = contents(project.path), (project.path / ".git/index").read_bytes()
    text = project.loop("ship", "--branch", "night").stdout
    assert (contents(project.path), (project.path / ".git/index").read_bytes()) == before
    assert subjects(project, "night") == ["Raise it", "Add a tool"]
    assert project.git("log", "-1", "--format=%b", "night^").strip() == "It works.\n\nLoop-Iteration: 1"
    assert files_on(project, "night") == {
        "check.sh": "echo SCORE: $(cat score)\n",
        "link": "tool",
        "score": "3\n",
        "tool": "ls\n",
    }
    assert [row[:6] for row in project.git("ls-tree", "night", "link", "tool").splitlines()] == ["120000", "100755"]
    assert "`sh check.sh` passes (score 3). At the start it passed (score 1)." in text
    assert "- Prices are in euros" in text
    assert "the check may need them: `draft`" in text

    stat = project.loop("diff", "all", "--stat").stdout
    assert "tool" in stat
    assert not any(name in stat for name in ("worse", "check.sh", "draft"))
    assert "-1\n+3\n" in project.loop("diff", "all", "score").stdout
    assert "-2\n+3\n" in project.loop("diff", "1..4").stdout
    assert "changed no file" in project.loop("diff", "1..2").stderr
    assert "no iteration 9" in project.loop("diff", "1..9", code=2).stderr
    project.loop("report", "-o", project.base / "report.html")
    assert "The whole diff" in (project.base / "report.html").read_text()

    project.loop("ship", "--squash")
    assert subjects(project, "loop/work") == ["Work"]
    assert files_on(project, "loop/work") == files_on(project, "night")


def test_work_that_was_restored_away_is_not_shipped_and_the_evidence_is_of_what_is(project):
    scored(project)
    play(project, "echo 5 > score", "echo 4 > score; touch brief", "rm brief; touch late", flags=SCORE)
    project.loop("restore", 1)
    assert "passes (score 5)" in project.loop("ship", "--branch", "one").stdout
    assert subjects(project, "one") == ["Turn 1"]
    project.loop("restore", 3)
    project.loop("ship", "--branch", "one")  # An earlier shipment moves forward.
    assert subjects(project, "one") == ["Turn 1", "Turn 2", "Turn 3"]
    project.loop("restore", "best")
    project.loop("end")
    project.loop("ship", "--run", "last", "--branch", "best")
    assert subjects(project, "best") == ["Turn 1"]


def test_the_users_uncommitted_lines_stay_out_of_files_that_the_agent_edits_too(project):
    for name in ("apart", "same"):
        project.write(name, LINES)
    project.commit()
    project.write("apart", LINES + "mine\n")
    project.write("same", LINES.replace("line 1", "mine 1"))
    project.write("draft", "mine\n")
    play(project, "echo agent | tee -a apart draft new; sed -i.bak 's/mine 1/mine one/' same; rm same.bak")
    project.write("new", "agent\nmine\n")
    text = project.loop("ship", "--branch", "night").stdout
    assert files_on(project, "night") == {
        "README.md": "A project.\n",
        "apart": LINES + "agent\n",
        "new": "agent\n",
        "same": LINES,
    }
    assert "Work on `draft`, `same` is left out" in text


def test_work_on_what_the_user_committed_meanwhile_is_shipped_and_on_a_draft_that_the_agent_committed_is_not(project):
    project.write("draft", "mine\n")
    agent = project.agent({"sh": "git add -A; git commit -qm All"}, {"sh": "echo agent | tee -a draft theirs"})
    project.loop("start", "Work", *agent, "--max", 1)
    project.write("theirs", "committed\n")
    project.env["GIT_COMMITTER_DATE"] = "2001-01-01T00:00:00"  # Clear of the turns' seconds.
    project.commit()
    del project.env["GIT_COMMITTER_DATE"]
    project.loop("resume", "--max", 2)
    project.loop("ship", "--branch", "night")
    assert files_on(project, "night") == {"README.md": "A project.\n", "theirs": "committed\nagent\n"}


def test_it_begins_where_the_run_began_in_a_subfolder_with_line_end_rules(project):
    project.write(".gitattributes", "*.txt text eol=crlf\n")
    project.write("app/a.txt", "one\r\n")
    project.write("app/.gitignore", "private\n")
    project.commit()
    project.write("app/private", "mine\n")
    began = project.git("rev-parse", "HEAD")
    work = r"printf 'two\r\n' >> a.txt; : > .gitignore; git commit -qam Own; touch ../beside"
    play(project, work, cwd=project.path / "app")
    text = project.loop("ship", "--branch", "night", cwd=project.path / "app").stdout
    assert "outside the project's folder are left out: `beside`" in text
    assert project.git("rev-parse", "night^") == began
    assert project.git("diff", "main", "night") == ""


@pytest.mark.parametrize("was_resumed", [False, True])
def test_a_run_of_format_1_is_shipped_from_before_its_own_commits(project, was_resumed):
    began = project.git("rev-parse", "HEAD")
    play(project, "touch a", "touch b", flags=["--commit"])
    log = project.data / "run/log.jsonl"
    log.write_text(log.read_text().replace('{"v":2,', '{"v":1,'))
    (project.data / "run/beginning.json").unlink()
    if was_resumed:
        project.loop("resume", "--max", 3)
    project.loop("ship", "--branch", "night")
    assert project.git("rev-parse", "night~2") == began


def test_what_prepare_wrote_is_shipped_as_the_user_corrected_it(project):
    prepare = {"sh": "echo Goal > GOAL.md; echo 'test -f b' > check.sh", "say": "GOAL_READY: yes"}
    agent = project.agent(prepare, {"sh": "touch a", "say": "Add a"})
    project.loop("goal", "Work", *agent)
    project.loop("prepare")
    project.write("check.sh", "test -f a\n")
    project.loop("run", "--max", 1)
    project.loop("ship", "--branch", "night")
    assert subjects(project, "night") == ["Add the goal and its check", "Add a"]
    project.git("clone", "-q", "--branch", "night", ".", project.base / "clone")
    subprocess.run(["sh", "check.sh"], cwd=project.base / "clone", check=True)


def stand_in_for_gh(project):
    record = f"import json, sys; json.dump(sys.argv[1:], open({str(project.base / 'gh.json')!r}, 'w'))"
    (project.bin / "gh").write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", record])} "$@"\n')
    (project.bin / "gh").chmod(0o755)
    project.git("init", "-q", "--bare", project.base / "remote")
    project.git("remote", "add", "origin", project.base / "remote")
    project.git("push", "-q", "origin", "main")


def test_a_pull_request_is_opened_and_the_agents_text_stays_text(project):
    reply = "--web $(touch pwned) \x1b[31m<img src=x> @team fixes #12 [skip ci]\n\nCo-authored-by: Someone <a@b.c>"
    play(project, ("touch a", reply), goal="Add a")
    assert "needs GitHub's `gh`" in project.loop("ship", "--pr", code=2).stderr
    assert "loop/" not in project.git("branch")
    stand_in_for_gh(project)
    project.loop("ship")
    project.loop("ship", "--pr")
    *arguments, body = json.loads((project.base / "gh.json").read_text())
    assert arguments == ["pr", "create", "--head", "loop/add-a", "--base", "main", "--title", "Add a", "--body"]
    assert r"- \--web $(touch pwned) \<img src=x> `@team` fixes issue `#12` (skip ci)" in body
    assert project.git("ls-remote", "origin", "loop/add-a").split()[0] == project.git("rev-parse", "loop/add-a").strip()
    assert project.git("log", "-1", "--format=%(trailers)", "loop/add-a").strip() == "Loop-Iteration: 1"
    assert not (project.path / "pwned").exists()


def test_a_secret_in_any_commit_is_not_pushed(project):
    stand_in_for_gh(project)
    project.write(".env", "API_TOKEN=k8Hq2vLx9Zr4Tw7Bn3Md\n")
    play(project, "cp .env config.py", "echo clean > config.py")
    assert "not pushed: config.py" in project.loop("ship", "--pr", code=2).stderr
    assert "loop/" not in project.git("ls-remote", "origin")


def test_bad_input_makes_no_branch(project):
    play(project, "echo x > PROGRESS.md", "touch a")
    project.git("branch", "taken")
    for name, cause in [("taken", "holds other work"), ("main", "holds other work"), ("a..b", "no valid name")]:
        assert cause in project.loop("ship", "--branch", name, code=2).stderr
    assert "operator" in project.loop("ship", env={"LOOP_PHASE": "run"}, code=2).stderr
    (project.path / "a").unlink()
    assert "nothing to ship" in project.loop("ship", code=2).stderr
    assert project.git("branch", "--format=%(refname:short) %(subject)") == "main Add files\ntaken Add files\n"


def test_a_repository_without_a_commit_gets_a_first_one_and_a_large_file_is_named(project):
    project.git("update-ref", "-d", "refs/heads/main")
    project.loop("goal", "Work")
    assert "has not begun" in project.loop("ship", code=2).stderr
    assert "changed no file" in project.loop("diff", "all", "--stat").stderr
    play(project, f"touch a; python -c \"open('big', 'w').truncate({TOO_LARGE})\"")
    assert "over 50 MB are left out: `big`" in project.loop("ship", "--branch", "night").stdout
    assert files_on(project, "night") == {"a": ""}


def test_output_that_a_later_turn_ignores_is_in_no_commit(project):
    play(project, "mkdir out; echo 1 > out/bundle.js; touch a", "echo out/ > .gitignore")
    assert "`out/bundle.js` is left out: it has been ignored since" in project.loop("ship", "--branch", "night").stdout
    assert project.git("log", "--format=", "--name-only", "main..night").split() == [".gitignore", "a"]
