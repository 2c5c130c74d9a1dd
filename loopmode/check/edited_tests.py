"""Which changes alter what the tests ask for, so that a passing check no longer speaks for itself."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator

from loopmode.core.paths import Change, has_part

_TESTS = (
    "test", "tests", "__tests__", "spec", "testdata", "__snapshots__", "test_*", "tests.*", "test.*", "*_test.*",
    "*_tests.*", "*.test.*", "*.spec.*", "*_spec.rb", "*Test.*", "*Tests.*", "*.Tests", "*.bats", "*.feature",
)  # fmt: skip
_CONFIGURATION = (
    "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "noxfile.py", ".coveragerc",
    "jest.config.*", "vitest.config.*", "playwright.config.*", "cypress.config.*", "karma.conf.*", ".mocharc*",
    "phpunit.xml*", ".rspec", "nextest.toml",
)  # fmt: skip
_SHARED = ("pyproject.toml", "Cargo.toml", "package.json", "setup.cfg", "Makefile", "makefile", "GNUmakefile")
_ABOUT_TESTS = re.compile(r"(?<!la)test|jest|mocha|coverage|\b(?:check|tox|ava|nyc)\b", re.IGNORECASE)
_ABOUT_THE_PACKAGE = re.compile(r"project\b|description|keywords|[^=\n]*[dD]ependenc|\[(?:options|metadata)|\.PHONY")


def may_concern_tests(path: str, goal_file: str) -> bool:
    return path == posixpath.normpath(goal_file) or has_part(path, _TESTS + _CONFIGURATION + _SHARED)


def edited_tests(changes: Iterable[Change], goal_file: str, read: Callable[[str], str]) -> list[str]:
    """A new test only asks for more, but new configuration can drop one. `read` gives the text of an entry."""

    def counts(change: Change) -> bool:
        name = posixpath.basename(change.path)
        if name in _SHARED:
            old, new = (_test_parts(name, read(entry)) if entry else set() for entry in (change.old, change.new))
            return old != new
        return change.old is not None or has_part(name, _CONFIGURATION)

    return [change.path for change in changes if may_concern_tests(change.path, goal_file) and counts(change)]


def _test_parts(name: str, text: str) -> set[str]:
    """The settings, sections or rules of a shared file that mention tests."""
    if name.endswith((".toml", ".json")):
        try:
            parts = list(_settings("", (tomllib if name.endswith(".toml") else json).loads(text)))
        except (ValueError, RecursionError):
            return {text}
    else:
        parts = re.split(r"\n(?=\[)" if name.endswith(".cfg") else r"\n(?=[^\s#])", re.sub(r"(?m)^#.*", "", text))
    return {part.strip() for part in parts if _ABOUT_TESTS.search(part) and not _ABOUT_THE_PACKAGE.match(part)}


def _settings(key: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _settings(f"{key}{name}.", inner)
    else:
        yield f"{key}={value}"
