from contextlib import closing
from dataclasses import replace

from loopmode.core.records import Spend
from loopmode.runner.requests import Requests
from loopmode.store import inbox
from loopmode.store.layout import Layout


def test_a_turn_that_is_tried_again_does_not_inherit_the_spend_on_disk(tmp_path):
    layout = Layout(tmp_path)
    layout.create()
    with closing(Requests(layout)) as requests:
        for _ in range(2):
            requests.begin_activity(1)
            assert inbox.last_activity(layout).spend == Spend()
            requests.show_activity(replace(requests.activity, spend=Spend(cost_usd=1)))

        requests.begin_activity(2)
        assert (requests.activity.iteration, requests.activity.spend) == (2, Spend())
        assert inbox.last_activity(layout).iteration == 1  # So a crash does not take it for the new turn's.
