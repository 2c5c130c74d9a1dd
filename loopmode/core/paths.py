"""What a path's name says about it. Paths are relative to the work folder, with `/` between their parts."""

import fnmatch
import functools
import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

NOTES = ("PROGRESS.md", "IMPROVEMENTS.md", "ASSUMPTIONS.md", "progress.txt", "results.tsv")
CLOCK_TICK_NS = 20_000_000  # Two changes this close together may leave a file with the same time.
TEMPORARY_PREFIX = ".loop-tmp-"

# Each of these matches one part of a path, and means the same to git's ignore rules as to `fnmatch`.
OWN_FILES = (".loop", ".loop-data", "nohup.out", "loop-report*.html", TEMPORARY_PREFIX + "*")
CACHES = (
    "node_modules", "bower_components", ".pnpm-store", ".venv", "venv", "__pycache__", "*.egg-info", ".eggs",
    ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".ipynb_checkpoints", ".cache",
    ".gradle", ".terraform", ".next", ".nuxt", ".turbo", ".parcel-cache", ".svelte-kit", ".direnv", ".DS_Store",
)  # fmt: skip
SECRETS = (
    ".env*", "*.env", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "id_rsa", "id_dsa",
    "id_ecdsa*", "id_ed25519*", "id_rsa_*", ".netrc", ".pypirc", ".pgpass", ".git-credentials", "credentials.json",
    ".ssh", ".aws", ".gnupg", ".npmrc", "secrets.toml", "secrets.yaml", "secrets.yml", "secrets.json", "*.tfvars",
    "*.tfvars.json", "*service[-_]account*.json", "*service[aA]ccount*.json",
)  # fmt: skip
_NO_SECRETS = ("*.example", "*.sample", "*.template", "*.pub")


@dataclass(frozen=True)
class Change:
    """Each side is "mode blob-id", or None where the file does not exist."""

    path: str
    old: str | None
    new: str | None


@functools.lru_cache(maxsize=32)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


def has_part(path: str, patterns: tuple[str, ...]) -> bool:
    return any(map(_any_of(patterns).match, path.split("/")))


def is_own(path: str) -> bool:
    return has_part(path, OWN_FILES)


def is_cache(path: str) -> bool:
    return has_part(path, CACHES)


def is_secret(path: str) -> bool:
    return has_part(path, SECRETS) and not _any_of(_NO_SECRETS).match(path)


def is_note(path: str, more: Iterable[str] = ()) -> bool:
    """Whether a file is one of the agent's notes. `more` are the globs of the `notes` setting."""
    return path in NOTES or posixpath.basename(path).lower() == "progress.txt" or matches(path, more)


def is_ignore_file(path: str) -> bool:
    return posixpath.basename(path) == ".gitignore"


def parents(path: str) -> Iterator[str]:
    """The folders above a path, innermost first, without the work folder itself."""
    while path := path.rpartition("/")[0]:
        yield path


def matches(path: str, globs: Iterable[str]) -> bool:
    """Whether a glob names the path or a folder above it. One without a `/` does so at any depth."""
    for glob in globs:
        pattern = posixpath.normpath(glob).lstrip("/")
        names = (path, *parents(path)) if "/" in glob.rstrip("/") else path.split("/")
        if pattern in (".", *names) or any(map(_any_of((pattern, pattern.replace("**/", ""))).match, names)):
            return True
    return False


def literal_start(glob: str) -> str:
    """The parts of a glob that come before its first wildcard."""
    parts = posixpath.normpath(glob).lstrip("/").split("/")
    return "/".join(itertools.takewhile(set("*?[").isdisjoint, parts))
