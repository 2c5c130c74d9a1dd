import pytest

from loopmode.core.paths import Change, edited_tests, is_secret, matches
from loopmode.core.scripts import check_scripts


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
        ("ruff check type_check.py", []),
        ("CI=1 timeout 60 uv run python check.py | tee out", ["check.py"]),
        ("bash -o pipefail check.sh", ["check.sh"]),
        ("bash -e check.sh", ["check.sh"]),
        ("sh -c 'cd sub && ./check.sh'", ["sub/check.sh"]),
        ("(cd a; sh check.sh) && sh check.sh", ["a/check.sh", "check.sh"]),
        ("python -m tools.check", ["tools/check.py"]),
        ("sh < check.sh", ["check.sh"]),
        ('"$PWD/my check.sh"', ["my check.sh"]),
        ('echo "SCORE: $(./check.sh)"', ["check.sh"]),
        ("if node runCheck.js; then echo ok; fi", ["runCheck.js"]),
        ("make\n. ./check.sh", ["check.sh"]),
        ("check/run.sh", []),
        ("./check.sh 'unclosed", ["check.sh"]),
        ("", []),
    ],
)
def test_check_scripts(command, scripts):
    assert check_scripts(command) == scripts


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
    assert edited_tests(changes, "./GOAL.md") == ["tests/data.json", "pkg/parser_test.go", "conftest.py", "GOAL.md"]
