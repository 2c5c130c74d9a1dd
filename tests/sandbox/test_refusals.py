import json

import pytest

from loopmode.sandbox.notices import UNNAMED, Notices
from loopmode.sandbox.policy import Places, policy_for
from loopmode.sandbox.refusals import MOST_READ, Refusal, RefusalReader

MESSAGES = [
    ("bubblewrap", "touch: cannot touch '/a/b c': Read-only file system", "/a/b c"),
    ("bubblewrap", "mkdir: cannot create directory ‘/a/b’: Read-only file system", "/a/b"),
    ("bubblewrap", "/bin/sh: 1: cannot create /a/b: Read-only file system", "/a/b"),
    ("bubblewrap", "OSError: [Errno 30] Read-only file system: '/a/b'", "/a/b"),
    ("bubblewrap", "Error: EROFS: read-only file system, open '/a/b'", "/a/b"),
    ("bubblewrap", "open /a/b: read-only file system", "/a/b"),
    ("bubblewrap", "error: failed to create directory `/a/b`: Read-only file system (os error 30)", "/a/b"),
    ("bubblewrap", "rm: cannot remove '/a/b': Device or resource busy", "/a/b"),
    ("bubblewrap", "Error: EBUSY: resource busy or locked, unlink '/a/b'", "/a/b"),
    ("bubblewrap", "  Read-only file system (os error 30)", None),
    ("landlock", "bash: line 1: /a/b: Permission denied", "/a/b"),
    ("landlock", "PermissionError: [Errno 13] Permission denied: '/a/b'", "/a/b"),
]


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(("mechanism", "message", "path"), MESSAGES)
def test_the_path_is_found_once_wherever_the_output_is_cut(mechanism, message, path, as_json):
    text = f"{'x' * 500}\n{message}\n{'y' * 500}"
    data = (json.dumps({"output": text}) if as_json else text).encode()
    for cut in range(490, len(data) - 490):
        reader = RefusalReader(mechanism)
        found = [*reader.feed(data[:cut]), *reader.feed(data[cut:]), *reader.feed(b"")]
        assert [refusal.path for refusal in found] == [path]


def test_a_flood_of_errors_is_not_read_to_its_end():
    assert len(RefusalReader("landlock").feed(b"/a: Permission denied\n" * 100_000)) == MOST_READ


def test_only_the_sandboxs_own_refusals_are_told_and_each_folder_once(tmp_path):
    project, data, told = tmp_path / "project", tmp_path / "home/data", []
    data.mkdir(parents=True)
    policy, notices = policy_for(Places(home=tmp_path / "home", work=(project,))), Notices(told.append)

    for path in (f"{project}/script", "script", None, "/proc/1/mem", "~/data/a", f"{data}/b"):
        notices.refused(Refusal(path, is_certain=False), policy, project)
    for path in (f"{project}/a", None, "after-a-cd"):
        notices.refused(Refusal(path, is_certain=True), policy, project)

    assert told == [
        f"The sandbox refused a write to {data}/a. If the work needs that, add --allow-write {data}",
        UNNAMED,
    ]
