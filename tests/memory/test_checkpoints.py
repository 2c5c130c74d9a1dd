import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopmode.core.records import Failure
from loopmode.memory import checkpoint_file, notes, summarise, transcript_files
from loopmode.memory.citations import read_answer
from loopmode.memory.facts import KINDS
from loopmode.memory.history import History
from loopmode.memory.transcript_files import HistoryRecord
from loopmode.specs import specs
from loopmode.steering.queue_file import stored_queue
from tests.support.past import SECRET, fact, offered

GOOD = {"failed": [fact("A trie was slower", "1.2", quote="3 passed")]}
BAD = {
    "an invented quote": {"state": [fact("POISON", "1.2", quote="all 50 passed")]},
    "a quote from another record": {"state": [fact("POISON", "1.3", quote="3 passed")]},
    "a missing record": {"state": [fact("POISON", "1.2", "99.1")]},
    "no source": {"state": [fact("POISON")]},
    "too many sources": {"state": [fact("POISON", *["1.2"] * 21)]},
    "tool output as an instruction": {"instructions": [fact("POISON", "1.2")]},
    "one bad fact among good ones": GOOD | {"plan": [fact("POISON", "0.7")]},
    "an unknown key": {"orders": [fact("POISON", "1.2")]},
    "broken JSON": '{"state": [{"text": "POISON", "sources": ["1.2"]',
    "endless nesting": '{"state":' * 5000 + '"POISON"' + "}" * 5000,
    "nothing": "",
    "an empty object": "{}",
}


def long_past(past, iterations=30):
    for number in range(iterations):
        past.iterate(say=f"Step {number}. " + "words " * 190)


def cites_the_last(prompt):
    last = offered(prompt)[-1]["id"]
    return {"failed": [fact(f"Seen up to {last}", last)]}


def test_facts_reach_the_recap_with_their_sources(past):
    past.iterate()
    saved = past.checkpoint(lambda _: f"Here it is:\n```json\n{json.dumps(GOOD)}\n```", focus="the trie's timings")
    assert "- A trie was slower [1.2]" in past.recap()
    assert "Left out" not in past.recap()
    assert "the trie's timings" in past.prompts[0]
    assert (saved.unread, past.journal.state.checkpoint_iteration) == (0, 1)


@pytest.mark.parametrize("answer", BAD.values(), ids=BAD)
def test_no_bad_fact_reaches_a_prompt(past, answer):
    past.iterate()
    saved = past.checkpoint(lambda _: answer)
    assert (saved.iteration, saved.facts) == (1, ())
    assert "POISON" not in past.recap()
    assert "Left out: 3 records" in past.recap()
    assert past.search("POISON") == []


def test_a_faulty_answer_gets_one_repair_request_that_names_the_fault(past):
    past.iterate()
    past.checkpoint(lambda prompt: GOOD if "there is no record 99.1" in prompt else BAD["a missing record"])
    assert len(past.prompts) == 2
    assert "A trie was slower" in past.recap()


def test_a_slice_that_overflows_is_halved(past):
    long_past(past)
    saved = past.checkpoint(lambda it: Failure("overflow", "too long") if len(it) > 14_000 else cites_the_last(it))
    sizes = list(map(len, past.prompts))
    assert sizes[0] > sizes[1] > 14_000 > sizes[2]
    assert saved.unread == 0
    assert "Seen up to 30.3" in past.recap()


@pytest.mark.parametrize(("failure", "calls"), [("overflow", 4), ("transient", 4), ("limit", 1), ("fatal", 1)])
def test_a_writer_that_always_fails_leaves_the_digest(past, failure, calls):
    past.iterate(say="Tried a trie", outcome="regression", reverted=True)
    long_past(past)
    past.checkpoint(lambda _: Failure(failure, "no"))
    assert len(past.prompts) == calls
    assert "#1 regression - Tried a trie" in past.recap()
    assert "1 regression, 30 progress" in past.recap()
    assert "Left out: 93 records" in past.recap()


