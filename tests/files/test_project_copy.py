"""A copy of the project works like the original, and nothing in it reaches the original."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from loopmode.files.project_copy.copy import ProjectCopy
from loopmode.files.project_copy.relocation import Relocation
from loopmode.sandbox import bubblewrap
from tests.support.desk import contents
from tests.support.shipping import play, worktree_of

MEASURE = """-B -c 'import m; print("SCORE:", m.v)'"""
RAISE = "echo 'v = 2000' > src/m.py"


def editable(project, venv):
    """Installs the project as `pip install -e .` does, and returns the variables of the activated environment."""
    project.write(".gitignore", ".venv\n")
    project.write("src/m.py", "v = 1\n")
    project.commit()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "editable.pth").write_text(f"{project.path}/src\n")
    (venv / "bin/measure").write_text(f"#!{venv}/bin/python -B\nimport m\nprint('SCORE:', m.v)\n")
    (venv / "bin/measure").chmod(0o755)
    return {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{project.bin}"}


@pytest.mark.parametrize("place", ["project/.venv", "project/unignored", "elsewhere"])
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_an_editable_install_leads_to_the_copy(project, place, sandbox):
    venv = project.base / place
    env = editable(project, venv)
    before = contents(project.path), contents(venv)
    install = 'touch "$VIRTUAL_ENV/installed"'
    play(project, f"{RAISE}; {install}", flags=("--worktree", "--check", "measure", "--sandbox", sandbox), env=env)
    assert project.column("score") == [2000]
    assert (contents(project.path), contents(venv)) == before


@pytest.mark.parametrize("python", ["{venv}/bin/python", "python"], ids=["named", "shim"])
def test_an_environment_that_no_variable_leads_to_is_refused_or_else_mounted_over(project, python):
    venv = project.base / "elsewhere"
    editable(project, venv)
    if python == "python":
        (project.bin / "python").write_text(f'#!/bin/sh\nexec {venv}/bin/python "$@"\n')
    flags = ("--worktree", "--check", f"{python.format(venv=venv)} {MEASURE}")
    refused = play(project, RAISE, flags=(*flags, "--sandbox", "off"), code=2).stderr
    assert "editable.pth makes Python import your checkout" in refused
    assert len(project.git("worktree", "list").splitlines()) == len(project.git("branch").splitlines()) == 1
    if not (program := shutil.which("bwrap")) or bubblewrap.probe([program, *bubblewrap.BARE]):
        pytest.skip("the rest needs bubblewrap")
    play(project, f"{RAISE}; touch {project.path}/reached", flags=(*flags, "--sandbox", "auto"))
    assert project.column("score") == [2000]
    assert not (project.path / "reached").exists()


def test_setup_runs_once_and_is_no_work(project):
    flags = ("--worktree", "--setup")
    assert "no compiler" in play(project, "touch a", flags=(*flags, "echo no compiler; exit 3"), code=2).stderr
    play(project, "touch a", flags=(*flags, "echo ran >> made"))
    project.loop("resume", "--max", 2)
    assert (worktree_of(project) / "made").read_text() == "ran\n"
    project.loop("apply")
    assert sorted(contents(project.path)) == ["README.md", "a"]


def test_a_check_that_names_the_checkout_is_refused(project):
    project.write("check.sh", f"cd {project.path} && true\n")
    for check in ("sh check.sh", f"test -f {project.path}/a"):
        assert "relative path" in play(project, "true", flags=("--worktree", "--check", check), code=2).stderr


def test_links_and_ignored_settings_lead_to_the_copy(project):
    top, outside = project.path, project.base / "outside"
    project.write(".gitignore", "node_modules\n.env\ndata\n")
    project.write("packages/a/index.js", f"// {top}\n")
    project.commit()
    project.write(".env", f"DATABASE=sqlite:///{top}/db\nOTHER={top}-other\n")
    (outside / "modules").mkdir(parents=True)
    (outside / "modules/absolute").symlink_to(top / "packages/a")
    (top / "node_modules").symlink_to(outside / "modules")
    (top / "data").symlink_to("../outside")
    copy = ProjectCopy(top, project.base / "copies/1")
    copy.fill(lambda: False)
    assert (copy.top / ".env").read_text() == f"DATABASE=sqlite:///{copy.top}/db\nOTHER={top}-other\n"
    assert (copy.top / "packages/a/index.js").read_text() == f"// {top}\n"
    assert not (copy.top / "node_modules").is_symlink()
    assert (copy.top / "node_modules/absolute").resolve() == copy.top / "packages/a"
    assert (copy.top / "data").resolve() == outside


@pytest.mark.parametrize(
    ("text", "moved"),
    [
        ("/a/p:/a/p/bin -I/a/p/x 'file:///a/p'", "/c:/c/bin -I/c/x 'file:///c'"),
        ("/a/p/.github", "/c/.github"),
        ("/a/p2 /a/p.old /mnt/a/p /a/p/.git/hooks /a/p/.loop", None),
    ],
)
def test_only_whole_paths_are_replaced(text, moved):
    assert Relocation({Path("/a/p"): Path("/c")}).of_text(text) == (moved or text)
