import pytest

from loopmode.check.edited_tests import edited_tests
from loopmode.core.paths import Change


def test_only_existing_tests_count_as_edited():
    changes = [
        Change("tests/test_new.py", None, "b"),
        Change("tests/data.json", "a", "b"),
        Change("pkg/parser_test.go", "a", None),
        Change("src/latest.py", "a", "b"),
        Change("conftest.py", "a", "b"),
        Change("GOAL.md", "a", "b"),
    ]
    assert edited_tests(changes, "./GOAL.md", str) == [
        "tests/data.json",
        "pkg/parser_test.go",
        "conftest.py",
        "GOAL.md",
    ]


@pytest.mark.parametrize(
    ("name", "old", "added", "counts"),
    [
        ("conftest.py", None, "collect_ignore = ['test_a.py']", True),
        ("pytest.ini", None, "[pytest]", True),
        ("pyproject.toml", "[tool.pytest.ini_options]\n", 'addopts = "-k x"', True),
        ("pyproject.toml", None, '[tool.pytest.ini_options]\naddopts = "-k x"', True),
        ("pyproject.toml", "[tool.pytest]\na = 1\n", '[project]\ndependencies = ["pytest-cov"]', False),
        ("pyproject.toml", "", '[dependency-groups]\ntest = ["pytest"]', False),
        ("setup.cfg", "[tool:pytest]\n", "addopts = -k x", True),
        ("setup.cfg", "[tool:pytest]\n", "\n[options]\ntests_require = pytest", False),
        ("web/package.json", None, '{"scripts": {"test": "true"}}', True),
        ("web/package.json", None, '{"devDependencies": {"jest": "latest"}}', False),
        ("Makefile", "test:\n\tpytest", " || true", True),
        ("Makefile", "test:\n\tpytest\n", "\n# Not a test.\n.PHONY: test docs\ndocs:\n\tmkdocs build", False),
        ("Cargo.toml", "[package]\n", "autotests = false", True),
        ("Cargo.toml", "[dev-dependencies]\n", 'proptest = "1"', False),
    ],
)
def test_configuration_counts_where_it_concerns_tests(name, old, added, counts):
    assert edited_tests([Change(name, old, (old or "") + added)], "GOAL.md", str) == [name] * counts
