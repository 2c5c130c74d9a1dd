"""The pure parts of shipping."""

import pytest

from loopmode.core.markers import subject_of
from loopmode.ship import messages
from loopmode.ship.history import Step
from loopmode.ship.transplant import transplant


@pytest.mark.parametrize(
    ("reply", "subject"),
    [
        ("Add `parse`.\n\nIt works.", "Add `parse`"),
        ("## Summary\n\n- **Add loans**", "Add loans"),
        ("Subject: Add loans", "Add loans"),
        ("SPEC_MET: S1 tested\nDone.\nAdd loans", "Add loans"),
        ("LOOP_DONE: all of it", ""),
    ],
)
def test_the_subject_is_the_first_line_that_says_something(reply, subject):
    assert subject_of(reply) == subject


def test_turns_on_one_task_share_a_commit_that_is_named_after_it():
    tasks = ["Add loans", "Add loans", "Add fines", None, None]
    steps = [Step(n, n, 0, f"Part {n}", f"Part {n}\nLOOP_DONE: no", task) for n, task in enumerate(tasks, 1)]
    assert [messages.message_of(group).text for group in messages.group(steps)] == [
        "Add loans\n\n- Part 1\n- Part 2\n\nLoop-Iteration: 1-2\n",
        *(f"Part {n}\n\nLoop-Iteration: {n}\n" for n in (3, 4, 5)),
    ]


@pytest.mark.parametrize("plans", ["Next: fines,\nthen search.", "**Next steps:** fines", "## What's next\n\n- Fines"])
def test_a_commit_does_not_say_what_the_agent_will_do_next(plans):
    reply = f"Add loans\n\nNext to each book is its date.\n\n{plans}\n\nAll tests pass."
    assert messages.message_of([Step(1, 1, 0, reply=reply)]).body == "Next to each book is its date.\n\nAll tests pass."


def test_a_long_first_line_is_cut_in_the_subject_and_whole_in_the_body():
    reply = "Rewrote the parser. " + "It now reads every file. " * 4
    message = messages.message_of([Step(1, 1, 0, reply=reply)])
    assert (message.subject, message.body) == ("Rewrote the parser", reply.strip())


@pytest.mark.parametrize(
    ("old", "new", "onto", "result"),
    [
        ("a mine", "a mine agent", "a", "a agent"),
        ("mine a b", "mine A b", "a b", "A b"),
        ("a c", "a c d", "a b c", "a b c d"),
        ("a mine", "a MINE", "a b", None),
        ("mine more", "mine agent more", "a", None),
    ],
)
def test_an_edit_is_made_without_the_users_lines_or_not_at_all(old, new, onto, result):
    def lines(words):
        return words and "".join(f"{word}\n" for word in words.split()).encode()

    assert transplant(lines(old), lines(new), lines(onto)) == lines(result)
