"""One clear message and exit 2, with nothing started and nothing lost."""

import pytest

WORKS = {"sh": "echo $TURN > n"}


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["start"], "no goal"),
        (["start", " \n"], "blank"),
        (["run"], "no run"),
        (["resume"], "no run"),
        (["start", "Go", "--bogus"], "--bogus"),
        (["start", "Go", "--set", "bogus=1"], "bogus"),
        (["start", "Go", "--set", "max"], "KEY=VALUE"),
        (["start", "Go", "--max", "abc"], "--max"),
        (["start", "Go", "--max", "-1"], "--max"),
        (["start", "Go", "--max", ""], "--max"),
        (["start", "Go", "--target", "3"], "--check"),
        (["start", "Go", "--protocol", "smoke"], "smoke"),
        (["start", "Go", "--agent", "pi"], "not on PATH"),
        (["start", "Go", "--agent", "'open"], "quotes"),
        (["start", "Go", "--rescue-agent", "nowhere"], "nowhere"),
        (["start", "Go", "--protocol", "text", "--max-cost", "5"], "does not report cost"),
        (["start", "Go", "--file", "missing.md"], "missing.md"),
    ],
)
def test_bad_arguments(project, args, named):
    done = project.loop(args[0], *project.agent(WORKS), *args[1:], code=2)
    assert named in done.stderr
    assert project.turns() == []
    assert not (project.path / ".loop").exists()


@pytest.mark.parametrize("args", [[], ["help"], ["pause"]])
def test_nothing_starts_by_accident(project, args):
    done = project.loop(*args, code=2)
    assert "Usage" in done.stdout + done.stderr
    assert not (project.path / ".loop").exists()


def test_no_agent_installed(project):
    assert "no agent is installed" in project.loop("start", "Go", code=2).stderr


def test_no_git(project):
    (project.bin / "git").unlink()
    assert "git" in project.loop("start", "Go", *project.agent(WORKS), code=2).stderr


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_goal_file_in_another_encoding(project, encoding):
    (project.path / "GOAL.md").write_text("Un café", encoding)
    assert "Save it as UTF-8" in project.loop("start", *project.agent(WORKS), code=2).stderr


def test_a_goal_file_over_the_limit(project):
    project.write("GOAL.md", "word " * 250_000)
    assert "1 MB" in project.loop("start", *project.agent(WORKS), code=2).stderr


@pytest.mark.parametrize(
    ("content", "named"), [(b"max = = 3", "line 1"), (b"maxx = 3", "maxx"), ("max = 3".encode("utf-16"), "UTF-8")]
)
def test_a_damaged_config_is_named_and_left_as_it_is(project, content, named):
    project.loop("start", "Go", *project.agent(WORKS), "--max", 1)
    config, log = project.path / ".loop/config.toml", project.read(".loop/log.jsonl")
    config.write_bytes(content)
    error = project.loop("resume", code=2).stderr
    assert named in error and "config.toml" in error and error.count("\n") == 1
    assert (config.read_bytes(), project.read(".loop/log.jsonl")) == (content, log)


def test_a_refused_new_goal_leaves_the_run_in_place(project):
    project.loop("start", "Go", *project.agent(WORKS), "--max", 1)
    project.loop("start", "Another", "--agent", "nowhere", code=2)
    assert project.status().items() >= {"goal": "Go", "iteration": 1}.items()


def test_a_broken_prompt_for_a_rare_turn_is_found_before_the_first(project):
    project.write(".loop/prompts/audit.md", "{{ no_such_name }}")
    assert "no_such_name" in project.loop("start", "Go", *project.agent(WORKS), code=2).stderr
    assert project.turns() == []


def test_a_refused_login_at_the_start(project):
    done = project.loop("start", "Go", *project.agent({"error": "401 Unauthorized"}), code=2)
    assert "401" in done.stderr and len(project.turns()) == 1
