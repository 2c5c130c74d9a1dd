import re
import signal
import time

import pytest

from loopmode.core import records
from loopmode.steering.queue_file import editing_queue, stored_queue
from loopmode.store import inbox, lock
from loopmode.views.live import feed
from tests.support.logs import HOSTILE, append, failure, iteration, opening, write_log
from tests.support.project import LOOP, wait_for
from tests.support.screen import Screen

COLOUR = re.compile(rb"\x1b\[(?:\d+;)*[349]\d[;m]")


@pytest.fixture
def layout(project):
    """A run in its third turn. The test stands in for the runner."""
    steps = [*iteration(1, score=5, check="fail", new_best=True, cost_usd=1), *iteration(2, "regression", score=3)]
    made = write_log(project.path, [*opening(steers=True), *steps, iteration(3)[0]], start=time.time() - 20)
    doing(made, words="Reading the lexer.", tool="bash pytest -q", spend=records.Spend(cost_usd=0.5))
    with lock.hold(project.path):
        yield made


def doing(layout, **fields):
    inbox.activity(layout).write(inbox.Activity(iteration=3, started_at=time.time(), **fields))


def queued(layout):
    return [(row.lane, row.text, row.now) for row in stored_queue(layout).read().rows]


def test_everything_fits_in_80_by_24_and_follows_the_run(project, layout):
    with editing_queue(layout) as queue:
        queue.add("follow_up", "Then write the docs")
    with Screen(project, "watch") as screen:
        screen.shows("WORKING", "iteration 3", "Make it work", "$1.50", "best 5 at #1", "█", "regression")
        screen.shows("Reading the lexer.", "bash pytest -q", "Then write the docs", "s steer", "q quit")
        assert COLOUR.search(screen.raw)
        doing(layout, words="Now the parser.")
        screen.shows("Now the parser.")
        append(layout, [*iteration(3)[1:], records.Stop(phase="done", reason="the check passes")])
        screen.shows("DONE", "the check passes", "loop report")


def test_typed_messages_reach_their_lanes(project, layout):
    with Screen(project, "watch") as screen:
        screen.shows("s steer")
        screen.press("sskip OAuthx\x7f\x1b[A fór nope\x17now\r")
        screen.shows("Row 1: It reaches the agent in this turn")
        screen.press("awrite docs\r")
        screen.shows("Row 2: It goes after the 1 row ahead of it.")
        screen.press("idrop that\r")
        screen.shows("Row 3: The turn is interrupted now")
        screen.press("snever mind")
        screen.shows("Steer: never mind")
        screen.press("\x1b")
        screen.shows("s steer")
        screen.press("s/model\r")
        screen.shows("Not sent: /model needs a model")
    assert queued(layout) == [
        ("steer", "skip OAuth fór now", False),
        ("follow_up", "write docs", False),
        ("steer", "drop that", True),
    ]


def test_pasted_text_is_never_taken_for_keys(project, layout):
    with Screen(project, "watch") as screen:
        screen.shows("s steer")
        screen.press("\x1b[200~fxyq\x1b[201~s\x1b[200~one\nfix two\x1b[201~\r")
        screen.shows("Row 1")
    assert queued(layout) == [("steer", "one\nfix two", False)]
    assert inbox.take(layout) == []


def test_a_typed_secret_is_masked(project, layout):
    with Screen(project, "watch") as screen:
        screen.shows("s steer")
        screen.press(f"suse ghp_{'a1' * 15}\r")
        screen.shows("Row 1")
    assert queued(layout) == [("steer", "use [masked]", False)]


def test_ending_the_run_asks_first(project, layout):
    with Screen(project, "watch") as screen:
        screen.shows("x stop")
        screen.press("xnfnfy")
        screen.shows("stops after this iteration")
        screen.press("xy")
        screen.shows("Stopping.")
    assert [request.kind for request in inbox.take(layout)] == ["finish", "stop"]


def test_a_wait_counts_down_and_can_be_cut_short(project, layout):
    append(layout, failure(3, "limit", message="Weekly limit", wait_seconds=600)[1:], start=time.time())
    with Screen(project, "watch") as screen:
        screen.shows("WAITING", "usage limit: Weekly limit", "left, until", "r retry now")
        first = re.search(r"\S+ left", screen.text)[0]
        wait_for(lambda: first not in screen.text)
        screen.press("r")
        assert wait_for(lambda: inbox.take(layout)) == [inbox.Request("retry")]


