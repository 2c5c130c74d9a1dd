"""The traps that are special to each preset but pi and aider, and to the generic ACP adapter."""

import base64
import json
import sqlite3
from contextlib import closing

import pytest

from tests.real.script import INPUT_TOKENS, Step, script
from tests.real.test_standby import booted_standby

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
all_six = pytest.mark.only("claude", "codex", "opencode", "gemini", "copilot", "qwen")


@all_six
def test_an_image_is_shown_and_a_checkpoint_is_written_without_tools(agent, server):
    (agent.base / "dot.png").write_bytes(base64.b64decode(PIXEL))
    server.play(*agent.creating("hello.txt"))
    agent.loop("goal", "Create hello.txt", *agent.flags)
    agent.loop("steer", "Look at this", "--attach", agent.base / "dot.png")

    agent.loop("run", "--max", 1)
    worked = len(server.received)
    empty = {name: [] for name in ("instructions", "state", "decisions", "failed", "files", "plan", "open")}
    server.side = Step(json.dumps(empty | {"state": [{"text": "The greeting exists", "sources": ["1.1"]}]}))
    agent.loop("compact")

    assert PIXEL[:20] in server.requests[0].text
    [writer] = server.received[worked:]
    assert set(writer.tools) <= set(getattr(agent.setup, "TOOLS_IT_ALWAYS_HAS", ()))
    assert "The greeting exists" in agent.loop("prompt").stdout


@all_six
def test_a_token_budget_is_enforced_in_mid_turn(agent, server):
    server.play(lambda request: Step(shell=f"echo {request.number} > {request.number}.txt; sleep 0.3"))

    agent.start("--max-tokens", 2 * INPUT_TOKENS)

    assert agent.status()["phase"] == "paused"
    assert len(server.requests) <= 6


@pytest.mark.only("codex", "opencode", "copilot")
def test_a_reply_that_was_cut_is_known(agent, server):
    server.play(Step("The first half", length=True))

    agent.start("--max", 1)

    assert agent.column("truncated", "turn_end")[0]


@pytest.mark.only("gemini")
def test_part_of_a_models_name_will_do_unless_it_is_ambiguous(agent, server):
    part, whole, ambiguous = agent.setup.PARTS_OF_NAMES

    done = agent.start("--model", ambiguous, code=2)
    assert "ambiguous" in done.stdout + done.stderr and not server.received
    agent.start("--model", part, "--max", 1)

    assert server.requests[0].model == whole


@pytest.mark.only("claude")
def test_any_command_runs_but_for_what_the_user_wants_to_be_asked_about(agent, server):
    (agent.home / ".claude/settings.json").write_text(json.dumps({"permissions": {"ask": ["Bash(git tag *)"]}}))
    server.play(Step(shell="touch a.txt & wait"), Step(shell="git tag v1"), Step("Done."))

    agent.start("--max", 1)

    assert agent.column("files") == [["a.txt"]]
    assert agent.git("tag") == ""
    assert "denied: git tag v1" in agent.notices()
    assert not list(agent.home.glob(".claude/projects/*/*.jsonl"))


@pytest.mark.only("codex")
@pytest.mark.parametrize("flags", [(), ("--worktree",)], ids=["checkout", "worktree"])
def test_the_sandbox_is_on_and_lets_commits_and_notes_through(agent, server, flags):
    work = 'touch a.txt && git add a.txt && git commit -qm "From inside" && loop note decision "Use tabs"'
    server.play(Step(shell=work), Step(shell="touch ~/outside"), Step("Done."))

    agent.start("--max", 1, *flags)

    assert "From inside" in agent.git("log", "--all", "--format=%s")
    assert "Use tabs" in agent.loop("prompt").stdout
    assert not (agent.home / "outside").exists()
    assert "denied: touch ~/outside" in agent.notices()
    assert not list(agent.home.glob(".codex/sessions/**/*.jsonl"))


