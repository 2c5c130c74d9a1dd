import json
import resource
import shutil
import signal

import pytest

from loopmode.core.events import End, MessageEnd, Text, Thinking, ToolCall, ToolResult, Usage
from loopmode.core.settings import Settings
from loopmode.memory import notes, transcript_files
from loopmode.memory.pruning import PRUNED
from loopmode.memory.transcript import EDGE, MARGIN, Transcripts
from tests.support.past import SECRET, fact


def kinds(past, iteration):
    return [(record.id, record.kind) for record in transcript_files.read(past.layout, iteration)]


def test_records_are_numbered_within_their_iteration(past):
    past.iterate(tell=("steer", "Be brief"))
    assert past.transcripts.add("check", "pass") == "1.5"
    assert [kind for _, kind in kinds(past, 1)] == ["operator", "tool_call", "tool_result", "message", "check"]
    past.transcripts.begin(2)
    assert past.transcripts.add("runner", "hello") == "2.1"


def test_numbering_survives_a_crash_that_tore_a_line(past):
    past.iterate()
    with transcript_files.path(past.layout, 1).open("a") as page:
        page.write('{"type":"text","te')
    past.restart()
    past.transcripts.begin(1)
    assert past.transcripts.add("check", "after the crash") == "1.4"
    assert [found.id for found in past.search("after the crash")] == ["1.4"]


@pytest.mark.parametrize("kind", [Text, Thinking])
def test_a_secret_is_masked_wherever_the_stream_is_cut(past, kind):
    for cut in range(1, len(SECRET)):
        past.play(kind(f"key {SECRET[:cut]}"), Usage(1, 1), kind(f"{SECRET[cut:]} end"), MessageEnd())
    past.play(ToolCall("1", "bash", {"env": [{"x": SECRET}]}), ToolResult("1", SECRET))
    past.transcripts.add("check", SECRET)
    assert "hunter" not in past.on_disk()
    assert "battery" not in past.on_disk()


@pytest.mark.parametrize("cut", [EDGE, EDGE + MARGIN])
def test_clipping_leaves_no_half_of_a_secret(past, cut):
    edge = " " * (cut - 14)
    past.play(ToolResult("1", f"{edge}{SECRET}{' ' * 3 * EDGE}{SECRET}{edge}"))
    assert "characters not kept" in past.read("0.1")
    assert "hunter" not in past.on_disk()
    assert "battery" not in past.on_disk()


def test_a_long_message_keeps_both_ends(past):
    past.play(Text("first "), *(Text("x" * 1000) for _ in range(2000)), Text(" last"))
    past.transcripts.flush()
    text = past.read("0.1")
    assert text.startswith("first ") and text.endswith(" last")
    assert f"{2_000_011 - 2 * EDGE:,} characters not kept" in text


def test_a_flood_is_capped_and_the_final_reply_is_kept(past):
    past.restart(transcript_turn_mb=0.01)
    past.transcripts.begin(1)
    for number in range(100):
        past.play(Text(f"step {number}"), ToolCall("1", "bash", "yes"), ToolResult("1", "y" * 1000))
    past.play(Text("the final "), Text("reply"), MessageEnd(), End())
    past.transcripts.flush()
    *_, count, reply = transcript_files.read(past.layout, 1)
    assert len(past.on_disk()) < 11_000
    assert "events not kept" in count.text
    assert reply.text == "the final reply"
    past.transcripts.begin(2)
    past.play(ToolResult("1", "the next turn has its own cap"))
    assert past.read("2.1") == "the next turn has its own cap"


def test_the_total_cap_takes_the_oldest_tool_output_and_spares_what_is_cited(past):
    for number in range(1, 11):
        past.iterate(output=f"output-{number}. " + "y" * 10_000)
    past.checkpoint(lambda _: {"failed": [fact("It failed", "1.2")]})
    notes.add(past.layout, "failed", "So did this", sources=["2.2"])
    past.restart(transcript_total_mb=0.06)
    past.restart()
    assert len(past.on_disk()) <= 60_000
    assert [past.read(f"{number}.2") == PRUNED for number in (1, 2, 3, 4, 10)] == [False, False, True, True, False]
    assert past.read("3.3") == "Worked on it."
    assert past.search("output-3.") == []
    assert [found.id for found in past.search("output-1.")] == ["1.2"]
    assert past.checkpointer().verify() is None


def test_the_total_cap_holds_without_tool_output_and_spares_the_operator(past):
    past.iterate(tell=("steer", "Be brief"), say="z" * 10_000)
    for _ in range(9):
        past.iterate(say="z" * 10_000)
    past.restart(transcript_total_mb=0.03)
    past.restart()
    assert len(past.on_disk()) <= 30_000
    assert kinds(past, 1) == [("1.1", "operator")]


@pytest.mark.parametrize("ending", [(), (MessageEnd(), Usage(1, 1), End("repetition"))])
def test_runaway_text_is_there_for_inspect_and_for_nothing_else(past, project, ending):
    past.transcripts.begin(1)
    past.play(*[Text("Let me check that again. ")] * 500, *ending)
    past.transcripts.drop_message()
    assert past.search("check that again") == []
    assert kinds(past, 1) == [("1.1", "runner")]
    assert json.loads(project.loop("inspect", transcript_files.path(past.layout, 1), "--json").stdout)["alarms"]


def test_inspect_finds_a_tool_loop_in_a_transcript(past, project):
    past.iterate(tell=("steer", "Be brief"))
    past.play(*[ToolCall("1", "bash", {"command": "make"}), ToolResult("1", "no rule", error=True)] * 8)
    assert json.loads(project.loop("inspect", transcript_files.path(past.layout, 1), "--json").stdout)["alarms"]


def test_what_a_full_disk_refuses_is_written_later_under_the_same_ids(past):
    past.iterate()
    past.restart()
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(past.on_disk()) + 10, limits[1]))
    try:
        ids = [past.transcripts.add("check", f"result {number}") for number in range(3)]
        written = len(kinds(past, 1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    past.transcripts.flush()
    assert (ids, written) == (["1.4", "1.5", "1.6"], 3)
    assert [past.read(record_id) for record_id in ids] == ["result 0", "result 1", "result 2"]


def test_the_operator_is_told_when_pruning_fails(past):
    notices = []
    past.layout.search_index.mkdir()
    Transcripts(past.layout, Settings, past.mask, notice=notices.append).close()
    assert len(notices) == 1
    assert "transcript_total_mb" in notices[0] and "unable to open" in notices[0]


def test_it_carries_on_when_its_folder_is_deleted(past):
    past.iterate()
    shutil.rmtree(past.layout.data)
    assert past.transcripts.add("check", "while it was gone") == "1.4"
    past.layout.create()
    past.transcripts.recreate()
    assert [found.id for found in past.search("while it was gone")] == ["1.4"]
