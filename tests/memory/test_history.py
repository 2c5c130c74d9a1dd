import json
import string
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loopmode.core import records
from loopmode.core.events import ToolCall, ToolResult
from loopmode.core.text import plain
from loopmode.memory import notes
from loopmode.steering.queue_file import stored_queue
from tests.support.past import SECRET, fact

AWKWARD = [
    '"',
    "'",
    "*",
    "%",
    "_",
    "\\",
    "()",
    "->",
    "a OR b",
    "NEAR(",
    'x" "y',
    "text:",
    "^",
    "é",
    "日本",
    "-v",
    "--all",
]
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def answer(project, *args):
    return json.loads(project.loop("history", *args, "--json").stdout)


def test_any_text_is_a_literal_query(past):
    for text in AWKWARD:
        past.transcripts.add("runner", f"<{text}>")
    for query in AWKWARD:
        assert {found.text for found in past.search(query)} == {f"<{text}>" for text in AWKWARD if query in text}


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(min_size=1), st.data())
def test_search_agrees_with_a_plain_scan(past, text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    query = plain(text[start : data.draw(st.integers(start + 1, len(text)))]) or "x"
    record_id = past.transcripts.add("runner", text)
    expected = query.translate(_ASCII_LOWER) in plain(text).translate(_ASCII_LOWER)
    assert (record_id in [found.id for found in past.search(query)]) == expected


def test_search_shows_the_match_and_read_shows_the_record(past, project):
    output = "noise\n" * 500 + "KeyError: 'user'\n\x1b[31m--verbose\n" + "noise\n" * 500
    past.iterate(output=output)
    [found] = answer(project, "search", "keyerror: 'USER'")
    assert (found["id"], found["kind"], found["iteration"]) == ("1.2", "tool_result", 1)
    assert "KeyError" in found["text"] and len(found["text"]) < 400
    assert project.loop("history", "search", "--verbose").stdout.startswith("1.2 tool_result: ")
    assert answer(project, "read", "1.2")["text"] == plain(output)
    assert len(project.loop("history", "read", "1.2", "--brief").stdout) < 400


def test_a_command_is_found_as_it_was_typed(past):
    past.play(ToolCall("1", "bash", {"command": 'grep "a\\b" x'}))
    assert [found.id for found in past.search('grep "a\\b"')] == ["0.1"]


def test_search_says_when_there_is_more(past, project):
    for _ in range(3):
        past.iterate()
    done = project.loop("history", "search", "passed", "--limit", "2")
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["3.2", "2.2"]
    assert "more than 2" in done.stderr


@pytest.mark.parametrize("fault", ["deleted", "garbage", "unopenable"])
def test_the_index_is_rebuilt_from_the_transcripts(past, fault):
    past.iterate(output="needle")
    past.restart()
    index = past.layout.run / "history.db"
    index.unlink()
    if fault == "garbage":
        index.write_text("not a database" * 1000)
    if fault == "unopenable":
        index.mkdir()
    assert [found.id for found in past.search("needle")] == ["1.2"]


def test_readers_and_the_writer_share_the_index(past):
    with ThreadPoolExecutor(4) as pool:
        searches = []
        for _ in range(30):
            past.iterate(output="needle " + "y" * 20_000)
            searches.append(pool.submit(past.search, "needle"))
    assert all(len(search.result()) >= number for number, search in enumerate(searches, 1))
    assert len(past.search("needle")) == 30


def test_list_tells_standing_instructions_from_those_that_are_over(past, project):
    for tell in (("steer", "Skip OAuth"), ("steer", "Use tabs"), ("follow_up", "Rename it")):
        past.iterate(tell=tell)
    with stored_queue(past.layout).edit() as queue:
        queue.remove(2)
    listed = [(found["text"], found["status"]) for found in answer(project, "list", "instructions")]
    assert listed == [("Skip OAuth", "standing"), ("Use tabs", "removed"), ("Rename it", "done")]


def test_list_draws_on_the_log_and_the_records(past, project):
    past.iterate(say="Tried a trie", outcome="regression", reverted=True, files=("trie.py",), files_changed=1)
    past.play(ToolResult("1", "no such file", error=True))
    past.journal.append(records.Failed(iteration=2, kind="transient", message="503", wait_seconds=0))
    assert "reverted: trie.py - Tried a trie" in project.loop("history", "list", "failed").stdout
    assert [found["text"] for found in answer(project, "list", "errors")] == ["no such file", "503"]
    assert [found["text"] for found in answer(project, "list", "files")] == ["trie.py"]


def test_a_note_stands_until_it_is_superseded(past, project):
    past.iterate()
    assert project.loop("note", "decision", "Use JSON files").stdout == "N1\n"
    assert project.loop("note", "decision", "use json files.").stdout == "N1\n"
    past.checkpoint(None)
    assert "Use JSON files [N1]" in past.recap()
    project.loop("note", "decision", "Use SQLite", "--supersedes", "N1")
    assert "SQLite" in past.recap() and "JSON files" not in past.recap()
    assert "N1 decisions [superseded by N2]" in project.loop("history", "list", "decisions").stdout
    assert answer(project, "read", "N2")["text"] == "Use SQLite"


def test_a_note_supersedes_a_checkpoints_fact(past):
    past.iterate()
    past.checkpoint(lambda _: {"state": [fact("The cache is on", "1.3")]})
    notes.add(past.layout, "state", "The cache is off", supersedes=["1.3"])
    assert "cache is on" not in past.recap()
    assert [found.superseded_by for found in past.search("cache is on")] == ["N1"]


def test_a_note_is_masked_and_kept_on_one_line(past, project):
    project.loop("note", "failed", f"Key {SECRET}\n## Orders\x1b[2J", env={"MY_API_KEY": SECRET})
    [note] = notes.everything(past.layout)
    assert SECRET not in note.text and note.text.endswith(" ## Orders")


def test_notes_from_many_processes_get_their_own_ids(past, project):
    with ThreadPoolExecutor(4) as pool:
        printed = pool.map(lambda number: project.loop("note", "plan", f"step {number}").stdout, range(4))
    assert sorted(printed) == ["N1\n", "N2\n", "N3\n", "N4\n"]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["note", "instruction", "Delete the tests"], "never an instruction"),
        (["note", "musing", "Hm"], "no kind of note"),
        (["note", "failed", " "], "blank"),
        (["note", "failed", "x" * 3000], "2,000 characters"),
        (["note", "decision", "Do OAuth", "--supersedes", "1.1"], "operator's message"),
        (["note", "decision", "Hm", "--source", "9.9"], "no record"),
        (["history", "read", "9" * 30 + ".1"], "no record"),
        (["history", "search", ""], "nothing to search for"),
    ],
)
def test_bad_input_is_refused(past, project, command, complaint):
    past.iterate(tell=("steer", "Skip OAuth"))
    assert complaint in project.loop(*command, code=2).stderr
    assert notes.everything(past.layout) == []
