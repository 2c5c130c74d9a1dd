import json

from tests.support.inbox_server import receiving
from tests.support.shell_agents import WORK, say, shell_agent

HOOK = ("--on-event", "cat >> ../events")
TO_TWO_LINES = ("--check", "echo SCORE: $(cat work.txt | wc -l)", "--target", 2)


def events(project):
    return [json.loads(line)["event"] for line in (project.base / "events").read_text().splitlines()]


def test_each_notable_event_reaches_the_hook_once(project):
    limit, refused = say("You've hit your usage limit."), f"{say('Invalid API key')}; exit 1"
    agent = shell_agent(project, WORK, limit, limit, limit, refused, refused, refused, WORK)
    project.loop("start", "Work", *TO_TWO_LINES, *HOOK, "--set", "limit_probe=0.05", *agent)
    assert events(project) == ["new-best", "limit", "fatal", "new-best", "done"]


def test_a_hopeless_run_is_announced_once(project):
    project.loop("start", "Work", "--max", 13, *HOOK, *shell_agent(project, "echo I looked into the parser."))
    assert events(project) == ["stuck", "stopped"]


def test_a_setup_fault_is_announced(project):
    project.loop("start", "Work", *HOOK, *shell_agent(project, f"{say('Invalid API key')}; exit 1"), code=2)
    assert events(project) == ["fatal", "stopped"]


def test_a_hook_that_fails_and_then_hangs_changes_nothing(project):
    hook = "[ -e ../failed ] && sleep 600; touch ../failed; echo noise; exit 9"
    done = project.loop("start", "Work", *TO_TWO_LINES, "--on-event", hook, *shell_agent(project, WORK))
    assert (project.column("outcome"), project.status()["phase"]) == (["progress"] * 2, "done")
    assert "noise" not in done.stdout
    assert project.processes() == []


def test_notify_delivers_and_its_url_is_never_shown(project):
    with receiving() as (url, received):
        agent = shell_agent(project, f"{WORK}; cat .loop/config.toml")
        done = project.loop("start", "Work", "--max", 1, "--notify", url, *agent)
    assert [message["title"] for message in received] == ["loop: stopped in project"]
    shown = [done.stdout, done.stderr, project.read(".loop/log.jsonl"), project.loop("status", "--json").stdout]
    assert "s3cret" not in "".join(shown)


def test_a_bad_notify_url_starts_nothing(project):
    done = project.loop("start", "Work", "--notify", "nonsense://s3cret", *shell_agent(project, WORK), code=2)
    assert "--notify" in done.stderr and "s3cret" not in done.stderr
    assert project.log("turn") == []
