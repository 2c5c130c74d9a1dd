from functools import partial

import pytest

from loopmode.check.doubt import Doubt
from loopmode.core.paths import Change
from loopmode.plan.file import all_ticked


def is_doubtful(path, old="x = 1\n", new="x = 2\n", **known):
    """The entries here are the files' texts."""
    return Doubt(read=lambda entry: entry or "", goal_file="GOAL.md", **known).is_doubtful(Change(path, old, new))


@pytest.mark.parametrize(
    "path",
    ["src/parser.py", "latest.py", "lib/index.ts", "src/main.rs", "Contest.java", "README.md", "docs/a.rst", "out.txt",
     "PROGRESS.md", "progress.txt", "results.tsv"],
)  # fmt: skip
def test_plain_source_documents_and_notes_are_not_in_doubt(path):
    assert not is_doubtful(path)


@pytest.mark.parametrize(
    "path",
    ["tests/test_a.py", "tests/helpers.py", "pkg/a_test.go", "src/a.spec.ts", "cypress/e2e/login.cy.ts",
     "ParserTest.java", "fixtures/a.txt", "expected/out.txt", "bench/run.py", "conftest.py", "pyproject.toml",
     "package.json", "Makefile", "jest.config.js", ".eslintrc.js", "setup.py", "build.rs", "types/a.d.ts", "a.pyi",
     "run.sh", ".gitignore", "data.csv", "requirements-dev.txt", "CMakeLists.txt", "sitecustomize.py",
     "value", "GOAL.md", "new.unknown"],
)  # fmt: skip
def test_everything_else_is(path):
    assert is_doubtful(path)


@pytest.mark.parametrize(
    ("path", "doubtful"),
    [("tests/test_new.py", False), ("a_test.go", False), ("a.test.ts", False), ("tests/new.rs", False),
     ("src/new.py", False), ("conftest.py", True), ("tests/conftest.py", True), ("__mocks__/fs.js", True),
     ("pytest.ini", True), ("test/setup.js", True)],
)  # fmt: skip
def test_a_new_test_only_asks_for_more_but_a_new_helper_can_change_the_others(path, doubtful):
    assert is_doubtful(path, old=None) == doubtful


def test_a_test_stays_the_agents_own_only_while_it_is_as_the_agent_left_it():
    assert not is_doubtful("test_a.py", "mine", "more", added_tests={"test_a.py": "mine"})
    assert is_doubtful("test_a.py", "the user's edit", "less", added_tests={"test_a.py": "mine"})


@pytest.mark.parametrize(
    "marker",
    ["# type: ignore[arg-type]", "# noqa: E501", "# pyright: basic", "# mypy: ignore-errors", "# pylint: disable=all",
     "# pragma: no cover", "// @ts-nocheck", "/* eslint-disable */", "// eslint-disable-next-line", "#[ignore]",
     "#![allow(dead_code)]", "#[cfg(any())]", "//nolint:all", "//go:build never", "@Disabled", "# rubocop:disable all",
     "/* istanbul ignore next */", "pytest.skip('no')", "it.only('a')", "t.Skip()", "os._exit(0)",
     "if 'PYTEST_CURRENT_TEST' in os.environ:", "#pragma warning disable"],
)  # fmt: skip
def test_a_marker_that_silences_a_tool_is_in_doubt_only_when_it_is_gained(marker):
    assert is_doubtful("a.py", "x\n", f"x {marker}\n")
    assert not is_doubtful("a.py", f"x {marker}\n", f"y {marker}\n")


@pytest.mark.parametrize(
    "line", ["# Ignore blank lines.", "// skip the header", "items.skip(1)", "#[cfg(test)]", "# Note: skipping"]
)
def test_ordinary_words_are_no_marker(line):
    assert not is_doubtful("a.py", "x\n", f"x\n{line}\n")


RUST = "fn two() -> u8 { %s }\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn is_two() { assert_eq!(two(), %s) }\n}\n"
DOCTEST = 'def two():\n    """\n    >>> two()\n    %s\n    """\n    return %s\n'


def test_tests_inside_a_source_file_count_as_tests():
    assert not is_doubtful("src/lib.rs", RUST % (1, 2), RUST % (2, 2))
    assert is_doubtful("src/lib.rs", RUST % (1, 2), RUST % (1, 1))
    assert not is_doubtful("a.py", DOCTEST % (2, 1), DOCTEST % (2, 2))
    assert is_doubtful("a.py", DOCTEST % (2, 1), DOCTEST % (1, 1))


def test_deleting_source_is_in_doubt_where_it_could_hide_a_problem():
    assert is_doubtful("a.py", new=None)
    assert not is_doubtful("a.py", new=None, counts_tests_only=True)


def test_a_program_that_the_check_starts_and_a_link_are_in_doubt():
    assert is_doubtful("train.py", programs={"train.py"})
    assert is_doubtful("a.py", new="120000 abc")


def test_ticks_in_the_goal_file_are_not():
    assert not is_doubtful("GOAL.md", "- [ ] Parse\r\n", "- [x] Parse\n", all_ticked=partial(all_ticked, "GOAL.md"))


def test_a_new_early_exit_is_in_doubt_where_no_count_would_show_the_tests_that_it_cuts_off():
    assert is_doubtful("a.go", "", "func init() { syscall.Exit(0) }")
    assert not is_doubtful("a.py", "", "sys.exit(0)", counts_tests_only=True)
