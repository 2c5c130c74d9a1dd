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
_PRINT_SITES = "import site, sys; print(sys.executable, *site.getsitepackages(), site.getusersitepackages(), sep='\\n')"


def is_venv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")  # noqa: PTH113 (it never raises)


def is_environment(folder: Path) -> bool:
    """Whether a folder is a virtual environment or one of conda's."""
    return is_venv(folder) or os.path.isdir(folder / "conda-meta")  # noqa: PTH112 (it never raises)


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
    return set(filter(is_environment, folders))


def sites_in(environment: Path) -> list[Path]:
    return list(environment.glob("lib/*/site-packages"))


def unredirected_sites(variables: Mapping[str, str], folder: Path) -> list[Path]:
    """Where the Python on PATH imports from, apart from a virtual environment that is itself on PATH.

    That is conda's or the system's own packages, or a virtual environment behind a shim such as pyenv's.
    """
    found = shutil.which("python", path=variables.get("PATH")) or shutil.which("python3", path=variables.get("PATH"))
    if not found:
        return []
    python = Path(found)
    if is_venv(python.parent.parent):
        return _ask(python.resolve(), variables, folder) if _sees_system_packages(python.parent.parent) else []
    return _ask(python, variables, folder)


def _sees_system_packages(venv: Path) -> bool:
    return bool(re.search(rb"(?i)include-system-site-packages\s*=\s*true", (venv / "pyvenv.cfg").read_bytes()))


def _ask(python: Path, variables: Mapping[str, str], folder: Path) -> list[Path]:
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        ask = [str(python), "-I", "-S", "-c", _PRINT_SITES]  # With these flags it runs none of the project's code.
        done = subprocess.run(ask, cwd=folder, env=variables, input=b"", capture_output=True, timeout=ASK_SECONDS)
        program, *sites = map(Path, os.fsdecode(done.stdout).splitlines())
        if is_venv(venv := program.parent.parent):
            return sites_in(venv) + (sites if _sees_system_packages(venv) else [])
        return sites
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