@pytest.mark.only("codex")
def test_a_stop_inside_the_sandbox_leaves_no_folder_and_takes_none(agent, server):
    (agent.path / ".aws").mkdir()
    server.play(agent.pausing("tool"))
    runner = agent.launch()
    agent.wait_for_pause("tool")
    assert (agent.path / ".codex").is_dir()

    agent.loop("stop")

    assert runner.wait(60) == 0
    assert sorted(path.name for path in agent.path.iterdir()) == [".aws", ".git", ".loop", "README.md"]


@pytest.mark.only("opencode")
def test_the_users_rules_stand_and_one_session_is_left_in_their_list(agent, server):
    settings = json.loads(agent.env["OPENCODE_CONFIG_CONTENT"]) | {"permission": {"bash": {"git tag *": "deny"}}}
    agent.env["OPENCODE_CONFIG_CONTENT"] = "// With a comment\n" + json.dumps(settings)
    server.play(*agent.creating("a.txt"), Step(shell="git tag v1"), *agent.creating("b.txt"))

    agent.start("--max", 2)

    assert agent.git("tag") == ""
    assert "denied: git tag v1" in agent.notices()
    assert len(server.received) == 5, "it asked for a title"
    with closing(sqlite3.connect(agent.home / ".local/share/opencode/opencode.db")) as database:
        assert database.execute("SELECT count(*) FROM session").fetchone() == (1,)


@pytest.mark.only("opencode")
def test_a_standby_is_not_used_once_the_projects_settings_have_changed(agent, server):
    agent.write("rules.txt", "Write in Welsh.\n")
    server.play(agent.pausing("first"), Step("Done."))
    runner = agent.launch("--max", 2)
    agent.wait_for_pause("first")
    booted_standby(agent)

    agent.write("opencode.json", json.dumps({"instructions": ["rules.txt"]}))
    agent.release("first")

    assert runner.wait(120) == 0
    assert ["Write in Welsh" in request.text for request in server.requests] == [False, False, True]
    assert not agent.log("error")


@pytest.mark.only("gemini")
def test_the_generic_protocol_chooses_a_model_grants_permission_and_resumes(agent, server):
    agent.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    server.play(*agent.creating("a.txt", content="the first content\n"), *agent.creating("b.txt"))
    flags = ("--agent", "gemini --acp", "--protocol", "acp", "--model", "2.5-pro", "--context", "keep")

    agent.loop("start", "Create two files", *flags, "--max", 2, timeout=240)

    assert agent.column("files") == [["a.txt"], ["b.txt"]]
    assert agent.column("tool_calls") == [1, 1]
    assert {request.model for request in server.requests} == {"gemini-2.5-pro"}
    assert "the first content" in server.requests[-1].text


@pytest.mark.only("claude")
def test_a_queued_call_has_a_clock_of_its_own(agent, server):
    server.play(Step(shell="sleep 3; touch a.txt", second_shell="sleep 3; touch b.txt"), Step("Done."))

    agent.start("--max", 1, "--set", "tool_timeout=5")

    assert agent.column("files") == [["a.txt", "b.txt"]]


@pytest.mark.only("codex")
def test_a_command_left_running_times_out_alone(agent, server):
    left_running = Step("Starting.", call=("exec", script("exec_command", {"cmd": "sleep 600", "yield_time_ms": 250})))
    server.play(
        left_running, Step("Meanwhile.", shell="sleep 3; touch a.txt", delay=3), Step(shell="sleep 2"), Step("Done.")
    )

    agent.start("--max", 1, "--set", "tool_timeout=5")

    assert "`shell sleep 600` timed out" in agent.notices()
    assert agent.column("files") == [["a.txt"]]


@pytest.mark.only("opencode")
def test_a_subagent_may_read_outside_the_project(agent, server):
    (agent.home / "note.txt").write_text("From outside\n")
    read = Step(call=("read", {"filePath": str(agent.home / "note.txt")}))
    server.play(Step(call=agent.setup.subagent("Look")), read, Step("Done."))

    agent.start("--max", 1, "--set", "tool_timeout=20")

    assert "From outside" in server.requests[2].text
