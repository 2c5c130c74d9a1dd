def test_a_formatter_in_the_check_does_not_keep_defeating_reverts_even_across_a_resume(project):
    check = 'test -f a && tr a-z A-Z < a > b && mv b a; grep -q GOOD a && echo "SCORE: 2" || echo "SCORE: 1"'
    agent = project.agent({"sh": "echo good > a", "say": "Good"}, {"sh": "echo bad > a", "say": "Bad"})
    project.loop("start", "Write", "--check", check, "--keep-best", "--max", 1, *agent)
    project.loop("resume", "--max", 2)
    assert project.read("a") == "GOOD\n"
    undo = next(message for message in project.column("message", "notice") if "loop restore" in message)
    project.loop("restore", undo.split()[-1])
    assert project.read("a") == "BAD\n"
