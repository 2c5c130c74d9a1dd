import pickle

import pytest

from loopmode.core.events import MessageEnd, Text, ToolCall, ToolResult
from loopmode.stuck.detectors import Detectors
from tests.stuck.samples import edit, look, prose, say, step, turn

FAILURE = "FAILED tests/test_parser.py::test_nesting - AssertionError\n1 failed, 11 passed"
WORDS = prose(3000).split()


def alarms(events):
    return list(filter(None, map(Detectors().observe, events)))


def passing(n, wrote=None):
    return step("pytest -q", f"12 passed in 0.{n}s", wrote=wrote)


def padded(middle):
    return "\n".join([*WORDS, middle, *WORDS])


# The kind of the first alarm, the rounds that it may take, and one round.
STUCK = {
    "same call": ("repeated_call", 3, lambda n: step("cat a.txt", "hello")),
    "same empty search": ("repeated_call", 3, lambda n: step("grep -r foo .", error=True)),
    "timings": ("repeated_call", 3, lambda n: step("pytest", f"{FAILURE} in 1.{n}s at 0x7f3a9c{n}0", error=True)),
    "line order": ("repeated_call", 3, lambda n: step("make -j", "one\ntwo" if n % 2 else "two\none")),
    "new labels": ("repeated_call", 3, lambda n: step({"command": "ls", "description": WORDS[n]}, "a.txt")),
    "long result": ("repeated_call", 3, lambda n: step("make", padded("waiting"))),
    "short cycle": ("cycle", 6, lambda n: look(n % 2)),
    "long cycle": ("cycle", 64, lambda n: look(n % 32)),
    "no fixed order": ("cycle", 10, lambda n: look([0, 1, 2, 3, 1, 0, 3, 2, 0, 1][n])),
    "near-duplicates": (
        "failing_calls", 5,
        lambda n: step(f"tar --extract --level={n}x -f a.tar", f"tar: {n}x: invalid level, see --help", error=True),
    ),
    "edits that do not apply": (
        "failing_calls", 5,
        lambda n: step({"path": "a.py", "old": WORDS[n]}, "The text to replace was not found anywhere in a.py.",
                       name="edit", error=True),
    ),
    "edits that do not help": (
        "failing_edits", 5, lambda n: edit("a.py", WORDS[n], WORDS[n + 1]) + step("pytest", FAILURE, error=True),
    ),
    "edit and undo": ("undone_edits", 6, lambda n: edit("a.py", "xy"[n % 2], "yx"[n % 2])),
    "one answer to every question": (
        "nothing_new", 6, lambda n: step(WORDS[n], prose(100), name="search", wrote=False),
    ),
    "replies without a tool": ("no_tool", 6, lambda n: say("I will now edit the file.")),
    "empty replies": ("no_tool", 6, lambda n: [MessageEnd()]),
    "a wait without end": ("endless_wait", 60, lambda n: step("sleep 30; job status", "still running")),
}  # fmt: skip

# How many rounds, and one round. `w` is what the agent's shell says about `wrote`.
HEALTHY = {
    "polling": (200, lambda n, w: step("job status", f"{prose(500)}\n{n} of 200 done", wrote=w)),
    "polling a clock": (200, lambda n, w: step("job status", f"running for {n}s", wrote=w)),
    "polling a long log": (50, lambda n, w: step("cat log", padded(f"at {n}"), wrote=w)),
    "polling two things": (50, lambda n, w: step("tail log", f"at {n}", wrote=w) + step("pgrep job", "71", wrote=w)),
    "waiting": (40, lambda n, w: step("sleep 30 && job status", "still running", wrote=w)),
    "waiting apart": (20, lambda n, w: step("sleep 30", wrote=w) + step("job status", "still running", wrote=w)),
    "paging": (200, lambda n, w: step(f"sed -n {n}0,{n}9p a.csv", f"{n}0,0,0\n{n}1,0,0", wrote=w)),
    "migrating": (200, lambda n, w: edit(f"src/m{n}.py", "old", "new", wrote=w)),
    "migrating by script": (200, lambda n, w: step(f"migrate m{n}.py", "Done: 1 file changed. " * 3, wrote=w)),
    "migrating records": (200, lambda n, w: step(f"migrate --user {n}", "ok", wrote=w)),
    "migrating with a routine": (
        200, lambda n, w: step(f"migrate m{n}.py", wrote=w) + passing(n, w) + step("git add -A", wrote=True),
    ),
    "migrating while the build is broken": (
        200, lambda n, w: edit(f"m{n}.py", "old", "new") + step("make", "build failed", error=True, wrote=w),
    ),
    "edits that help": (
        40, lambda n, w: edit("a.py", WORDS[n], "") + step("pytest", f"{40 - n // 3} failed", error=True, wrote=w),
    ),
    "refactoring": (100, lambda n, w: edit("a.py", WORDS[n], "") + passing(n, w)),
    "refactoring in a shell": (100, lambda n, w: step(f"sed -i /{WORDS[n]}/d a.py") + passing(n, w)),
    "three empty searches": (3, lambda n, w: step(f"grep -rn {WORDS[n]} src", error=True, wrote=w)),
    "searching file by file": (50, lambda n, w: step(f"grep -n TODO m{n}.py", "exit code 1", error=True, wrote=w)),
    "messages closed twice": (50, lambda n, w: [MessageEnd(), *step(f"touch {n}", wrote=w)]),
    "tools that cannot be seen": (50, lambda n, w: say(prose(200, n))),
    "reports of progress": (50, lambda n, w: say(f"Migrated file {n}.")),
}  # fmt: skip


@pytest.mark.parametrize("name", STUCK)
def test_a_stuck_agent_is_caught_in_time(name):
    kind, rounds, make = STUCK[name]

    assert not alarms(turn(2, make))
    assert alarms(turn(rounds, make))[0].kind == kind


@pytest.mark.parametrize("name", HEALTHY)
@pytest.mark.parametrize("wrote", [None, False])
def test_repetitive_work_raises_no_alarm(name, wrote):
    rounds, make = HEALTHY[name]

    assert not alarms(turn(rounds, lambda n: make(n, wrote)))


def test_results_are_matched_to_parallel_calls_by_id():
    def batch(n):
        calls = [ToolCall(f"{n}{name}", "read", name) for name in "ab"]
        return calls + [ToolResult(call.id, call.args) for call in (calls if n % 2 else calls[::-1])]

    assert not alarms(turn(2, batch))
    assert alarms(turn(3, batch))


def test_results_of_unknown_calls_are_passed_over():
    assert not alarms(turn(20, lambda n: [ToolResult(str(n), "ok")]))


def test_the_evidence_names_the_call_briefly_and_cuts_no_word_in_half():
    (alarm,) = alarms(turn(3, lambda _: step({"command": "curl \x1b[31m-u\n" + "secret-" * 40}, "denied")))

    assert alarm.evidence.endswith("`bash curl -u …`")


def test_memory_does_not_grow_with_the_turn():
    detectors, sizes = Detectors(), []
    for n in range(1280):
        for event in [*look(n), ToolCall(f"lost{n}", "read", "x"), Text(prose(20, n))]:
            detectors.observe(event)
        if n % 640 == 639:
            sizes.append(len(pickle.dumps(detectors)))

    assert sizes[1] < sizes[0] * 1.1
