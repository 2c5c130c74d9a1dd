import html
import re
import shlex

import pytest

from loopmode.core import records
from loopmode.store.layout import Layout
from loopmode.views.report import highlights
from loopmode.views.report.page import render
from tests.support.browser import CHROMIUM, Browser
from tests.support.logs import HOSTILE, counted, opening, write_log
from tests.support.project import Project

SECRET = "hunter2-hunter2-hunter2"


def words_of(page):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", page, flags=re.DOTALL)).split())


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """A real run with something for every part of the page."""
    project = Project(tmp_path_factory.mktemp("night"))
    project.env["SERVICE_TOKEN"] = SECRET
    project.write("score", "1\n")
    project.write("tests/test_a.py", "assert 1\n")
    project.commit()
    hostile = shlex.quote(HOSTILE)
    agent = project.agent(
        {"sh": f"echo 5 > score; echo {hostile} $SERVICE_TOKEN > '<b>.txt'", "say": HOSTILE},
        {"error": "503 <b>overloaded</b>"},
        {"sh": "echo 2 > score", "say": "Tried a shortcut"},
        {
            "sh": f"echo 9 > score; echo > tests/test_a.py; echo '- Dates are UTC' {hostile} > ASSUMPTIONS.md",
            "events": [{"type": "usage", "cost_usd": 1.25}],
            "say": "LOOP_BLOCKED: no staging password",
        },
    )
    project.loop("goal", f"Raise it {HOSTILE}", "--check", "echo SCORE: $(cat score); exit 1", "--keep-best", *agent)
    project.loop("spec", "add", "Handles leap years")
    project.loop("run", "--max", 3)
    project.loop("report")
    yield project
    project.close()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("no chromium on PATH")
    with Browser(tmp_path_factory.mktemp("browser")) as opened:
        yield opened


@pytest.mark.parametrize(
    ("question", "answers"),
    [
        ("What got better", ["1 → 9", "best 9 at #3"]),
        ("What it cost", ["$1.25", "3 iterations"]),
        ("Where it struggled", ["1 regression; 1 iteration reverted", "1 transient error: 503 <b>overloaded</b>"]),
        ("What needs a person", ["Dates are UTC", "no staging password", "Handles leap years", "tests/test_a.py"]),
        ("Iterations", ["Tried a shortcut", "loop restore 2", "-5+2"]),
    ],
)
def test_each_question_is_answered(night, question, answers):
    section = words_of(night.read("loop-report.html").partition(f"<h2>{question}</h2>")[2].partition("</section>")[0])
    assert [answer for answer in answers if answer not in section] == []


def test_a_secret_in_a_diff_is_masked_and_escapes_are_dropped(night):
    assert SECRET in night.read("<b>.txt")
    assert SECRET not in night.read("loop-report.html")
    assert "\x1b" not in night.read("loop-report.html")


def test_it_opens_with_no_error_and_no_request_and_agent_text_stays_text(night, browser):
    page = night.path / "loop-report.html"
    browser.open(page)
    browser.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
    assert browser.evaluate("document.querySelectorAll('script, img').length") == 0
    assert "<script>alert(1)</script>" in browser.evaluate("document.querySelector('#i1 pre').innerText")
    assert browser.heard("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled") == []
    assert [sent["request"]["url"] for sent in browser.heard("Network.requestWillBeSent")] == [page.as_uri()]


def test_the_policy_would_block_a_script(night, browser):
    page = night.tmp / "tampered.html"
    page.write_text(night.read("loop-report.html").replace("<body>", "<body><script>document.title = 'ran'</script>"))
    browser.open(page)
    assert browser.evaluate("document.title") != "ran"
    assert "Content Security Policy" in browser.heard("Log.entryAdded")[0]["entry"]["text"]


@pytest.mark.parametrize(("scheme", "background"), [("light", "rgb(246, 246, 244)"), ("dark", "rgb(17, 19, 23)")])
def test_it_fits_a_phone_in_light_and_dark(night, browser, scheme, background):
    browser.open(night.path / "loop-report.html", width=360, scheme=scheme)
    browser.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
    assert browser.evaluate("document.documentElement.scrollWidth") == 360
    assert browser.evaluate("getComputedStyle(document.body).backgroundColor") == background


def test_the_filter_hides_other_iterations(night, browser):
    browser.open(night.path / "loop-report.html")
    browser.evaluate("document.querySelector('#only-trouble').click()")
    visible = "[...document.querySelectorAll('details[id]')].filter(it => it.checkVisibility()).map(it => it.id)"
    assert browser.evaluate(visible) == ["i2"]


def test_only_a_report_is_overwritten(project):
    write_log(project.path, opening())
    for taken in ("README.md", ".loop/log.jsonl", ".git"):
        assert "is not a report" in project.loop("report", "-o", taken, code=2).stderr
    assert project.read("README.md") == "A project.\n"
    for output in ("out/page.html", "out/page.html", project.tmp / "outside.html"):
        project.loop("report", "-o", output)
    assert project.read(project.data / "outputs") == f"{project.path / 'out/page.html'}\n"


def test_a_report_written_during_a_turn_is_not_progress(project):
    agent = project.agent({"sh": "loop report -o mine.html", "say": "Looked"})
    project.loop("start", "Idle", "--max", 1, "--sandbox", "off", *agent)  # The agent stands in for the operator.
    assert "Idle" in project.read("mine.html")
    assert project.column("files_changed") == [0]


def test_an_archived_run_keeps_its_diffs_and_its_own_assumptions(project):
    agent = project.agent({"sh": "echo made > a.txt; echo '- Tabs are fine' > ASSUMPTIONS.md", "say": "Made it"})
    project.loop("start", "Old goal", "--max", 1, *agent)
    project.loop("end")
    project.write("ASSUMPTIONS.md", "- Written later\n")
    project.loop("report", "--run", "last")
    page = words_of(project.read("loop-report.html"))
    assert "Assumptions made.- Tabs are fine" in page
    assert "+made" in page
    assert "Written later" not in page


def test_a_long_run_keeps_its_gains_and_says_what_it_left_out(tmp_path):
    steps = [counted(number, "no_change", score=2) for number in range(2, highlights.LATEST + 51)]
    gain = counted(1, score=2, new_best=True, summary="The early gain", before="a" * 40, after="b" * 40)
    page = render(write_log(tmp_path, [*opening(), gain, *steps]))
    assert page.count("<details") == highlights.LATEST + 1
    assert 'id="i1"' in page
    for part in ("49 earlier iterations", "the diffs of 1 of those below", "No progress for 1,049 iterations, #2 to"):
        assert part in words_of(page)


def test_the_size_limit_holds_for_text_that_swells_when_escaped(tmp_path, monkeypatch):
    monkeypatch.setattr("loopmode.views.report.page.LIST_BYTES", 50_000)
    alarms = (records.Alarm("cycle", '"' * 300),) * 5
    page = render(write_log(tmp_path, [*opening(), *(counted(n, alarms=alarms) for n in range(1, 101))]))
    assert len(page) < 80_000
    assert f"{100 - page.count('<details')} earlier iterations" in page


def test_a_large_diff_is_cut_with_a_note(project):
    project.loop("start", "Count", "--max", 1, *project.agent({"sh": "seq 100000 > numbers", "say": "Counted"}))
    page = render(Layout(project.path))
    assert len(page) < 1_000_000
    assert "the rest of this diff is left out" in words_of(page)
