import pytest

from loopmode.core.paths import is_secret, matches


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
