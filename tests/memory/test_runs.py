"""Memory in real runs of the command."""

import json
import shlex

import pytest

from tests.support.project import wait_for

WORKS = {"sh": "echo $TURN > work.txt", "say": "Did step {turn}."}
SAYS_DONE = {"sh": "echo $TURN > work.txt", "say": "LOOP_DONE: step {turn}"}
PASSES_AFTER_A_TURN = ("--check", "test -f work.txt", "--until-done")
INSTRUCTION = 'Never touch "vendor/"; keep {{ braces }} & ünïcode.'
QUICK_AGENT = """
cat > ../prompts/$LOOP_ITERATION
echo $LOOP_ITERATION > work.txt
case $LOOP_ITERATION in
  2) env -u LOOP_PHASE loop steer "$INSTRUCTION" ;;
  5) loop note failed "A trie for the keywords was slower" ;;
  7) env -u LOOP_PHASE loop queue add "Rename the lexer" ;;
esac > /dev/null
echo "Did step $LOOP_ITERATION."
"""


def writer(project, script, protocol="events"):
    """A writer whose script can answer `fact TEXT`. It runs elsewhere, so $BASE names the folder around the project."""
    answer = json.dumps({"decisions": [{"text": "%s", "sources": ["1.1"]}]})
    line = json.dumps({"type": "text", "text": answer}).replace("\\", "\\\\") if protocol == "events" else answer
    path = project.base / "writer.sh"
    path.write_text(
        f"BASE={shlex.quote(str(project.base))}\n"
        f"fact() {{ printf '{line}\\n' \"$1\"; }}\n"
        f'cat > "$BASE/writer.prompt"\n{script}\n'
    )
    return "--set", f"writer_agent=sh {shlex.quote(str(path))}"


def saved(project):
    return [line["iteration"] for line in project.log("checkpoint") if line["stage"] == "saved"]


def test_a_thousand_iterations(project):
    prompts = project.base / "prompts"
    prompts.mkdir()
    (project.base / "agent.sh").write_text(QUICK_AGENT)
    flags = ("--agent", "sh ../agent.sh", "--max", 1000, *writer(project, 'fact "Chose a hash table"', "text"))
    project.loop("start", "Speed up the parser", *flags, "--sandbox=off", env={"INSTRUCTION": INSTRUCTION}, timeout=900)
    texts = {int(path.name): path.read_text() for path in prompts.iterdir()}
    assert len(texts) == 1000
    assert max(len(text.encode()) for text in texts.values()) < 12_000
    assert INSTRUCTION in texts[3] and INSTRUCTION in texts[1000]
    assert "A trie for the keywords was slower" in texts[1000] and "Chose a hash table" in texts[1000]
    assert "A trie for the keywords" in project.loop("history", "list", "failed").stdout
    assert [number for number, text in texts.items() if "Rename the lexer" in text] == [8]
    assert saved(project)[-1] == 980


def test_a_hanging_writer_does_not_stall_the_run(project):
    flags = (*project.agent(WORKS), *writer(project, "sleep 600"), "--set", "checkpoint_every=2")
    project.loop("start", "Work", *flags, "--max", 5)
    lines = [line for line in project.log() if line["event"] in ("checkpoint", "iteration")]
    order = [line.get("stage") or line["iteration"] for line in lines]
    assert order.index("start") < order.index(5) < order.index("end") < order.index("saved")
    assert "digest of the log" in project.loop("prompt").stdout
    assert project.processes() == []


def test_a_kill_during_a_checkpoint_leaves_the_previous_one_in_force(project):
    script = '[ $LOOP_ITERATION -gt 2 ] && touch "$BASE/writing" && sleep 600\nfact "Made at $LOOP_ITERATION"'
    flags = (*project.agent(WORKS), *writer(project, script), "--set", "checkpoint_every=2")
    runner = project.spawn("start", "Work", *flags)
    wait_for((project.base / "writing").exists)
    runner.kill()
    runner.wait()
    wait_for(lambda: not project.processes())
    project.loop("resume", "--set", "checkpoint_every=0", "--max", project.status()["iteration"] + 2)
    assert saved(project) == [2]
    assert "Made at 2 [1.1]" in project.prompts()[-1]


def test_compact_writes_at_once_on_a_stopped_run(project):
    script = 'fact "Phase $LOOP_PHASE, $(ls -A | wc -l | tr -d " ") files"'
    project.loop("start", "Work", *project.agent(WORKS), *writer(project, script), "--max", 2)
    project.loop("compact", "the lexer")
    assert project.column("stage", "checkpoint") == ["start", "end", "saved"]
    assert "the lexer" in (project.base / "writer.prompt").read_text()
    assert "Phase checkpoint, 0 files" in project.loop("prompt").stdout


def test_compact_reaches_a_live_run(project):
    project.spawn(
        "start", "Work", *project.agent(WORKS), *writer(project, 'fact "Kept"'), "--set", "checkpoint_every=0"
    )
    wait_for(lambda: project.log("iteration"))
    project.loop("compact", "the lexer")
    wait_for(lambda: "Kept [1.1]" in project.prompts()[-1])
    project.loop("stop")
    assert "the lexer" in (project.base / "writer.prompt").read_text()


def test_a_custom_agent_gets_the_digest_and_is_never_asked_to_write(project):
    project.loop("start", "Work", *project.agent(WORKS), "--max", 3, "--set", "checkpoint_every=2")
    assert project.column("stage", "checkpoint") == ["saved"]
    assert {turn["phase"] for turn in project.turns()} == {"run"}