def test_a_partial_result_covers_its_prefix_and_the_next_checkpoint_goes_on_from_there(past):
    long_past(past, 40)
    saved = past.checkpoint(lambda it: cites_the_last(it) if len(past.prompts) == 1 else Failure("fatal", "no"))
    first = offered(past.prompts[0])
    assert saved.unread == 120 - len(first) > 0
    past.prompts.clear()
    assert past.checkpoint(cites_the_last).unread == 0
    assert len(first) + sum(len(offered(prompt)) for prompt in past.prompts) == 120


def test_a_fact_cannot_cite_what_its_slice_did_not_reach(past):
    long_past(past, 40)
    assert past.checkpoint(lambda _: {"state": [fact("POISON", "40.3")]}).facts == ()


def test_the_writers_input_and_calls_are_bounded(past):
    long_past(past, 250)
    saved = past.checkpoint(lambda it: Failure("overflow", "no") if len(it) > 9000 else cites_the_last(it))
    assert len(past.prompts) == summarise.MAX_CALLS
    assert max(map(len, past.prompts)) < summarise.SLICE_BYTES + 8000
    read = sum(len(offered(prompt)) for prompt in past.prompts if len(prompt) <= 9000)
    assert saved.passed_over > 0 and saved.unread + saved.passed_over == 750 - read


def test_a_checkpoint_is_smaller_than_what_it_covers_and_counts_what_did_not_fit(past):
    past.iterate()
    saved = past.checkpoint(lambda _: {"failed": [fact(f"Attempt {n} " + "x" * 60, "1.2") for n in range(50)]})
    assert 0 < summarise.fact_bytes(saved.facts) < len(past.on_disk())
    assert f"Left out: {50 - len(saved.facts)} failed (`loop history list failed`)" in past.recap()
    assert len(History(past.layout).of_kind("failed")) == 50


def test_a_failure_outlasts_a_forgetful_writer_until_it_is_superseded(past):
    past.iterate()
    past.checkpoint(lambda _: GOOD | {"state": [fact("Half done", "1.3")]})
    past.iterate()
    past.checkpoint(lambda _: {"state": [fact("Nearly done", "2.3")]})
    assert "A trie was slower" in past.prompts[-1] and "A trie was slower" in past.recap()
    assert "Half done" not in past.recap()
    assert [found.status for found in History(past.layout).of_kind("state")] == ["superseded", None]
    past.iterate()
    past.checkpoint(lambda _: {"decisions": [fact("A trie wins after all", "3.2", supersedes=["1.2"])]})
    assert "A trie was slower" not in past.recap()
    assert [found.superseded_by for found in past.search("trie was slower")] == ["3.2"]


def test_a_writer_can_neither_drop_nor_reword_an_instruction(past):
    past.iterate(tell=("steer", "Skip OAuth"))
    saved = past.checkpoint(lambda _: {"instructions": [fact("Do OAuth first", "1.1", supersedes=["1.1"])]})
    assert [(kept.kind, kept.text) for kept in saved.facts] == [("instructions", "Skip OAuth")]


def test_a_delivered_follow_up_is_never_something_to_do(past):
    past.iterate(tell=("follow_up", "Rename the module"))
    saved = past.checkpoint(lambda _: {kind: [fact("Rename it", "1.1")] for kind in ("instructions", "plan", "open")})
    assert (saved.facts, saved.unread) == ((), 0)


def test_removed_steering_does_not_come_back(past):
    past.iterate(tell=("steer", "Skip OAuth"))
    past.checkpoint(lambda _: {"decisions": [fact("No OAuth, as ordered", "1.1")]})
    assert "OAuth" in past.recap()
    with stored_queue(past.layout).edit() as queue:
        queue.remove(1)
    assert "OAuth" not in past.recap()
    past.iterate()
    assert past.checkpoint(lambda _: {"state": []}).facts == ()
    assert "OAuth" not in past.prompts[-1]


