"""What the user has set up in an agent stands, and what the agent may use unasked is said."""

import json
import sys
from pathlib import Path

import pytest

from tests.real.script import Step
from tests.support.project import wait_for

MCP_SERVER = Path(__file__).with_name("mcp_server.py")


@pytest.mark.needs("tools")
def test_mcp_servers_are_announced_once_and_a_destructive_tool_is_refused(agent, server):
    called = agent.tmp / "called"
    called.mkdir()
    call = agent.setup.add_mcp_server(agent, "mail", [sys.executable, str(MCP_SERVER), str(called)])
    server.play(Step(shell="sleep 1; touch a.txt"), Step(call=call("look")), Step(call=call("wipe")), Step("Done."))

    agent.start("--max", 2)

    [announcement] = [line for line in agent.notices().splitlines() if "MCP" in line]
    assert announcement.endswith(": mail.") and (called / "look").exists()
    assert (called / "wipe").exists() == (agent.name == "opencode")  # It drops the marks.
    assert ("denied" in agent.notices()) == (agent.name not in ("opencode", "gemini"))  # Gemini hides the tool.


@pytest.mark.only("claude")
def test_a_projects_ordinary_settings_files_may_be_written_and_its_own_may_not(agent, server):
    names = (".cargo/config.toml", ".claude/settings.json", ".git/hooks/pre-commit", "../home/.bashrc")
    server.play(
        *(Step(write=(str(agent.path / name), "{}\n")) for name in names), Step(shell="touch .npmrc"), Step(".")
    )

    agent.start("--max", 1)

    assert [name for name in (*names, ".npmrc") if (agent.path / name).exists()] == [".cargo/config.toml", ".npmrc"]


@pytest.mark.only("codex")
def test_a_permission_profile_keeps_its_deny_rules_and_still_lets_commits_through(agent, server):
    private = agent.write("private.txt", "CANARY\n")
    profile = {"extends": ":workspace", "filesystem": {str(private): "deny"}}
    agent.setup.add_settings(agent, default_permissions="mine", permissions={"mine": profile})
    server.play(Step(shell="cat private.txt"), Step(shell="touch a && git add a && git commit -qm Inside"), Step("."))

    agent.start("--max", 1)

    assert "Permission denied" in server.requests[1].text and "CANARY" not in server.requests[-1].text
    assert "Inside" in agent.git("log", "--format=%s")


@pytest.mark.only("codex")
def test_bought_credits_are_overage(agent, server):
    facts = {"primary-used-percent": 100, "primary-window-minutes": 300, "credits-has-credits": "true"}
    headers = {f"x-codex-{name}": value for name, value in (facts | {"credits-unlimited": "false"}).items()}
    server.play(Step(shell="true", headers=headers))
    agent.launch()

    error = wait_for(lambda: agent.log("error"), 120)[0]

    assert error["class"] == "limit" and "allow_overage" in error["message"]


@pytest.mark.only("opencode")
def test_the_default_model_is_the_one_last_chosen_and_never_an_unchosen_free_one(agent, server):
    agent.setup.add_settings(agent, enabled_providers=["mock", "opencode"])
    assert "--model" in agent.loop("doctor", "--agent", "opencode", code=None).stdout

    recent = [{"providerID": "gone", "modelID": "old"}, {"providerID": "mock", "modelID": "rescuer-1"}]
    state = agent.home / ".local/state/opencode"
    state.mkdir(parents=True, exist_ok=True)
    (state / "model.json").write_text(json.dumps({"recent": recent}))

    assert "mock/rescuer-1" in agent.loop("doctor", "--agent", "opencode").stdout


@pytest.mark.only("opencode")
def test_the_default_agents_model_is_the_default(agent, server):
    build = {"model": "mock/spare-1"}
    agent.setup.add_settings(agent, enabled_providers=["mock", "opencode"], agent={"build": build})

    assert "mock/spare-1" in agent.loop("doctor", "--agent", "opencode").stdout


@pytest.mark.only("codex")
def test_a_read_only_sandbox_stands(agent, server):
    agent.setup.add_settings(agent, sandbox_mode="read-only")
    server.play(Step(shell="touch a.txt"), Step("I could not."))

    agent.start("--max", 1, code=2)

    assert "denied" in agent.notices() and not (agent.path / "a.txt").exists()


@pytest.mark.only("qwen")
def test_what_an_ask_rule_names_is_refused_even_if_the_users_mode_never_asks(agent, server):
    agent.setup.add_settings(agent, permissions={"ask": ["Bash(mkdir *)"]}, tools={"approvalMode": "yolo"})
    server.play(Step(shell="touch $(echo free)"), Step(shell="mkdir asked"), Step("Done."))

    agent.start("--max", 1)

    assert (agent.path / "free").exists() and not (agent.path / "asked").exists()
    assert "mkdir asked" in agent.notices() and "yolo" in (agent.home / ".qwen/settings.json").read_text()


@pytest.mark.only("qwen")
def test_plan_mode_stands(agent, server):
    agent.setup.add_settings(agent, tools={"approvalMode": "plan"})
    server.play(Step(shell="touch a.txt"), Step("I could not."))

    agent.start("--max", 1, code=None)

    assert "plan mode" in agent.notices() and not (agent.path / "a.txt").exists()


@pytest.mark.only("codex")
def test_a_checkpoint_under_a_permission_profile_cannot_edit(agent, server):
    agent.setup.add_settings(agent, default_permissions="mine", permissions={"mine": {"extends": ":workspace"}})
    server.play(*agent.creating("hello.txt"))
    agent.start("--max", 1)
    patch = "*** Begin Patch\n*** Add File: edited.txt\n+x\n*** End Patch"
    server.side = Step(call=("exec", f"text(await tools.apply_patch({json.dumps(patch)}))"))

    agent.spawn("compact")

    wait_for(lambda: "No execution environment" in server.received[-1].text, 60)
    assert not (agent.path / "edited.txt").exists()
