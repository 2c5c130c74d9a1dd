"""The runner's end of the outbox, given what no `loop` command would send."""

import json
import shutil

import pytest

from loopmode.sandbox import outbox
from loopmode.sandbox.outbox_server import OutboxServer
from tests.support.project import wait_for


@pytest.fixture
def folder(project, spawner):
    with OutboxServer(project.base / "outbox", spawner, project.path, project.env):
        yield project.base / "outbox"


def answer_to(folder, name):
    (folder / outbox.WAKEUP).write_text(".")
    answer = folder / f"{name}{outbox.ANSWER}"
    wait_for(lambda: answer.is_file() and not answer.is_symlink())
    return json.loads(answer.read_text())


@pytest.mark.parametrize("words", [["doctor", "--check", "touch ran"], ["report", "-o", "ran"], ["--version"], [], 7])
def test_only_the_commands_of_a_turn_are_carried_out(project, folder, words):
    (folder / f"a{outbox.REQUEST}").write_text(json.dumps({"words": words, "cwd": "", "phase": "run"}))

    assert "not one that a turn may use" in answer_to(folder, "a")["stderr"]
    assert not (project.path / "ran").exists()


def test_a_request_is_never_the_operators(folder):
    (folder / f"a{outbox.REQUEST}").write_text(json.dumps({"words": ["spec", "clear"], "cwd": "/", "phase": ""}))

    assert "is for the operator" in answer_to(folder, "a")["stderr"]


def test_rubbish_gets_an_error_and_no_link_is_followed(project, folder):
    (folder / f"torn{outbox.REQUEST}").write_text("{")
    (folder / f"folder{outbox.REQUEST}").mkdir()
    for suffix in (outbox.REQUEST, outbox.ANSWER):
        (folder / f"link{suffix}").symlink_to(project.path / "README.md")

    assert [answer_to(folder, name)["code"] for name in ("torn", "folder", "link")] == [2, 2, 2]
    assert project.read("README.md") == "A project.\n"


def test_it_works_again_after_it_was_deleted(folder, capfd):
    shutil.rmtree(folder)

    wait_for(lambda: outbox.hand_over(["spec", "list"], folder) == 0)

    assert "No specs" in capfd.readouterr().out


def test_with_no_runner_listening_the_command_runs_where_it_is(tmp_path):
    assert outbox.hand_over(["status"], tmp_path) is None
