"""The package works away from its checkout. These tests need the package index, as any installation does."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_and_finds_its_prompts_and_skills(project, source):
    for name in ("loopmode", "prompts", "skills"):
        shutil.copytree(ROOT / name, project.path / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, project.path)
    project.commit()
    venv, package = project.base / "venv", f"git+{project.path.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", project.base, project.path)
        package = next(project.base.glob("*.whl"))
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-compile", package)
    shutil.rmtree(project.path)

    def loop(*args):
        return run(venv / "bin/loop", *args, cwd=project.home, env=project.env)

    assert "the check passes" in loop("demo")
    loop("goal", "Go")
    loop("queue", "add", "/loop")
    assert "# Working in a loop" in loop("prompt")
