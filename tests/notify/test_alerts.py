import json
import sys

import pytest

from loopmode.core.errors import UsageError
from loopmode.core.records import Entry, Failed, Failure, Iteration, Notice, Stop, TurnEnd, TurnStart
from loopmode.core.settings import Settings
from loopmode.notify import send
from loopmode.notify.alerts import AlertPicker
from tests.support.children import is_alive
from tests.support.inbox_server import receiving
from tests.support.project import wait_for

DONE = Stop(phase="done", reason="the check passes")


def iteration(**fields):
    return Iteration(iteration=1, reason="first", outcome="progress", agent="a", **fields)


def turn(kind=None, fallback=False):
    yield TurnStart(iteration=1, agent="a", fallback=fallback)
    yield TurnEnd(iteration=1, failure=kind and Failure(kind, "no"))
    if kind:
        yield Failed(iteration=1, kind=kind, message="no", wait_seconds=1, reset_at=2e9)


def picked(*records):
    picker = AlertPicker()
    return [alert["event"] for record in records for alert in picker.pick(Entry(0, record))]


def test_which_records_are_alerts():
    assert picked(iteration(score=1), Notice(message="m"), Stop(phase="new", reason="r"), *turn("transient")) == []
    assert picked(iteration(score=0, new_best=True), DONE) == ["new-best", "done"]
    assert picked(*(Stop(phase=phase, reason="r") for phase in ("paused", "stopped", "interrupted"))) == ["stopped"] * 3
    notices = (Notice(message="m", alert=alert) for alert in ("stuck", "fatal", "check", "disk"))
    assert picked(*notices) == ["stuck", "fatal", "fatal", "fatal"]


def test_a_limit_is_announced_once_however_often_it_is_probed():
    probes = [*turn("limit"), *turn("transient"), *turn("limit"), *turn(fallback=True), *turn("limit")]
    assert picked(*probes) == ["limit"]
    assert picked(*probes, *turn(), *turn("limit")) == ["limit", "limit"]


@pytest.fixture
def alerts(spawner, tmp_path, env):
    def make(*records, **settings):
        notices = []
        made = send.Alerts(
            spawner, lambda: Settings(**settings), folder=tmp_path, env=env, goal="Ship it", notice=notices.append
        )
        for record in records:
            made(Entry(0, record))
        return made, notices

    return make


def test_the_hook_gets_json_lines_in_order(alerts, tmp_path):
    alerts(iteration(score=4, new_best=True), DONE, on_event="cat >> events")[0].close()
    best, done = map(json.loads, (tmp_path / "events").read_text().splitlines())
    assert (best["event"], best["score"], best["iteration"]) == ("new-best", 4, 1)
    assert (done["event"], done["goal"], done["message"]) == ("done", "Ship it", "the check passes")


def test_a_failing_hook_is_mentioned_once(alerts):
    made, notices = alerts(DONE, DONE, on_event="exit 7")
    made.close()
    assert notices == ["The --on-event command failed with exit 7."]


def test_a_hanging_hook_holds_up_neither_notifications_nor_the_end(alerts, tmp_path, monkeypatch):
    monkeypatch.setattr(send, "CLOSING_SECONDS", 0.1)
    with receiving() as (url, received):
        made, _ = alerts(DONE, DONE, on_event="echo $$ >> pid; sleep 600", notify=(url,))
        wait_for(lambda: len(received) == 2)
        made.close()
    assert received[0]["title"] == f"loop: done in {tmp_path.name}"
    assert received[0]["message"] == "the check passes\nGoal: Ship it"
    assert not is_alive(int((tmp_path / "pid").read_text()))


def test_a_refused_notification_is_mentioned_without_its_url(alerts):
    with receiving(500) as (url, _):
        made, notices = alerts(DONE, notify=(url,))
        wait_for(lambda: notices)
        made.close()
    assert notices == ["A notification could not be sent to --notify URL number 1."]


def test_a_bad_url_is_refused_without_being_shown():
    with pytest.raises(UsageError, match=r"URL number 2\.") as raised:
        send.validate(Settings(notify=("json://127.0.0.1/fine", "nonsense://s3cret")))
    assert "s3cret" not in str(raised.value)


def test_notify_without_apprise_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(UsageError, match=r"loopmode\[notify\]"):
        send.validate(Settings(notify=("json://127.0.0.1/fine",)))
