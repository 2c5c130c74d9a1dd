import json

import pytest

from loopmode.core.errors import UsageError
from loopmode.plan.file import all_ticked, read_plan

PLAN = "# Shelf\n\nSome words.\n\n- [x] Add books\n- [ ] Add loans\n- [ ] Add fines\n"
TASKS = [("Add books", True), ("Add loans", False), ("Add fines", False)]
STORIES = [
    {"id": f"US-{number}", "title": text, "priority": number, "passes": done}
    for number, (text, done) in enumerate(TASKS, 1)
]
PRD = json.dumps({"project": "Shelf", "userStories": STORIES}, indent=2)


def read(tmp_path, content, name="PLAN.md"):
    (tmp_path / name).write_bytes(content.encode())
    return read_plan(tmp_path / name, str)


def tasks(plan):
    return [(item.text, item.ticked) for item in plan.items]


SAVED = [PLAN, PLAN.replace("\n", "\r\n"), PLAN.replace("\n", "\r"), "\ufeff" + PLAN, PLAN.rstrip()]
BULLETS = ["* ", "+ ", "1. ", "1) ", "• ", "– ", "-", "-\t", "", "> - ", "### ", "  - ", "-\u00a0"]
TYPED = [
    *(PLAN.replace("- [", bullet + "[") for bullet in BULLETS),
    PLAN.replace("[x]", "[X]"),
    PLAN.replace("[x]", "[ ✓ ]"),
    PLAN.replace("] ", "]").replace("\n", "  \n"),
    PLAN.replace("Add loans", "Add\n      loans"),
    PLAN.replace("- [ ] Add loans", "    - [ ] Add loans\n      - a remark"),
    "---\ntitle: x\n# a comment\n- [ ] no\n---\n" + PLAN,
    PLAN + "\n```\n- [ ] code\n```\n\n<!--\n- [ ] hidden\n-->\n\n- [x](http://a) a link\n- [1] a note\n- [ ]\n",
]


@pytest.mark.parametrize("content", [*SAVED, *TYPED])
def test_a_checklist_gives_the_same_tasks_and_a_tick_changes_one_character(tmp_path, content):
    plan = read(tmp_path, content)
    assert (plan.title, tasks(plan)) == ("Shelf", TASKS)
    assert plan.write_ticks({plan.items[2].mark: True})
    place = content.rindex("[ ]", 0, content.index("Add fines"))
    assert plan.path.read_bytes() == (content[:place] + "[x]" + content[place + 3 :]).encode()


def test_an_empty_box_is_open(tmp_path):
    assert tasks(read(tmp_path, PLAN.replace("[ ]", "[]"))) == TASKS


@pytest.mark.parametrize(
    "content",
    [
        PRD,
        "\ufeff" + PRD.replace("\n", "\r\n"),
        PRD.replace("userStories", "user_stories").replace("title", "Title").replace("passes", "PASSES"),
        PRD.replace("true", '"TRUE"'),
        PRD.replace("Shelf", 'Shelf", "notes": "say \\"passes\\": false, é'),
        json.dumps({"project": "Shelf", "stories": STORIES[::-1]}, separators=(",", ":")),
    ],
)
def test_stories_give_the_same_tasks_and_a_tick_changes_one_word(tmp_path, content):
    plan = read(tmp_path, content, "prd.json")
    assert (plan.title, tasks(plan)) == ("Shelf", TASKS)
    plan.write_ticks({plan.items[1].mark: True})
    place = content.index("false", content.index("Add loans"))
    assert plan.path.read_bytes() == (content[:place] + "true" + content[place + 5 :]).encode()
    assert read_plan(plan.path, str).digest == plan.digest


def test_a_story_without_passes_gets_one(tmp_path):
    plan = read(tmp_path, '[{"description": "Add loans"}]', "features.json")
    plan.write_ticks({plan.items[0].mark: True})
    assert json.loads(plan.path.read_text()) == [{"description": "Add loans", "passes": True}]
    assert plan.title == "features.json"


def test_only_ticks_are_passed_over():
    assert all_ticked("prd.json", PRD) == all_ticked("prd.json", PRD.replace("false", "true"))
    assert all_ticked("PLAN.md", PLAN) != all_ticked("PLAN.md", PLAN.replace("fines", "less"))


def test_a_tick_keeps_a_link_and_a_mode_and_never_overwrites_a_newer_edit(tmp_path):
    real = read(tmp_path, PLAN, "real.md").path
    real.chmod(0o640)
    (tmp_path / "PLAN.md").symlink_to(real)
    plan = read_plan(tmp_path / "PLAN.md", str)
    assert plan.write_ticks({plan.items[1].mark: True})
    assert plan.path.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert not plan.write_ticks({plan.items[2].mark: True})
    assert real.read_text() == PLAN.replace("[ ] Add loans", "[x] Add loans")


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [("prd.json", '{\n"userStories": [],\n}', "line"), ("PLAN.md", "- [ ] More\n" * 1001, "1,001 tasks")],
)
def test_a_plan_that_cannot_be_followed_is_refused(tmp_path, name, content, named):
    with pytest.raises(UsageError, match=named):
        read(tmp_path, content, name)
