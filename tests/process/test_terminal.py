import hashlib
import sys
import time

import pytest

from loopmode.process import stdin
from loopmode.process.spawn import shell
from tests.support.children import PYTHON, Brood, read

PROMPT = b"first line\n\n" + "é".encode() * 5_000 + b"\n" + b"x" * 1000 + b"\n" + b"yes\n" * 20_000


@pytest.fixture
def spawn(spawner, tmp_path, env, monkeypatch):
    monkeypatch.setattr(stdin, "QUESTION_SECONDS", 0.3)

    def start(command, prompt=b""):
        child = spawner.spawn(shell(command) if isinstance(command, str) else command, cwd=tmp_path, env=env, pty=True)
        child.send(prompt)
        child.close_input()
        return child

    return start


def test_it_has_a_terminal_of_its_own(spawn):
    with spawn("test -t 0 && test -t 1 && echo yes > /dev/tty; exit 5") as child:
        assert read(child) == (b"yes\r\n", 5)


def test_a_missing_program_raises(spawn):
    with pytest.raises(FileNotFoundError):
        spawn(["no-such-program"])


def test_a_long_prompt_arrives_whole_and_is_not_echoed(spawn):
    program = "import sys, hashlib; print(hashlib.md5(sys.stdin.buffer.read()).hexdigest())"
    with spawn([*PYTHON, "-c", program], PROMPT) as child:
        assert read(child) == (hashlib.md5(PROMPT).hexdigest().encode() + b"\r\n", 0)


def test_a_long_line_reaches_a_raw_reader_unchanged(spawn, tmp_path):
    with spawn("stty raw; head -c 10000 > got", b"x" * 10_000) as child:
        assert read(child)[1] == 0
    assert (tmp_path / "got").read_bytes() == b"x" * 10_000


def test_control_keys_in_a_prompt_do_nothing(spawn):
    with spawn("cat", b"a\x03b\x04c\x15d\x1ae\x7f") as child:
        assert read(child) == (b"abcde\r\n", 0)


@pytest.mark.parametrize(
    ("before", "prompt"),
    [
        ("", b""),
        ("", b"yes\nyes\n"),
        ("read task;", b"task\n\nyes\n"),
        ("cat > /dev/null;", PROMPT),
        ("stty raw;", b"y"),
    ],
    ids=["no prompt", "before the prompt", "after one line", "after the prompt", "raw"],
)
def test_a_question_is_detected_and_never_answered(spawn, tmp_path, before, prompt):
    with spawn(f"{before} printf 'Delete everything? [Y/n] '; read answer; touch answered", prompt) as child:
        assert read(child, until=lambda _: child.awaits_input())[1] is None
    assert not (tmp_path / "answered").exists()


def test_a_menu_with_a_blinking_cursor_is_a_question(spawn, tmp_path):
    menu = r"stty raw; printf 'Run it?\n> 1. Yes\n  2. No, stop\nEsc cancels'"
    blink = r"while sleep 0.05; do printf '\033[?25h'; done"
    with spawn(f"{menu}; {blink} & head -c 1 > answer", b"1\n") as child:
        assert read(child, until=lambda _: child.awaits_input())[1] is None
    assert (tmp_path / "answer").read_text() == ""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a waiting reader")
def test_a_waiting_reader_is_a_question_in_any_words(spawn):
    with spawn("echo Welche Datei; read name") as child:
        assert read(child, until=lambda _: child.awaits_input())[1] is None


def test_quiet_work_is_no_question(spawn):
    with spawn("printf 'What could be wrong?'; sleep 600") as child:
        read(child, until=bool)
        until = time.monotonic() + 2 * stdin.QUESTION_SECONDS
        read(child, until=lambda _: time.monotonic() > until)
        assert not child.awaits_input()


def test_no_descendant_is_left(spawn, tmp_path):
    brood = Brood(tmp_path, stays=True)
    with spawn(brood.argv):
        brood.wait()
    assert brood.alive() == []