@pytest.mark.parametrize(("leave", "code"), [("q", 0), ("\x03", 0), ("\x1a\x1c\x13q", 0), (signal.SIGTERM, 143)])
def test_leaving_restores_the_terminal_and_leaves_the_run_alone(project, layout, leave, code):
    with Screen(project, "watch") as screen:
        screen.shows("q quit")
        assert not screen.restored()
        screen.press(leave) if isinstance(leave, str) else screen.process.send_signal(leave)
        assert screen.exit_code() == code
        assert screen.restored()
    assert inbox.take(layout) == []


def test_the_layout_follows_a_resize(project, layout):
    with Screen(project, "watch") as screen:
        screen.shows("q quit")
        for columns, rows in ((140, 45), (40, 10), (80, 24)):
            screen.resize(columns, rows)
            wait_for(lambda: "s steer" in screen.lines[-1] and max(map(len, screen.lines)) == columns - 1)  # noqa: B023
            assert "WORKING" in screen.lines[0]


def test_no_color_has_none_and_outcomes_can_still_be_told_apart(project, layout):
    with Screen(project, "watch", env={"NO_COLOR": "1"}) as screen:
        screen.shows("q quit", "o  +  -")
        assert not COLOUR.search(screen.raw)


def test_markup_and_escapes_show_as_text(project, layout):
    doing(layout, words=HOSTILE, tool=HOSTILE)
    append(layout, [records.Notice(message=HOSTILE)])
    with Screen(project, "watch", size=(160, 24)) as screen:
        screen.shows("q quit", "Make it work")
        assert screen.text.count("[bold red]x[/] [/oops]") == 3
        assert screen.display.title == ""


def test_attaching_reads_only_the_end_of_a_long_log(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "LOOK_BACK_BYTES", 20_000)
    steps = [record for number in range(1, 201) for record in iteration(number, cost_usd=1)]
    attached = feed.Feed(write_log(tmp_path, [*opening(), *steps]))
    assert attached.read().spend.cost_usd == 200
    assert 150 < attached.recent.bars[0].iteration < attached.recent.bars[-1].iteration == 200


def test_keys_steer_and_stop_a_real_run(project):
    agent = project.agent({"say": "Looking around.", "hang": True})
    with Screen(project, "start", "Tidy up", *agent) as screen:
        screen.shows("WORKING", "Looking around.")
        screen.press("iuse tabs\r")
        wait_for(lambda: screen.lines and any("use tabs" in prompt for prompt in project.prompts()))
        screen.press("xy")
        assert screen.exit_code() == 0
        assert screen.restored()
        assert b"loop resume" in screen.raw.rpartition(b"\x1b[?1049l")[2]
    assert project.status()["phase"] == "stopped"


def test_the_totals_stay_on_the_screen_after_the_view(project):
    flags = (
        "--check",
        "echo SCORE: $(cat n); exit 1",
        "--max",
        2,
        *project.agent({"sh": "echo $TURN > n", "say": "Up"}),
    )
    with Screen(project, "start", "Count", *flags) as screen:
        assert screen.exit_code() == 0
        assert "2 iterations · score 2 · best 2 at #2" in screen.raw.rpartition(b"\x1b[?1049l")[2].decode()


def test_ctrl_c_stops_a_real_run_and_restores_the_terminal(project):
    with Screen(project, "start", "Tidy up", *project.agent({"hang": True})) as screen:
        screen.shows("WORKING")
        screen.press("\x03")
        assert screen.exit_code() == 130
        assert screen.restored()
    assert project.status()["phase"] == "stopped"


def test_closing_the_window_interrupts_a_real_run(project):
    with Screen(project, "start", "Tidy up", *project.agent({"hang": True})) as screen:
        screen.shows("WORKING")
        screen.hang_up()
        assert screen.process.wait(60) == 129
    assert project.status()["stop_reason"] == "SIGHUP"


def test_a_stalled_terminal_does_not_hold_up_a_stop(project):
    with Screen(project, "start", "Tidy up", *project.agent({"hang": True})) as screen:
        screen.shows("WORKING")
        screen.stall()
        project.loop("stop")
        assert screen.process.wait(60) == 0


def test_a_background_job_prints_lines_and_is_not_stopped(project):
    shell = ("bash", "-m", "-c", '"$@" & wait $!', "bash", LOOP)
    with Screen(project, "start", "Tidy up", "--max", 1, *project.agent({"say": "Tidied"}), command=shell) as screen:
        assert screen.exit_code() == 0
        assert b"Tidied" in screen.raw
        assert b"\x1b[?1049h" not in screen.raw