def test_removed_steering_leaves_the_prompt_though_a_checkpoint_rests_on_it(project):
    project.loop("goal", "Work", *project.agent(WORKS), *writer(project, 'fact "No OAuth, as ordered"'), "--max", 1)
    project.loop("steer", "Skip OAuth")
    project.loop("run")
    project.loop("compact")
    assert "No OAuth, as ordered" in project.loop("prompt").stdout
    project.loop("queue", "remove", 1)
    assert "OAuth" not in project.loop("prompt").stdout


def test_the_agents_shell_searches_the_history_while_the_runner_writes_it(project):
    turn = {"sh": "loop history search 42need --json > found.json", "say": "Looked."}
    project.loop("start", "Work", *project.agent({"sh": "echo $((6 * 7))needle"}, turn), "--max", 2)
    assert "1.2" in [found["id"] for found in json.loads(project.read("found.json"))]


@pytest.mark.parametrize(
    "closing",
    [
        {"sh": "loop spec set S1 met --evidence 'read it' --code README.md", "say": "LOOP_DONE: reviewed"},
        {"say": "SPEC_MET: S1 read it\nLOOP_DONE: reviewed"},
    ],
    ids=["command", "marker"],
)
def test_an_open_must_blocks_completion_until_it_is_closed(project, closing):
    project.loop("spec", "add", "Has a readme")
    project.loop("spec", "add", "Is pretty", "--priority", "should")
    project.loop("start", "Work", *project.agent(*[SAYS_DONE] * 3, closing), *PASSES_AFTER_A_TURN, "--max", 8)
    assert [turn["phase"] for turn in project.turns()] == ["run", "verify", "run", "verify"]
    assert "S1 Has a readme" in project.prompts()[1]
    assert project.status()["phase"] == "done"


def test_a_failing_verify_cannot_be_talked_into_met(project):
    project.loop("spec", "add", "Has proof", "--verify", "test -f proof")
    attempts = [
        "echo $TURN > work.txt; loop spec set S1 met --evidence yes",
        "loop spec add 'Has no proof' --supersedes S1 --verify true; loop spec clear",
    ]
    talks = {"sh": attempts, "say": "SPEC_MET: S1 trust me\nLOOP_DONE: all met"}
    proves = {"sh": "touch proof", "say": "LOOP_DONE: proved"}
    project.loop("start", "Work", *project.agent(talks, talks, proves), *PASSES_AFTER_A_TURN, "--max", 2, code=3)
    assert "S1 [not-met]" in project.loop("spec", "list").stdout
    project.loop("resume", "--max", 5)
    assert "S1 [met]" in project.loop("spec", "list").stdout


def test_feedback_is_in_every_prompt_brings_a_review_and_outlives_the_run(project):
    project.loop("feedback", "add", "Run the tests first")
    project.loop("start", "Work", *project.agent(SAYS_DONE), *PASSES_AFTER_A_TURN, "--max", 4)
    assert [turn["phase"] for turn in project.turns()] == ["run", "verify"]
    project.loop("goal", "Something else", *project.agent(WORKS))
    assert all("F1 Run the tests first" in prompt for prompt in (*project.prompts(), project.loop("prompt").stdout))


def test_a_spec_added_after_a_run_is_complete_belongs_to_the_next(project):
    project.loop("spec", "add", "Old", "--priority", "nice")
    project.loop("start", "Work", *project.agent(WORKS), *PASSES_AFTER_A_TURN)
    project.loop("spec", "add", "New")
    project.loop("goal", "Something else", *project.agent(WORKS))
    assert project.loop("spec", "list").stdout == "S2 [open] (must) New\n"


def test_an_archived_runs_history_is_apart_and_still_readable(project):
    project.loop("start", "Work", *project.agent(WORKS), "--max", 1)
    project.loop("goal", "Something else", *project.agent(WORKS))
    assert project.loop("history", "search", "Did step").stdout == "Nothing found.\n"
    assert project.loop("history", "search", "Did step", "--run", "last").stdout == "1.3 message: Did step 1.\n"


def test_prepare_captures_specs_that_later_turns_cannot_weaken(project):
    prepares = {"sh": ["echo Goal > GOAL.md", "loop spec add 'Is fast'"], "say": "SPEC: Is small\nGOAL_READY: yes"}
    weakens = {"sh": "loop spec add 'Is fast' --priority nice --supersedes S1", "say": "Tried."}
    project.loop("goal", "Work", *project.agent(prepares, weakens), "--max", 1)
    project.loop("prepare")
    project.loop("run")
    assert project.loop("spec", "list").stdout == "S1 [open] (must) Is fast\nS2 [open] (must) Is small\n"


def test_runaway_text_reaches_no_prompt_writer_or_search(project):
    raves = {"sh": "echo 1 > work.txt", "say": "Let me check that again. " * 500}
    project.loop("start", "Work", *project.agent(raves, WORKS), *writer(project, 'fact "Kept"'), "--max", 2)
    project.loop("compact")
    assert "1.1" in (project.base / "writer.prompt").read_text()
    assert "check that again" not in (project.base / "writer.prompt").read_text()
    assert "again. Let me check that again" not in project.prompts()[1]
    assert project.loop("history", "search", "check that again").stdout == "Nothing found.\n"
