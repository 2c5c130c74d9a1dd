"""Whole runs against what providers say, and against a setup that is too old."""

import shutil
import sqlite3

import pytest

from loopmode.core.backoff import FAILURES_TO_NOTIFY
from loopmode.core.errors import UsageError
from loopmode.runner.requirements import checked_sqlite
from tests.support.project import wait_for

ACP_SERVER = """#!/usr/bin/env python
import json, sys
replies = iter(sys.argv[2:] or ["Looked around."])
def send(**message): print(json.dumps(message), flush=True)
def update(**fields): send(method="session/update", params={"update": fields})
for message in map(json.loads, sys.stdin):
    if message["method"] == "session/prompt":
        update(sessionUpdate="tool_call", toolCallId=message["id"], status="completed")
        update(sessionUpdate="usage_update", used=80, size=100)
        update(sessionUpdate="agent_message_chunk", content={"text": next(replies)})
    if "id" in message:
        send(id=message["id"], result={"sessionId": "s", "stopReason": "end_turn"})
"""


def install(project, name, script):
    (project.bin / name).unlink(missing_ok=True)
    (project.bin / name).write_text(script)
    (project.bin / name).chmod(0o755)


def test_the_same_unknown_refusal_ends_the_start(project):
    install(project, "refuser", "#!/bin/sh\necho Nicht in dieser Region, Anfrage $$ >&2; exit 1")

    done = project.loop("start", "Work", "--agent", "refuser", code=2)

    assert project.column("class", "error") == ["transient", "transient", "fatal"]
    assert "Nicht in dieser Region" in done.stdout + done.stderr


def test_a_long_run_of_failures_notifies_once_and_goes_on(project):
    install(project, "down", "#!/bin/sh\necho 503 Service Unavailable; exit 1")
    project.spawn("start", "Work", "--agent", "down")

    wait_for(lambda: len(project.log("error")) > FAILURES_TO_NOTIFY + 2)

    assert [notice["alert"] for notice in project.log("notice") if "503" in notice["message"]] == ["fatal"]


def test_an_untested_agent_is_usable_by_name_and_its_kept_conversation_is_compacted_early(project):
    install(project, "goose", ACP_SERVER)

    done = project.loop("start", "Work", "--agent", "goose", "--context", "keep", "--max", 1)

    assert "not been tested" in " ".join(done.stdout.split())
    assert project.column("why", "compaction") == ["the context is filling up"]


def test_an_outage_that_comes_as_the_reply_is_waited_out_within_the_turn(project):
    install(project, "server", ACP_SERVER)
    agent = "server acp 'Error: 503 Service Unavailable' 'Carried on.'"

    project.loop("start", "Work", "--agent", agent, "--protocol", "acp", "--max", 1)

    assert (project.column("reply", "turn_end"), project.log("error")) == (["Carried on."], [])


def test_a_limit_that_comes_as_the_reply_is_a_failure(project):
    install(project, "server", ACP_SERVER)
    project.spawn("start", "Work", "--agent", "server acp 'Error: 429 Usage limit reached'", "--protocol", "acp")

    assert wait_for(lambda: project.log("error"))[0]["class"] == "limit"


def test_an_old_git_is_refused_by_start_and_doctor(project):
    git = shutil.which("git")
    install(project, "git", f'#!/bin/sh\n[ "$1" = --version ] && echo git version 2.24.0 || exec {git} "$@"')

    assert "2.25" in project.loop("start", "Work", "--agent", "true", code=2).stderr
    assert "2.25" in project.loop("doctor", "--agent", "true", code=None).stdout


def test_an_old_sqlite_is_refused(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.32.3")

    with pytest.raises(UsageError, match=r"SQLite 3\.32\.3"):
        checked_sqlite()


def test_an_old_agent_is_refused_and_a_recent_one_is_asked_only_once(project):
    asked = project.tmp / "asked"
    script = f'#!/bin/sh\n[ "$1" = --version ] && echo >> {asked} && echo VERSION; exit 0'
    install(project, "pi", script.replace("VERSION", "1.6.0"))
    assert "needs 1.6.1" in project.loop("start", "Work", "--agent", "pi", code=2).stderr

    install(project, "pi", script.replace("VERSION", "1.10.0"))
    for _ in range(2):
        project.loop("start", "Work", "--agent", "pi", code=2)

    assert len(project.log("turn")) == 2 and asked.read_text() == "\n" * 2
