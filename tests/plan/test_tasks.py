import pytest

from loopmode.core.records import Claim
from loopmode.plan.checklist import read_checklist
from loopmode.plan.tasks import addressed, follow, next_task, tasks_of
from loopmode.specs.specs import Spec, Specs


def edited(book, editor, *lines):
    follow(book, read_checklist("\n".join(f"- {line}" for line in lines)).items, editor, editor == "agent" or None)
    return [(task.id, task.status) for task in tasks_of(book)]


@pytest.fixture
def book():
    made = Specs()
    edited(made, "operator", "[ ] Add loans", "[ ] Test", "[ ] Add fines", "[ ] Test")
    return made


def test_tasks_with_the_same_words_keep_their_places(book):
    tasks = edited(book, "operator", "[ ] Add fines", "[x] Test")
    assert tasks == [("S3", "open"), ("S4", "met")]


def test_a_ticked_task_may_gain_a_remark(book):
    tasks = edited(book, "agent", "[x] ~~Add loans~~ (in loans.py)", "[ ] Test", "[ ] Add fines", "[ ] Test")
    assert tasks == [("S1", "met"), ("S2", "open"), ("S3", "open"), ("S4", "open")]


def test_what_the_agent_deleted_stays_open_however_often_the_file_is_read(book):
    for editor in ("agent", "operator", "operator"):
        assert ("S1", "open") in edited(book, editor, "[ ] Test", "[ ] Add fines", "[ ] Test")


def test_the_choice_goes_by_order_setbacks_and_what_is_taken(book):
    tasks = tasks_of(book)
    assert next_task(tasks, {"S1": 2}).id == "S1"
    assert next_task(tasks, {"S1": 3}).id == "S2"
    assert next_task(tasks, {"S1": 3}, taken={"S2", "S3", "S4"}).id == "S1"
    assert next_task(tasks, dict.fromkeys(("S1", "S2", "S3", "S4"), 3)).id == "S1"
    assert next_task(tasks[:1], {}, taken={"S1"}) is None


@pytest.mark.parametrize(
    ("said", "meant"), [("S3 ok", "S3"), ("s3", "S3"), ("Add fines: tested", "S3"), ("it works", "S1"), ("S9 ok", "S9")]
)
def test_a_claim_means_the_task_that_it_names_or_else_its_own(book, said, meant):
    assert addressed(Claim("SPEC_MET", said), tasks_of(book), "S1").text.startswith(f"{meant} ")


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("", "S2"),
        ("test passes", "S2"),
        ("3 tests pass", "S2"),
        ("3: tested", "S3"),
        ("us-1 ok", "S1"),
        ("Add search is in", "S3"),
    ],
)
def test_evidence_that_begins_like_another_task_does_not_close_it(said, meant):
    tasks = [
        Spec("S1", "Add the longest task", label="US-1"),
        Spec("S2", "Add fines"),
        Spec("S3", "Add search", label="3"),
        Spec("S4", "Test"),
        Spec("S5", "Add another long task"),
    ]
    assert addressed(Claim("SPEC_MET", said), tasks, "S2").text.startswith(f"{meant} ")
