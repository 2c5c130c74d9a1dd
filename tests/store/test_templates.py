"""Prompt overrides and `/NAME` templates share a folder."""

import pytest

WORK = {"sh": "echo $TURN > n", "say": "Wrote {turn}"}


@pytest.fixture
def stored(project):
    project.loop("goal", "Count", "--check", "true", *project.agent(WORK))
    return project


def test_a_file_that_takes_arguments_is_a_template_and_overrides_nothing(stored):
    stored.write(".loop/prompts/status.md", "Write a status report on $ARGUMENTS.")
    stored.loop("queue", "add", "/status the parser")
    prompt = stored.loop("prompt").stdout
    assert "# The check" in prompt
    assert "Write a status report on the parser." in prompt


def test_an_override_is_announced_and_is_no_template(stored):
    stored.write(".loop/prompts/audit.md", "Look again.")
    assert "Rename it" in stored.loop("steer", "/audit", code=2).stderr
    stored.loop("run", "--max", 1)
    assert "audit.md" in stored.log("start")[0]["about"]["prompts"]


def test_any_error_in_an_override_refuses_the_start(stored):
    stored.write(".loop/prompts/continue.md", "{{ state.score + 1 }}")
    assert "continue.md" in stored.loop("run", code=2).stderr


def test_an_override_that_fails_in_mid_run_gives_way_to_the_built_in_prompt(stored):
    stored.write(".loop/prompts/continue.md", "{{ 1 // (1 - state.iteration) }}")
    stored.loop("run", "--max", 3)
    assert stored.column("outcome") == ["progress"] * 3
    assert sum("continue.md" in message for message in stored.column("message", "notice")) == 1