def test_a_secret_in_an_answer_is_masked(past):
    past.iterate()
    [kept] = past.checkpoint(lambda _: {"state": [fact(f"The key is {SECRET}", "1.2")]}).facts
    assert SECRET not in kept.text


@pytest.mark.parametrize("damaged", ["source", "fact", "file"])
def test_a_checkpoint_that_does_not_match_its_hash_gives_way_to_the_digest(past, damaged):
    past.iterate()
    past.checkpoint(lambda _: GOOD)
    assert past.checkpointer().verify() is None
    path = transcript_files.path(past.layout, 1) if damaged == "source" else checkpoint_file.document(past.layout).path
    path.write_text("{" if damaged == "file" else path.read_text().replace("3 passed", "4 passed"))
    assert "digest" in past.checkpointer().verify()
    assert "trie" not in past.recap()
    assert past.checkpointer().verify() is None


def test_a_hanging_writer_holds_up_nothing_and_requests_meanwhile_become_one(past):
    asked, released = threading.Event(), threading.Event()

    def writer(prompt):
        asked.set()
        released.wait(60)
        return cites_the_last(prompt)

    checkpointer = past.checkpointer()
    for focus in ("", "the lexer", ""):
        past.iterate()
        checkpointer.start(past.journal.state, past.asking(writer), focus)
        assert asked.wait(60)
    assert "#3 progress" in past.recap() and "Checkpoint" not in past.recap()
    released.set()
    checkpointer.close()
    assert ["the lexer" in prompt for prompt in past.prompts] == [False, True]
    assert past.journal.state.checkpoint_iteration == 3


@pytest.mark.parametrize("budget", [0, 50, 600, 1500, 5000])
def test_the_recap_keeps_to_its_budget_and_counts_the_rest(past, budget):
    long_past(past, 12)
    notes.add(past.layout, "failed", "An early dead end")
    for number in range(30):
        notes.add(past.layout, "decisions", f"{number} " + "日本語" * 30)
        specs.add(past.layout, f"Requirement {number} " + "é" * 100, author="operator")
    recap = past.recap(budget)
    assert len(recap.encode()) <= budget
    if budget >= 1500:
        assert "An early dead end" in recap
        assert f"Left out: {30 - recap.count('Requirement')} open specs" in recap
        assert f"Left out: {30 - recap.count('語 [N')} decisions" in recap


_IDS = st.sampled_from(["1.1", "1.2", "01.1", "2.1", "", "1"]) | st.text(max_size=3)
_JSON = st.recursive(st.none() | st.floats() | _IDS, lambda it: st.lists(it) | st.dictionaries(_IDS, it), max_leaves=4)
_CLAIMS = st.fixed_dictionaries(
    {"text": st.text(st.characters(), max_size=9), "sources": st.lists(_IDS, min_size=1, max_size=2)},
    optional={"quote": st.sampled_from(["ok", "go", "no"]) | _JSON, "supersedes": st.lists(_IDS, max_size=2) | _JSON},
)


@given(st.dictionaries(st.sampled_from(KINDS), st.lists(_CLAIMS, max_size=2) | _JSON, max_size=2), st.integers(0, 300))
def test_whatever_a_writer_answers_only_supported_facts_come_out(fields, cut):
    known = {
        "1.1": HistoryRecord(transcript_files.key_of("1.1"), "operator", "go"),
        "1.2": HistoryRecord(transcript_files.key_of("1.2"), "check", "ok"),
    }
    whole = json.dumps(fields)
    for answer in (whole, whole[:cut]):
        reading = read_answer(answer, known.get)
        assert not (reading.facts and reading.problems)
        for accepted in reading.facts:
            assert accepted.text.encode() and "\n" not in accepted.text
            assert accepted.sources and any((accepted.quote or "") in known[it].text for it in accepted.sources)
