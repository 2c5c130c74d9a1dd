import pytest

from loopmode.check.edited_tests import edited_tests
from loopmode.check.protection import scripts_of
from loopmode.core.paths import Change, is_secret, matches


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./check.sh", ["check.sh"]),
        ("./check", ["check"]),
        ("python3 -u tools/lint-check.py --fast", ["tools/lint-check.py"]),
        ("python train.py && python spellcheck.py", []),
        ("./check.sh > check.log 2>&1; cat check.log", ["check.sh"]),
        ("python train.py --out check.json", []),
        ("grep -q ok check.txt", []),
        ("./check.sh | tee check_output > sub/check.sh", ["check.sh"]),
        ('sh "$(git rev-parse --show-toplevel)/check.sh"', ["check.sh"]),
        ("sh `git rev-parse --show-toplevel`/sub/check.sh", ["sub/check.sh"]),
        ("cat check.sh | sh", ["check.sh"]),
        ("conda run -n ml python check.py", ["check.py"]),
        ("docker compose run --rm app /app/check.sh", ["check.sh"]),
        ("mise exec -- nix develop -c flock /tmp/lock torchrun check.py", ["check.py"]),
        ("pushd tools && python lint-check.py", ["tools/lint-check.py"]),
        ("sh missing-check.sh", []),
        ("CI=1 timeout 60 uv run python check.py | tee out", ["check.py"]),
        ("bash -o pipefail check.sh", ["check.sh"]),
        ("bash -e check.sh", ["check.sh"]),
        ("sh -c 'cd sub && ./check.sh'", ["check.sh", "sub/check.sh"]),
        ("(cd a; sh check.sh) && sh check.sh", ["a/check.sh", "check.sh"]),
        ("python -m tools.check", ["tools/check.py"]),
        ("sh < check.sh", ["check.sh"]),
        ('"$PWD/my check.sh"', ["check.sh", "my check.sh"]),
        ('echo "SCORE: $(./check.sh)"', ["check.sh"]),
        ("if node runCheck.js; then echo ok; fi", ["runCheck.js"]),
        ("make\n. ./check.sh", ["check.sh"]),
        ("check/run.sh", []),
        ("./check.sh 'unclosed", ["check.sh"]),
        ("", []),
    ],
)
def test_check_scripts(tmp_path, command, scripts):
    others = ["check.sh", "train.py", "spellcheck.py", "check.log", "check.json", "check.txt", "check_output"]
    for name in [*scripts, *others, "sub/check.sh"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("#!/bin/sh" if name == "check" else "")
    assert scripts_of(command, tmp_path) == scripts


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("tests", "tests/a/b.py", True),
        ("tests/", "tests/b.py", True),
        ("./tests/*", "tests/b.py", True),
        ("tests/**", "tests/a/b.py", True),
        ("tests/**/*.py", "tests/b.py", True),
        ("**/gold.txt", "gold.txt", True),
        ("*.csv", "data/a.csv", True),
        ("app/[id].ts", "app/[id].ts", True),
        ("tests/*", "src/tests/b.py", False),
        ("test", "tests/b.py", False),
    ],
)
def test_globs(glob, path, expected):
    assert matches(path, [glob]) == expected


def test_secrets_are_known_by_name():
    assert all(map(is_secret, [".env", "api/.env.local", "tls/server.key", "id_ed25519", ".ssh/config"]))
    assert all(map(is_secret, [".npmrc", ".streamlit/secrets.toml", "prod.tfvars", "gcp-service-account.json"]))
    assert not any(map(is_secret, [".env.example", "id_ed25519.pub", "keys.py", "environment.yml"]))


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
