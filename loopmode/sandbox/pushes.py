"""Refuses `git push`, through settings that children get in their environment.

Fetching still works, and so do a test's pushes between its own temporary repositories.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from loopmode.files.git import Repository, split, user_git
from loopmode.store.documents import write_atomically

# Only `git push` reads this setting. It stops at a bad value, whatever its flags and its URL, and prints the value.
_IN_THE_PROJECT = '[push]\nrecurseSubmodules = "loop refuses every push. Commit, and leave the push to the operator"\n'
_NETWORK = ("https://", "http://", "ssh://", "git://", "git@")
# Not GIT_CONFIG_COUNT with its GIT_CONFIG_KEY_n: agents drop variables whose names hold KEY, and git would then fail.
_VARIABLE = "GIT_CONFIG_PARAMETERS"


def write_settings(file: Path, folder: Path, repository: Repository | None) -> None:
    """Write the settings: no push from the project's repository, and none from another to a network or its remotes."""
    in_the_project = file.with_suffix(".project")
    git_folder = re.sub(r"[\\*?\[]", r"\\\g<0>", str(repository.common_dir if repository else folder / ".git"))
    lines = ['[url "loop-refuses-every-push://"]']
    lines += [f"pushInsteadOf = {_quoted(url)}" for url in (*_NETWORK, *_remotes(repository))]
    for pattern in (git_folder, f"{git_folder}/"):  # The second is for its worktrees and submodules.
        lines += [f"[includeIf {_quoted(f'gitdir:{pattern}')}]", f"path = {_quoted(str(in_the_project))}"]
    for path, content in ((in_the_project, _IN_THE_PROJECT.encode()), (file, os.fsencode("\n".join(lines) + "\n"))):
        if not path.exists() or path.read_bytes() != content:  # `stop` may run git, on a full disk.
            write_atomically(path, content, durable=False)


def variables(file: Path, env: Mapping[str, str]) -> dict[str, str]:
    """What to add to an environment, so that git reads those settings after the user's own."""
    setting = f"include.path={file}".replace("'", r"'\''")
    return {_VARIABLE: f"{env.get(_VARIABLE, '')} '{setting}'".lstrip()}


def _remotes(repository: Repository | None) -> list[str]:
    if repository is None:
        return []
    listed = user_git(repository.folder, "config", "-z", "--get-regexp", r"^remote\..*\.(push)?url$", ok=(0, 1, 128))
    urls = [entry.partition("\n")[2] for entry in split(listed)]
    return [url for url in urls if url.startswith("/") or ":" in url]  # A relative path means another place elsewhere.


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'
