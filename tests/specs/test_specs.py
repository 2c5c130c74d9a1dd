import json

import pytest

from loopmode.core.errors import UsageError
from loopmode.core.markers import read_claims
from loopmode.core.records import Check
from loopmode.specs import feedback, specs
from tests.support.past import SECRET

IN_A_TURN = {"LOOP_PHASE": "run"}


def listed(project, what):
    return json.loads(project.loop(what, "list", "--json").stdout)


def test_specs_form_a_tree_and_a_replacement_takes_the_old_ones_place(project):
    assert project.loop("spec", "add", "Has an API", "--area", "api").stdout == "S1\n"
    project.loop("spec", "add", "Is documented", "--priority", "nice")
    project.loop("spec", "add", "Lists tasks", "--parent", "s1")
    project.loop("spec", "add", "Has a REST API", "--supersedes", "S1")
    assert project.loop("spec", "list").stdout.splitlines() == [
        "S1 [superseded] (must, api) Has an API",
        "S2 [open] (nice) Is documented",
        "S4 [open] (must, api) Has a REST API",
        "    supersedes: S1",
        "  S3 [open] (must) Lists tasks",
    ]


def test_the_agent_closes_an_operators_spec_with_evidence_and_traces(past, project):
    specs.add(past.layout, "Has a readme", author="operator")
    specs.add(past.layout, "Is pretty", author="operator", priority="should")
    project.loop("spec", "set", "S1", "partial", "--evidence", "Begun", env=IN_A_TURN)
    assert specs.open_musts(past.layout) == ["S1 Has a readme"]
    project.loop("spec", "set", "S1", "met", "--evidence", "Read it", "--code", "README.md:1", env=IN_A_TURN)
    assert specs.open_musts(past.layout) == []
    assert listed(project, "spec")[0]["code"] == ["README.md:1"]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["spec", "add", "has  a README."], "S1 already says that"),
        (["spec", "add", " "], "blank"),
        (["spec", "add", "Child", "--parent", "S9"], "no spec S9"),
        (["spec", "add", "Logs in", "--verify", f"login {SECRET}"], "secret"),
        (["spec", "add", "Has a readme", "--priority", "nice", "--supersedes", "S1"], "operator's"),
        (["spec", "add", "Is slow", "--supersedes", "S2"], "captured from the goal"),
        (["spec", "set", "S1", "met"], "--evidence"),
        (["spec", "set", "S1", "met", "--evidence", ""], "blank"),
        (["spec", "set", "S1", "met", "--evidence", "Yes", "--test", "missing.py"], "does not exist"),
        (["spec", "set", "S2", "met", "--evidence", "Trust me"], "loop itself judges"),
        (["spec", "clear"], "refused"),
        (["feedback", "clear"], "refused"),
        (["feedback", "add", "Be bold", "--global"], "refused"),
        (["feedback", "resolve", "G1"], "refused"),
        (["feedback", "resolve", "F9"], "no feedback F9"),
    ],
)
def test_what_a_turn_cannot_do(past, project, command, complaint):
    specs.add(past.layout, "Has a readme", author="operator")
    specs.add(past.layout, "Is fast", author="prepare", verify="false")
    feedback.add(past.layout, "global", "Be brief")
    before = specs.document(past.layout).read()
    assert complaint in project.loop(*command, code=2, env=IN_A_TURN | {"MY_API_KEY": SECRET}).stderr
    assert specs.document(past.layout).read() == before
    assert feedback.open_items(past.layout) == ["G1 Be brief"]


def test_an_author_may_correct_its_own_spec(past):
    for author in ("prepare", "agent"):
        old = specs.add(past.layout, f"By {author}", author=author)
        specs.add(past.layout, f"By {author}", author=author, priority="nice", supersedes=old.id)
    assert specs.open_musts(past.layout) == []
    with pytest.raises(UsageError, match="was superseded"):
        specs.set_status(past.layout, "S1", "met", "It is")


def test_only_its_command_decides_a_verified_spec_and_it_can_reopen(past):
    specs.add(past.layout, "Is fast", author="operator", verify="./bench")
    assert specs.close_claimed(past.layout, read_claims("SPEC_MET: S1 really")) == []
    for passed in (False, True, False):
        result = Check(check="pass" if passed else "fail", check_output="./bench took 9 s")
        specs.record_verified(past.layout, dict.fromkeys(specs.verify_commands(past.layout), result))
        assert bool(specs.open_musts(past.layout)) != passed
    assert "./bench took 9 s" in past.recap()


def test_reply_lines_capture_and_close_specs(past):
    assert specs.add_claimed(past.layout, read_claims("SPEC: One\nSPEC: one\nSPEC:\n**SPEC:** Two\nA SPEC: no")) == [
        "S1",
        "S2",
    ]
    assert specs.close_claimed(
        past.layout, read_claims("SPEC_MET: S1\nSPEC_MET: S7 gone\nSPEC_MET: S2: tests pass")
    ) == ["S2"]
    assert specs.open_musts(past.layout) == ["S1 One"]


def test_a_damaged_file_is_never_taken_for_no_open_specs(past):
    specs.document(past.layout).path.write_text("{")
    assert specs.verify_commands(past.layout) == {}
    assert "damaged" in specs.open_musts(past.layout)[0]
    assert past.recap() == ""


def test_clearing_does_not_reuse_ids(past, project):
    specs.add(past.layout, "One", author="operator")
    project.loop("spec", "clear")
    assert specs.add(past.layout, "One", author="operator").id == "S2"


def test_global_feedback_reaches_other_projects_and_is_cleared_apart(project):
    assert project.loop("feedback", "add", "Be brief", "--global").stdout == "G1\n"
    assert project.loop("feedback", "add", "Run the tests", "--category", "testing").stdout == "F1\n"
    project.loop("feedback", "add", "run the tests", code=2)
    assert project.loop("feedback", "list", cwd=project.tmp).stdout == "G1 Be brief\n"
    assert not (project.tmp / ".loop").exists()
    project.loop("feedback", "resolve", "G1")
    assert project.loop("feedback", "list").stdout == "F1 (testing) Run the tests\n"
    project.loop("feedback", "clear")
    assert project.loop("feedback", "list", "--all").stdout == "G1 Be brief [resolved]\n"


def test_global_feedback_never_hides_the_projects(past):
    for number in range(60):
        feedback.add(past.layout, "global", f"Habit {number} " + "x" * 100)
    feedback.add(past.layout, "project", "Run the tests")
    recap = past.recap(1500)
    assert "F1 Run the tests" in recap
    assert f"Left out: {60 - recap.count('Habit')} feedback" in recap
