"""Which mechanism is chosen, what is said about it, and what is refused without the right one."""

import json

import pytest

from tests.support.confined import confined_project, notices, tries
from tests.support.project import wait_for

WORKS = {"sh": "echo $TURN > work.txt", "say": "Wrote {turn}."}


@pytest.fixture
def landlocked(tmp_path):
    with confined_project(tmp_path, "landlock") as project:
        yield project


def without_landlock(project):
    """Have the project's `loop` find a kernel without Landlock."""
    script = (
        "from loopmode.sandbox import landlock; landlock.version = lambda: 0\nfrom loopmode.cli import main; main()"
    )
    project.command = [str(project.bin / "python"), "-c", script]


def sandbox_finding(project, *flags, code=0):
    checks = json.loads(project.loop("doctor", "--json", "--agent", "sh", *flags, code=code).stdout)["checks"]
    return next(check for check in checks if check["name"] == "sandbox")


def test_a_bubblewrap_that_cannot_start_gives_way_to_landlock_with_the_reason(landlocked):
    (landlocked.bin / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    (landlocked.bin / "bwrap").chmod(0o755)

    finding = sandbox_finding(landlocked)

    assert finding["detail"].startswith("landlock:")
    assert "setting up uid map" in finding["detail"] and "user namespaces" in finding["detail"]
    assert "the run's data" not in finding["detail"]


@pytest.mark.parametrize("flags", [("--sandbox", "strict"), ("--read-only", "README.md")])
def test_a_guard_that_cannot_be_enforced_refuses_the_start(landlocked, flags):
    error = landlocked.loop("start", "Work", *landlocked.agent(WORKS), *flags, code=2).stderr

    assert "cannot be enforced without bubblewrap" in error and "Install the package" in error
    assert not landlocked.turns() and not (landlocked.path / ".loop").exists()
    assert sandbox_finding(landlocked, *flags, code=2)["status"] == "failed"


@pytest.mark.parametrize("flag", ["--allow-write", "--allow-read", "--read-only"])
def test_a_path_that_does_not_exist_is_refused(project, flag):
    error = project.loop("start", "Work", *project.agent(WORKS), flag, "dta", code=2).stderr

    assert f"{flag} {project.path}/dta: there is no such file or folder" in error


def test_with_no_mechanism_it_says_so_and_still_refuses_pushes(landlocked):
    without_landlock(landlocked)
    remote = landlocked.tmp / "remote"

    worked = tries(landlocked, {"home": "touch ~/a", "push": f"git init -q --bare {remote}; git push {remote} HEAD"})

    assert worked == {"home"}
    assert landlocked.status()["sandbox"] == "none"
    assert "Install the package bubblewrap" in landlocked.log("start")[0]["about"]["sandbox"]
    assert "Outside the project" not in landlocked.prompts()[0]


def test_off_confines_nothing(bubblewrapped):
    remote = bubblewrapped.tmp / "remote"
    commands = {"home": "touch ~/a", "push": f"git init -q --bare {remote}; git push {remote} HEAD"}

    assert tries(bubblewrapped, commands, "--sandbox", "off") == {"home", "push"}
    assert (bubblewrapped.home / "a").exists()
    assert bubblewrapped.status()["sandbox"] == "none"


def test_a_resume_under_a_weaker_sandbox_says_so(bubblewrapped):
    project = bubblewrapped
    project.loop("start", "Work", *project.agent(WORKS), "--max", 1)
    project.loop("resume", "--max", 2)
    assert "weaker" not in notices(project)

    (project.bin / "bwrap").unlink()
    project.loop("resume", "--max", 3)

    [notice] = [notice for notice in project.log("notice") if "weaker" in notice["message"]]
    assert "bubblewrap" in notice["message"] and notice["alert"]


def test_a_reload_changes_the_paths_but_not_the_mode(bubblewrapped):
    project, out, go = bubblewrapped, bubblewrapped.home / "out", bubblewrapped.tmp / "go"
    out.mkdir()
    waits = {"sh": f"touch {out}/$TURN; until test -e {go}; do sleep 0.05; done"}
    runner = project.spawn("start", "Work", *project.agent(waits), "--max", 2)
    wait_for(project.turns)
    config = project.path / ".loop/config.toml"
    settings = config.read_text()

    config.write_text(f'{settings}sandbox = "off"\n')
    assert "loop resume" in project.loop("reload", code=2).stderr
    config.write_text(f'{settings}allow_write = ["{out}"]\n')
    project.loop("reload")
    go.touch()

    assert runner.wait(60) == 0
    assert [file.name for file in out.iterdir()] == ["2"]
