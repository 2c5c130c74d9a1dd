from pathlib import Path

import pytest

from loopmode.agents.own_state import named_in
from loopmode.sandbox.policy import Places, policy_for
from loopmode.sandbox.usual_paths import expand

HOME = Path("/home/me")


def policy(**places):
    return policy_for(Places(home=HOME, **{kind: tuple(map(Path, paths.split())) for kind, paths in places.items()}))


@pytest.mark.parametrize(
    ("path", "access"),
    [
        ("/etc/hosts", "read"),
        ("/project/src", "write"),
        ("/project-2", "read"),
        ("/project/.git/hooks/pre-commit", "read"),
        ("/project/.git/loop/log.jsonl", "read"),
        ("/project/.git/loop/outbox/a", "write"),
        ("/project/data/a", "read"),
        ("/project/data/out/a", "write"),
        ("/home/me/.ssh/id", "hide"),
        ("/home/me/.ssh/known_hosts", "read"),
        ("/home/me/.config/gh", "read"),
    ],
)
def test_the_deepest_rule_counts(path, access):
    made = policy(
        work="/project",
        guarded="/project/.git/hooks",
        run_data="/project/.git/loop",
        scratch="/project/.git/loop/outbox",
        secret="/home/me/.ssh /home/me/.config/gh",
        read_only="/project/data",
        allow_write="/project/data/out /project/.git/loop/log.jsonl",
        allow_read="/home/me/.ssh/known_hosts /home/me/.config",
    )

    assert made.access(Path(path)) == access


def test_allow_write_opens_what_is_guarded_but_neither_read_only_nor_the_runs_data():
    made = policy(work="/p", guarded="/p/a", read_only="/p/b", run_data="/p/c", allow_write="/ /p/a /p/b /p/c")

    assert [made.access(Path("/p", name)) for name in "abc"] == ["write", "read", "read"]


def test_a_rule_that_changes_nothing_is_dropped():
    made = policy(work="/tmp /tmp/project /tmp/project/.git", run_data="/home/me/data")

    assert [str(rule.path) for rule in made.rules] == ["/tmp"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({}, "/home/me/.cargo/git"), ({"A": "/opt"}, "/opt/git"), ({"A": "relative"}, "/home/me/.cargo/git")],
)
def test_a_variable_moves_a_usual_path(variables, expected):
    assert expand(["$A/git|~/.cargo/git", "$UNSET"], variables, HOME) == [Path(expected)]


def test_an_agent_is_named_only_by_a_whole_word():
    script = 'exec /opt/bin/claude -p "$1"; cd ~/.codex; ls gemini/ aider.txt my-qwen; echo math.pi'

    assert named_in([script]) == {"claude"}
