import json
from dataclasses import dataclass

import pytest

from loopmode.core.record_text import map_text
from loopmode.core.records import Alarm, Failure, Goal, TurnEnd, Verbatim
from loopmode.store.layout import Layout
from loopmode.store.log import Log, catch_up


@pytest.fixture
def layout(tmp_path):
    made = Layout(tmp_path)
    made.create()
    return made


def test_all_text_is_masked_and_no_id_or_keyword_is(layout):
    end = TurnEnd(
        iteration=1,
        after="abc",
        reply="a reply",
        markers={"NEXT": "a step"},
        alarms=(Alarm("cycle", "a call"),),
        failure=Failure("fatal", "a cause", fix="a fix"),
        put_back=("a path",),
    )
    with Log(layout, mask=lambda text: "X") as log:
        log.append(end)
    line = json.loads(layout.log.read_text())
    assert "a " not in layout.log.read_text()
    assert (line["after"], line["markers"], line["alarms"]) == (
        "abc",
        {"NEXT": "X"},
        [{"kind": "cycle", "evidence": "X"}],
    )
    assert line["failure"]["kind"] == "fatal"


def test_a_new_field_is_masked_unless_it_is_declared_verbatim():
    @dataclass(frozen=True)
    class Later:
        words: tuple[str, ...] | None
        id: Verbatim

    assert map_text(Later(("secret",), "secret"), str.upper) == Later(("SECRET",), "secret")


def test_a_state_cache_with_other_fields_is_folded_again(layout):
    with Log(layout, mask=str) as log:
        log.append(Goal(goal="Work", run="1"))
    layout.state_cache.write_text(json.dumps({"state": {}, "offset": layout.log.stat().st_size, "version": "0.1.0"}))
    assert catch_up(layout).state.goal.goal == "Work"
