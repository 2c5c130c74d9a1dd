"""Finds what lies outside the project and would lead a copy's commands back to the original.

That is a Python environment with an editable install of the project, and a build folder that Cargo shares.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from loopmode.files.project_copy.relocation import Relocation

ASK_SECONDS = 20
_POINTERS = ("*.pth", "*.egg-link", "_*.py")  # Where installers write the path of an editable install.
_ABSOLUTE_PATH = re.compile(r"""(?<![\w.}])(?:~|\$HOME|\$\{HOME\})?/[^\s'";:|&()<>]+""")
_PRINT_SITES = "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')"


def is_venv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")  # noqa: PTH113 (it never raises)


def active_venvs(variables: Mapping[str, str], relocation: Relocation) -> set[Path]:
    """The virtual environments outside the project that are activated, or are on PATH and hold an editable install."""
    named = [Path(variables.get(name, "")) for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")]
    on_path = [Path(folder).parent for folder in os.get_exec_path(variables)]
    on_path = [folder for folder in on_path if is_venv(folder) and any(pointers(sites_in(folder), relocation))]
    venvs = (folder for folder in (*named, *on_path) if folder.is_absolute() and is_venv(folder))
    return {folder for folder in venvs if relocation.of_path(str(folder)) == str(folder)}


def named_environments(commands: Iterable[str]) -> set[Path]:
    """The Python environments into which these shell commands have an absolute path."""
    found = (re.sub(r"^\$\{?HOME\}?", "~", path) for text in commands for path in _ABSOLUTE_PATH.findall(text))
    folders = {folder for path in found for folder in Path(path).expanduser().parents}
    return {folder for folder in folders if is_venv(folder) or os.path.isdir(folder / "conda-meta")}  # noqa: PTH112


def sites_in(environment: Path) -> list[Path]:
    return list(environment.glob("lib/*/site-packages"))


def shared_sites(variables: Mapping[str, str], folder: Path) -> list[Path]:
    """Where the Python on PATH imports from, if it is in no virtual environment: conda's, pyenv's or the system's."""
    python = shutil.which("python", path=variables.get("PATH")) or shutil.which("python3", path=variables.get("PATH"))
    if python and not is_venv(Path(python).parent.parent):
        with suppress(OSError, subprocess.SubprocessError):
            ask = [python, "-I", "-S", "-c", _PRINT_SITES]  # With these flags it runs none of the project's code.
            done = subprocess.run(ask, cwd=folder, env=variables, input=b"", capture_output=True, timeout=ASK_SECONDS)
            return [Path(line) for line in os.fsdecode(done.stdout).splitlines()]
    return []


def pointers(sites: Iterable[Path], relocation: Relocation) -> Iterator[Path]:
    """The files in these site-packages folders that make Python import from the original."""
    for file in (file for site in sites for pattern in _POINTERS for file in site.glob(pattern)):
        with suppress(OSError):
            content = file.read_bytes()
            if relocation.of_bytes(content) != content and not relocation.is_in(str(file.resolve())):
                yield file.resolve()


def shares_cargo_target(variables: Mapping[str, str]) -> bool:
    """Whether Cargo builds all projects in one folder, where it would take a copy's build for the original's."""
    if chosen := variables.get("CARGO_TARGET_DIR") or variables.get("CARGO_BUILD_TARGET_DIR"):
        return Path(chosen).is_absolute()
    with suppress(OSError):
        config = Path(variables.get("CARGO_HOME") or Path.home() / ".cargo", "config.toml")
        return bool(re.search(rb"(?m)^\s*(?:build\.)?target-dir\s*=", config.read_bytes()))
    return False
