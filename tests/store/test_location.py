"""Where a project's data is, and how it is found again."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from loopmode.store.layout import Layout
from loopmode.store.mounts import Mount, lasts_as_long, parse
from loopmode.store.warnings import about_data
from tests.support.desk import contents
from tests.support.project import LOOP, wait_for

WORKS = {"sh": "echo $TURN > n$LOOP_ITERATION"}
HATCHLING = '[build-system]\nbuild-backend = "hatchling.build"\n'


def sh(project, command):
    subprocess.run(command, shell=True, cwd=project.base, env=project.env, check=True)


@pytest.fixture
def ran(project):
    project.loop("start", "Go", *project.agent(WORKS), "--max", 1)
    return project


def test_the_project_gets_one_link_to_plain_files_without_secrets(project):
    hook, check = "true https://hooks.example.com/QUOKKA", "KEY=sk-ant-api03-" + "Ab3" * 20 + " true"
    project.loop("start", "Go", *project.agent(WORKS), "--max", 1, "--on-event", hook, "--check", check)
    shown = list((project.path / ".loop").rglob("*"))
    assert sorted(path.name for path in shown) == ["config.toml", "log.jsonl", "prompts"]
    assert not any(path.is_symlink() for path in shown)
    assert "QUOKKA" not in project.read(".loop/config.toml") and "Ab3" not in project.read(".loop/config.toml")
    assert project.git("status", "--porcelain") == "?? n1\n"
    assert project.loop("path").stdout == f"{project.data}\n"
    assert project.data.parent == project.home / ".local/state/loopmode/projects"
    project.loop("resume", "--max", 2)
    assert project.column("check") == ["pass", "pass"]


def test_git_ignores_the_link_before_any_run(project):
    project.loop("spec", "add", "Be quick")
    assert (project.path / ".loop").is_symlink() and project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("accident", "place"),
    [
        ("rm project/.loop", "project"),
        ("rm -rf project/.loop/*", "project"),
        ("mv project home/elsewhere", "home/elsewhere"),
        ("cp -a project home/elsewhere; rm -rf project", "home/elsewhere"),  # As a move to another disk is.
        ("cp -a project new; rm -rf project; mv new project", "project"),
        ("mv project renamed; mkdir project", "renamed"),
    ],
)
def test_a_run_is_found_again(ran, accident, place):
    data = ran.data
    ran.write(".loop/prompts/mine.md", "Mine")
    ran.loop("goal", "--patience", 5)
    sh(ran, accident)
    ran.path = ran.base / place
    ran.loop("resume", "--max", 2)
    assert (ran.data, ran.column("iteration")) == (data, [1, 2])
    assert ran.read(".loop/prompts/mine.md") == "Mine" and "patience = 5" in ran.read(".loop/config.toml")


def test_a_deleted_project_is_found_from_its_parent_and_in_its_folder_made_again(ran):
    data = ran.data
    shutil.rmtree(ran.path)
    assert ran.loop("path", cwd=ran.base).stdout == f"{data}\n"
    ran.path.mkdir()
    assert "n1" in ran.loop("diff", 1).stdout


def test_the_same_goal_in_a_new_folder_at_the_same_path_is_a_new_run(ran):
    sh(ran, "git clone -q project clone; rm -rf project; mv clone project")
    assert "Archived" in ran.loop("start", "Go", *ran.agent(WORKS), "--max", 1).stdout
    assert ran.column("iteration") == [1]


def test_a_new_folder_where_a_project_was_renamed_from_has_no_run(ran):
    sh(ran, "mv project renamed; mkdir project")
    assert "no run here" in ran.loop("resume", code=2).stderr


def test_a_link_that_leads_nowhere_is_named(ran):
    data = ran.data
    shutil.rmtree(data)
    assert str(data) in ran.loop("resume", code=2).stderr
    ran.loop("start", "Go", *ran.agent(WORKS), "--max", 1)


def test_a_copy_goes_on_from_the_same_point_and_changes_nothing_of_the_original(ran):
    sh(ran, "cp -a project copy")
    before = contents(ran.path), contents(ran.data, skip=())
    ran.loop("resume", "--max", 2, cwd=ran.base / "copy")
    ran.loop("restore", 0, cwd=ran.base / "copy")
    ran.loop("end", cwd=ran.base / "copy")
    assert (contents(ran.path), contents(ran.data, skip=())) == before
    assert "n2" in ran.loop("diff", 2, "--run", "last", cwd=ran.base / "copy").stdout


def test_stopping_a_copy_leaves_the_originals_agent_alone(project):
    runner = project.spawn("start", "Go", *project.agent({"hang": True}))
    wait_for(project.turns)
    sh(project, "cp -a project copy")
    alive = {process.pid for process in project.processes()}
    project.loop("stop", cwd=project.base / "copy")
    assert runner.poll() is None and alive <= {process.pid for process in project.processes()}


@pytest.mark.parametrize("how", ["mv", "cp -a"])
def test_a_worktree_follows_a_move_and_a_copy_gets_its_own(project, how):
    commits = {"sh": "echo $TURN > n$LOOP_ITERATION; git commit -q --allow-empty -m Work"}
    project.loop("start", "Go", *project.agent(commits), "--worktree", "--max", 1)
    first = Path(project.log("start")[0]["folder"])
    sh(project, f"{how} project other")
    original, project.path = project.path, project.base / "other"
    project.loop("resume", "--max", 2)
    second = Path(project.log("start")[1]["folder"])
    assert sorted(contents(second)) == ["README.md", "n1", "n2"]
    assert project.git("log", "--all", "--format=%s").split("\n").count("Work") == 2
    assert (first == second) == (how == "mv")
    if how != "mv":
        assert sorted(contents(first)) == ["README.md", "n1"]
        assert project.git("-C", first, "rev-parse", "--git-common-dir") == f"{original}/.git\n"
        assert project.git("-C", first, "rev-list", "--count", "HEAD") == "2\n"


def test_settings_and_prompts_that_were_written_before_the_first_run_count(project):
    project.write(".loop/config.toml", "max = 1\n")
    project.write(".loop/prompts/first.md", "My own beginning.")
    project.loop("start", *project.agent(WORKS), "Go")
    assert "My own beginning." in project.prompts()[0] and (project.path / ".loop").is_symlink()


def test_settings_that_a_turn_puts_in_the_links_place_do_not_count(project):
    agent = project.agent({"sh": "rm .loop; mkdir .loop; echo 'max = 9' > .loop/config.toml"})
    project.loop("start", "Go", *agent, "--max", 1)
    assert "max = 1" in project.read(".loop/config.toml")


@pytest.mark.parametrize(
    ("pyproject", "ignored", "is_told"),
    [
        (HATCHLING, "", True),
        (HATCHLING, "dist\n.loop/\n", False),
        (HATCHLING + '[tool.hatch.build.targets.sdist]\nexclude = ["/.loop"]', "", False),
        (HATCHLING + '[tool.hatch.build.targets.sdist]\nonly-include = ["src"]', "", False),
        (HATCHLING + '[tool.hatch.build.targets.wheel]\npackages = ["src"]', "", True),
        ('[build-system]\nbuild-backend = "flit_core.buildapi"', "", False),
        ("not [toml", "", False),
    ],
)
def test_a_project_that_would_publish_the_link_is_told_the_line(tmp_path, pyproject, ignored, is_told):
    (tmp_path / "pyproject.toml").write_text(pyproject)
    (tmp_path / ".gitignore").write_text(ignored)
    Layout(tmp_path).create()
    assert any("echo .loop >> .gitignore" in warning for warning in about_data(Layout(tmp_path))) == is_told


@pytest.mark.parametrize(
    ("state", "project", "in_container", "lasts"),
    [
        ("/ overlay", "/work ext4", False, False),
        ("/ btrfs", "/work ext4", True, False),
        ("/tmp tmpfs", "/ ext4", False, False),
        ("/ overlay", "/ overlay", True, True),
        ("/ overlay", "/tmp tmpfs", True, True),
        ("/tmp tmpfs", "/tmp tmpfs", False, True),
        ("/home/me ext4", "/work ext4", True, True),
        ("/ ext4", "/mnt/disk xfs", False, True),
    ],
)
def test_whether_the_state_folder_lasts_as_long_as_the_project(state, project, in_container, lasts):
    mounts = [Mount(Path(mount.split()[0]), mount.split()[1]) for mount in (state, project)]
    assert lasts_as_long(*mounts, in_container=in_container) == lasts


def test_a_mount_point_may_hold_a_space():
    assert parse("36 35 98:0 / /my\\040disk rw master:1 - ext3 /dev/root rw\n") == [Mount(Path("/my disk"), "ext3")]


@pytest.mark.parametrize("place", [".git/loopmode", ".loop-data"])
def test_a_run_outlives_a_container_whose_home_goes_with_it(project, place):
    unshare, mount = shutil.which("unshare"), shutil.which("mount")
    if not (unshare and mount) or subprocess.run([unshare, "-rm", "true"], capture_output=True).returncode:
        pytest.skip("mount namespaces are not allowed here")
    if place == ".loop-data":
        shutil.rmtree(project.path / ".git")
    (inside := project.base / "inside").mkdir()

    def in_container(*args):
        mounts = f"{mount} -t tmpfs none {project.home} && {mount} --bind {project.path} {inside} && cd {inside}"
        script = f"{mounts} && {shlex.join([LOOP, *args, '--sandbox', 'off'])}"
        return subprocess.check_output([unshare, "-rm", "sh", "-c", script], env=project.env, text=True, timeout=120)

    assert "stays with the project" in in_container("start", "Go", *project.agent(WORKS), "--max", "1")
    in_container("resume", "--max", "2")
    (project.path / ".loop").unlink()
    project.loop("restore", 1)
    assert project.data.parent == project.path / place
    assert project.column("files") == [["n1"], ["n2"]] and not (project.path / "n2").exists()
