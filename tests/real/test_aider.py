"""The traps that are special to aider."""

import shutil

import pytest

from tests.real.script import Step

pytestmark = pytest.mark.only("aider")


def test_a_claim_beside_discarded_edits_does_not_count(agent, server):
    agent.write("helper.py", "pass\n")
    agent.commit()
    server.play(*agent.creating("hello.txt", say="See helper.py\nLOOP_DONE: greeted"), Step("Thanks for the file."))

    agent.start("--max", 1)

    assert not (agent.path / "hello.txt").exists()
    [end] = agent.log("turn_end")
    assert (end["reply"].strip(), end["markers"]) == ("Thanks for the file.", {})
    assert "Send all of them again" in server.requests[0].text
    assert any("did not apply" in message for message in agent.column("message", "notice"))


def test_git_is_given_no_identity(agent, server):
    (agent.home / ".gitconfig").unlink()
    before = agent.read(".git/config")
    server.play(*agent.creating("hello.txt"))

    agent.start("--max", 1)

    assert agent.read("hello.txt") == "hello\n"
    assert agent.read(".git/config") == before


def test_a_plain_folder_is_not_made_a_repository_and_a_checkpoint_edits_nothing(agent, server):
    shutil.rmtree(agent.path / ".git")
    server.play(*agent.creating("hello.txt"))
    server.side = agent.creating("stray.txt")[0]

    agent.start("--max", 1)
    agent.loop("compact")

    assert sorted(path.name for path in agent.path.iterdir()) == [".loop", "README.md", "hello.txt"]
    assert any("supersedes" in request.text for request in server.received if not request.main)
    assert not list(agent.base.rglob("stray.txt"))


def test_no_key_is_a_setup_fault_and_no_browser_login_is_awaited(agent):
    del agent.env["OPENAI_API_KEY"]

    done = agent.loop("start", "Create hello.txt", code=2)

    assert "OPENAI_API_KEY" in done.stdout + done.stderr
