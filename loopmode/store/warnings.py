"""What `start` says about where a project's data is kept."""

import fnmatch
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from loopmode.store import location
from loopmode.store.documents import read_text
from loopmode.store.layout import Layout

_CHOOSES_FILES = {"include", "only-include", "packages"}


def about_data(layout: Layout) -> list[str]:
    warnings = []
    if location.stays_with_project(layout.data) and layout.place is None:
        warnings.append(
            f"The run's data stays with the project, in {layout.data}, since the state folder would not outlive it. "
            "Deleting the project deletes its snapshots too. To keep them apart, set XDG_STATE_HOME to a lasting "
            "folder before a project's first run."
        )
    names = [name for name in (location.LINK, location.DATA_IN_PROJECT) if (layout.project / name).exists()]
    if published := [name for name in names if _hatchling_publishes(layout.project, name)]:
        lines = " and ".join(f"`echo {name} >> .gitignore`" for name in published)
        warnings.append(f"Hatchling would put this run's log and settings in your sdist. To keep them out: {lines}.")
    return warnings


def _hatchling_publishes(project: Path, name: str) -> bool:
    """Whether the project's sdist would hold a folder. Hatchling follows links, and does not read `info/exclude`."""
    with suppress(OSError, ValueError, AttributeError, TypeError):  # It is the build's job to report a bad file.
        settings = tomllib.loads(read_text(project / "pyproject.toml"))
        if not settings.get("build-system", {}).get("build-backend", "").startswith("hatchling"):
            return False
        build = settings.get("tool", {}).get("hatch", {}).get("build", {})
        sdist: dict[str, Any] = {**build, **build.get("targets", {}).get("sdist", {})}
        rules = [*sdist.get("exclude", []), *([] if sdist.get("ignore-vcs") else _nearest_ignore_rules(project))]
        is_excluded = any(fnmatch.fnmatch(name, rule.strip().removeprefix("**/").strip("/")) for rule in rules)
        return not (is_excluded or sdist.keys() & _CHOOSES_FILES)
    return False


def _nearest_ignore_rules(project: Path) -> list[str]:
    for folder in (project, *project.parents):
        if (folder / ".gitignore").is_file():
            return read_text(folder / ".gitignore").splitlines()
        if (folder / ".git").exists():
            break
    return []
