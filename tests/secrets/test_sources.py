import pytest

from loopmode.secrets import sources
from loopmode.secrets.masker import MASK, Masker
from loopmode.store.layout import Layout

KEY = "3f9a1c77e02b45d6a8c1"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("../.env", f"TOKEN={KEY}"),
        ("../other/.env", f"TOKEN={KEY}"),
        ("config/master.key", f"\ufeff{KEY}\r\n"),
        ("api_key.txt", KEY),
        ("secrets/db", KEY),
        ("id_ed25519", f"-----BEGIN KEY-----\n{KEY}\n-----END KEY-----\n"),
        (".pgpass", f"localhost:5432:app:me:{KEY}\n"),
        (".git-credentials", f"https://me:{KEY}@example.com\n"),
    ],
)
def test_secret_files_up_to_the_repositorys_top(desk, name, text):
    desk.project.write("app/a", "")
    desk.project.write(f"app/{name}", text)
    assert sources.masker(Layout(desk.path / "app"))(f"is {KEY}.") == f"is {MASK}."


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("../.env", f"TOKEN={KEY}"),
        ("ca.pem", f"-----BEGIN CERTIFICATE-----\n{KEY}\n-----END CERTIFICATE-----\n"),
        ("answer_key.txt", f"The answer is\n{KEY}\n"),
    ],
)
def test_other_files_hold_no_secrets(desk, name, text):
    desk.project.write(name, text)
    assert sources.masker(Layout(desk.path))(KEY) == KEY


@pytest.mark.parametrize("word", ["postgres", "Password", "development"])
def test_an_everyday_word_is_no_secret(word):
    assert Masker({"DB_PASSWORD": word, "DB_URL": f"postgres://me:{word}@db"})(f"to {word}") == f"to {word}"


def test_a_runner_masks_a_changed_file_at_once_and_tells_other_terminals(desk):
    desk.project.write(".env", "TOKEN=first-value\n")
    desk.open()
    mask = sources.masker(desk.layout)
    sources.learn(mask, desk.layout, desk.path)
    desk.project.write(".env", "TOKEN=other-value\n")
    assert mask("first-value other-value") == f"{MASK} {MASK}"
    (desk.path / ".env").unlink()
    assert sources.masker(desk.layout)("other-value") == MASK


def test_an_ignored_secret_file_that_a_turn_makes_is_masked_in_that_turn(project):
    project.write(".gitignore", "private/\n")
    make = "mkdir private; echo TOKEN=new-$((40 + 2))-value | tee private/.env; touch a"
    turn = {"sh": make, "say": "Used new-42-value"}
    out = project.loop("start", "Work", *project.agent(turn), "--max", 1, "--commit").stdout
    assert "new-42" not in out + project.git("log") + project.read(".loop/log.jsonl")
    assert "TOKEN=[masked]" in project.loop("history", "search", "TOKEN").stdout
