import subprocess

import pytest

from loopmode.process.talk import communicate


def shell(command):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, shell=True, start_new_session=True, **pipes)


def test_it_gives_both_streams():
    with shell("cat; echo no >&2") as process:
        assert communicate(process, b"yes", 60) == (b"yes", b"no\n")


def test_a_timeout_ends_what_holds_the_pipes_too():
    with shell("sleep 600 & sleep 600") as process, pytest.raises(subprocess.TimeoutExpired):
        communicate(process, None, 0.05)
