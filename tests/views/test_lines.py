import pytest

from loopmode.core import records
from loopmode.core.records import Entry
from loopmode.views import words
from loopmode.views.lines import describe, lines_for
from loopmode.views.progress import first_snapshot
from tests.support.logs import HOSTILE, MIDNIGHT, counted, failure


def said(record):
    return describe(Entry(MIDNIGHT, record))


def test_an_iteration_gives_its_result_and_every_line_has_the_time():
    it = counted(3, score=12, new_best=True, check="fail", files_changed=2, seconds=75, cost_usd=0.5, summary="Did it")
    when = words.local(MIDNIGHT)
    assert said(it).splitlines() == [
        f"{when}  progress    #3 score 12 (new best) · check fails · 2 files · 1m15s · $0.50",
        f"{when}              Did it",
    ]


def test_a_regression_says_what_got_worse_and_that_it_was_reverted():
    text = said(counted(7, "regression", score=4, reverted=True, regression="9 to 4"))
    assert "#7 score 4 · reverted" in text
    assert "9 to 4" in text


def test_a_wait_gives_the_wake_time_and_the_reset():
    text = said(failure(1, "limit", wait_seconds=3600, reset_at=MIDNIGHT + 200_000)[-1])
    assert f"1h, until {words.clock(MIDNIGHT + 3600, MIDNIGHT)}" in text
    assert f"resets at {words.local(MIDNIGHT + 200_000, '%a %d %b %H:%M')}" in text


def test_a_fatal_failure_gives_the_fix():
    assert "Log in again." in said(failure(1, "fatal", fix="Log in again.")[-1])


def test_a_notice_that_quotes_a_file_keeps_its_layout_except_in_the_live_view():
    notice = records.Notice(message="check.sh:\r\nif true; then\n  \x1b[31mexit 1")
    margin = len(f"{words.local(MIDNIGHT)}  notice      ")
    assert [line[margin:] for line in said(notice).splitlines()] == ["check.sh:", "if true; then", "  exit 1"]
    assert [line.text for line in lines_for(Entry(MIDNIGHT, notice))] == ["check.sh:"]


def test_a_start_announces_its_settings():
    assert "budgets     no limit" in said(records.Start(pid=1, agent="pi", about={"budgets": "no limit"}))


def test_the_closing_message_lists_edited_tests():
    assert "tests/test_a.py" in said(records.Stop(phase="done", reason="ok", edited_tests=("tests/test_a.py",)))


def test_a_used_up_budget_says_that_it_must_be_raised():
    stop = records.Stop(phase="paused", reason="--max-cost 5 is used up", budget="--max-cost")
    assert "with a higher --max-cost" in said(stop)


@pytest.mark.parametrize(
    "record", [records.TurnEnd(iteration=1), records.Baseline(tree=""), records.Dropped(iteration=1)]
)
def test_a_record_with_no_news_is_not_shown(record):
    assert said(record) is None


def test_agent_text_can_neither_drive_the_terminal_nor_forge_a_line():
    lines = said(counted(1, summary=f"{HOSTILE}\n2026-01-01 00:00:00  done")).splitlines()
    assert len(lines) == 2
    assert lines[1].isprintable()
    assert "[bold red]x[/]" in lines[1]


def test_a_first_snapshot_prints_a_few_lines_and_a_quick_one_none(capsys):
    with first_snapshot():
        pass
    assert capsys.readouterr().out == ""
    with first_snapshot() as report:
        for done in range(0, 50_001, 500):
            report(done, 50_000)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 5
    assert lines[-1].endswith("50,000 of 50,000 files")
