import json

import pytest

from loopmode.agents.events import to_json
from loopmode.core.events import End
from tests.stuck.samples import look, step, turn


def lines(events):
    return [json.dumps(to_json(event)) for event in events]


def loop_of(count, command="cat a.txt"):
    return lines(turn(count, lambda _: step(command, "hello")))


def alarm_lines(project, *args):
    reports = map(json.loads, project.loop("inspect", "--json", *args).stdout.splitlines())
    return [(report["file"], [alarm["line"] for alarm in report["alarms"]]) for report in reports]


def test_every_alarm_of_each_file_is_reported_with_its_line(project):
    stuck = loop_of(5)
    files = {
        "./stuck.jsonl": "\n".join(stuck),
        "healthy.jsonl": "\n".join(lines(turn(9, look))),
        "empty.jsonl": "",
        "windows.jsonl": "\ufeff" + "\r\n".join(stuck[1:]) + "\r\n",
        "damaged.jsonl": "\n".join(["", '{"type": "te', "[1]", "x" * 200_000, *stuck, '{"type": "tool_call"']),
        "turns.jsonl": "\n".join((loop_of(2) + lines([End()])) * 3),
    }
    for name, text in files.items():
        project.write(name, text)

    expected = [[9, 12, 15], [], [], [8, 11, 14], [13, 16, 19], []]
    assert alarm_lines(project, *files) == list(zip(files, expected, strict=True))


def test_the_account_is_readable_masked_and_harmless_to_a_terminal(project):
    project.write("a.jsonl", "\n".join(loop_of(5, "login \x1b[2J[bold]hunter2-hunter2-hunter2")))

    shown = project.loop("inspect", "a.jsonl", env={"MY_API_KEY": "hunter2-hunter2-hunter2"}).stdout

    assert "line 9: repeated_call, and 2 more up to line 15" in shown
    assert "`bash login [bold]" in shown
    assert "3 alarms in 15 lines." in shown
    assert "hunter2" not in shown and "\x1b" not in shown


def test_raw_output_is_read_through_its_protocol(project):
    project.write("out.txt", "I will try that once more.\n" * 60)

    ((_, found),) = alarm_lines(project, "out.txt", "--protocol", "text")

    assert found
    assert "--protocol" in project.loop("inspect", "out.txt").stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [(["missing.jsonl"], "cannot read"), (["."], "is a folder"), (["--protocol", "nope"], "Choose from: text")],
)
def test_bad_input_is_refused_before_anything_is_printed(project, args, cause):
    done = project.loop("inspect", "README.md", *args, code=2)

    assert cause in done.stderr
    assert not done.stdout
