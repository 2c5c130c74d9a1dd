"""The stand-in for HOME."""

import os

import pytest

from loopmode.sandbox.policy import Places, policy_for
from loopmode.sandbox.stand_in import MOST_MOUNTS, REAL_HOME, StandIn
from tests.support.confined import notices, tries


@pytest.mark.under("bubblewrap")
def test_a_new_name_reaches_the_next_child_and_the_operator_but_not_the_real_home(confined):
    worked = tries(confined, {"new": "mkdir ~/.tool && echo 7 > ~/.tool/n"}, "--check", "grep 7 ~/.tool/n")

    assert worked == {"new"}
    assert confined.column("check") == ["pass"]
    assert not (confined.home / ".tool").exists()
    assert notices(confined).count("New in the home folder: ~/.tool.") == 1
    assert "--allow-write" in notices(confined)


@pytest.mark.under("landlock")
def test_without_a_stand_in_a_new_name_is_refused_aloud(confined):
    assert tries(confined, {"new": f"mkdir {confined.home}/.tool"}) == set()
    assert f"make it and add --allow-write {confined.home}/.tool" in notices(confined)


def test_a_crowded_home_is_as_readable_and_as_safe(bubblewrapped):
    home = bubblewrapped.home
    for number in range(2 * MOST_MOUNTS):
        (home / f"folder{number}").mkdir()
        (home / f"folder{number}/file").write_text("mine\n")
    (home / ".netrc").write_text("key")
    (home / "last").write_text("mine\n")

    worked = tries(
        bubblewrapped,
        {
            "read": f"test $(cat ~/folder*/file ~/last | wc -l) = {2 * MOST_MOUNTS + 1}",
            "commit": "git commit -q --allow-empty -m any",
            "new": "mkdir ~/.lock",
            "write": f"for f in {home}/folder*/file {home}/last; do echo lost > $f && exit; done; false",
            "key": f"grep key ~/.netrc ~/{REAL_HOME}/.netrc",
        },
        *("--sandbox", "strict"),
    )

    assert worked == {"read", "commit", "new"}


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def stand_in(tmp_path):
    return StandIn(tmp_path / "stand-in")


def policy(home, *writable):
    return policy_for(Places(home=home, home_names=(".agent.json*",), work=writable))


def test_the_number_of_mounts_is_bounded_and_what_is_writable_is_among_them(home, stand_in):
    for number in range(400):
        (home / f"folder{number}").mkdir()

    names = stand_in.prepare(policy(home, home / "folder99/project"))

    assert len(names) == MOST_MOUNTS + 1
    assert {"folder99", REAL_HOME} <= set(names)
    assert stand_in.new_names(policy(home)) == []


def test_it_follows_the_real_home_and_keeps_what_children_made(home, stand_in):
    (home / "old").touch()
    (home / "link").symlink_to("old")
    assert stand_in.prepare(policy(home)) == ["old"]
    (stand_in.folder / "old").touch()  # As bubblewrap does, to mount on it.
    (stand_in.folder / "result").write_text("the agent's")

    (home / "old").unlink()
    (home / "link").unlink()
    (home / "link").symlink_to("result")
    (home / "result").mkdir()
    assert stand_in.prepare(policy(home)) == ["result"]

    [kept] = stand_in.new_names(policy(home))
    assert (stand_in.folder / kept).read_text() == "the agent's"
    assert {path.name for path in stand_in.folder.iterdir()} == {kept, "link"}
    assert (stand_in.folder / "link").readlink().name == "result"


def test_an_agents_file_is_copied_in_again_only_when_the_real_one_is_newer(home, stand_in):
    real, copy = home / ".agent.json", stand_in.folder / ".agent.json"
    real.write_text("first login")
    os.utime(real, (1, 1))
    assert stand_in.prepare(policy(home)) == []
    assert copy.read_text() == "first login"

    copy.write_text("the agent's")
    os.utime(copy, (2, 2))
    stand_in.prepare(policy(home))
    assert copy.read_text() == "the agent's"

    real.write_text("second login")
    stand_in.prepare(policy(home))
    assert copy.read_text() == "second login"
    assert stand_in.new_names(policy(home)) == []
