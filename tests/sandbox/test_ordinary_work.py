"""Everyday tools work inside the sandbox. Each installs a package that the test made, so none needs a network."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.confined import MECHANISMS, confined_project, notices, shell, tries

SUITE = """
import multiprocessing, multiprocessing.shared_memory, os, threading, urllib.request
from http.server import HTTPServer, SimpleHTTPRequestHandler

def test_temporary_files(tmp_path):
    (tmp_path / "a").write_text("a")

def test_processes_and_shared_memory():
    multiprocessing.shared_memory.SharedMemory(create=True, size=8).unlink()
    with multiprocessing.Pool(1) as pool:
        assert pool.map(abs, [-1]) == [1]

def test_terminal():
    os.openpty()

def test_server():
    server = HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
    threading.Thread(target=server.handle_request).start()
    assert urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/README.md").read() == b"A project.\\n"
"""


@pytest.fixture(params=MECHANISMS)
def project(request, tmp_path):
    with confined_project(tmp_path, request.param) as made:
        made.write(".gitignore", ".venv\nnode_modules\ntarget\n")
        yield made


def provide(project, *programs):
    for program in programs:
        found = shutil.which(program, path=Path(sys.executable).parent) or shutil.which(program)
        if not found:
            pytest.skip(f"{program} is not installed")
        (project.bin / program).symlink_to(found)


def works(project, **commands):
    assert tries(project, commands) == set(commands)
    assert "sandbox" not in notices(project)


def wheel(folder):
    path = folder / "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("tiny.py", "")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    return path


def test_pytest_a_local_server_and_git(project):
    project.write("test_all.py", SUITE)

    works(
        project,
        pytest="PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q",
        git="git add -A && git commit -qm a && echo >> README.md && git stash -q && git stash pop && git gc -q",
    )


def test_pip_into_the_active_environment_outside_the_project(project):
    environment = project.home / "envs/work"
    shell(project, f"python -m venv --without-pip {environment}")
    project.env["VIRTUAL_ENV"] = str(environment)

    works(project, pip=f"python -m pip --python {environment}/bin/python install --no-index {wheel(project.tmp)}")

    assert list(environment.rglob("tiny.py"))


def test_uv(project):
    provide(project, "uv")

    works(project, uv=f"uv venv -p {sys.executable} && uv pip install --offline {wheel(project.tmp)}")

    assert list(project.path.glob(".venv/**/tiny.py")) and list(project.home.glob(".cache/uv/*"))


def test_npm(project):
    provide(project, "node", "npm")
    project.write("tiny/package.json", '{"name": "tiny", "version": "1.0.0"}')
    project.write("package.json", "{}")
    project.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false", "npm_config_audit": "false"}

    works(project, npm="npm pack ./tiny && npm install ./tiny-1.0.0.tgz")

    assert (project.path / "node_modules/tiny").is_dir() and (project.home / ".npm/_cacache").is_dir()


def test_cargo(project):
    provide(project, "cargo", "rustc", "cc", "ld", "as")
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    dependency = project.tmp / "tiny"
    shell(project, f"cargo new -q --lib {dependency} && cd {dependency} && git add -A && git commit -qm first")
    project.write("src/main.rs", "fn main() {}")
    project.write("Cargo.toml", f'[package]\nname = "a"\n[dependencies]\ntiny = {{ git = "file://{dependency}" }}\n')

    works(project, cargo="cargo run -q")

    assert list(project.home.glob(".cargo/git/db/tiny-*"))
