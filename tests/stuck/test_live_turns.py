"""The guardian inside the real runner."""

REFRAIN = "Let me look at the parser once more. "


def kinds(project):
    return [alarm["kind"] for alarm in project.column("alarms")[0]]


def test_runaway_text_ends_a_turn_that_would_hang_and_stays_out_of_the_next_prompt(project):
    runaway = {"events": [{"type": "text", "text": REFRAIN}] * 60, "hang": True}

    project.loop("start", "Fix the parser", *project.agent(runaway, {"say": "Done."}), "--max", 2, code=None)

    assert project.column("outcome")[0] == "stuck"
    assert "runaway_text" in kinds(project)
    assert REFRAIN.strip() not in project.prompts()[1]


def test_a_tool_loop_ends_a_turn_that_would_hang(project):
    looping = {"sh": ["cat README.md"] * 10, "hang": True}

    project.loop("start", "Fix the parser", *project.agent(looping), "--max", 1, code=None)

    assert project.column("outcome") == ["stuck"]
    assert kinds(project).count("repeated_call") == 2
