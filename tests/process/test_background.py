import threading

from loopmode.process.background import BACKLOG, Background


def work_through(items, handle, on_error):
    background = Background(handle, on_error)
    for item in items:
        background.put(item)
    background.close(60)


def test_work_goes_on_after_errors_and_each_kind_is_reported_once():
    handled, errors = [], []
    work_through((1, 0, 0, "x", 2), lambda item: handled.append(1 / item), errors.append)
    assert handled == [1, 0.5]
    assert [type(error) for error in errors] == [ZeroDivisionError, TypeError]


def test_a_report_that_fails_is_tried_again():
    attempts = []

    def report(error):
        attempts.append(error)
        if len(attempts) == 1:
            raise OSError("the disk is full")

    work_through((0, 0, 0), lambda item: 1 / item, report)
    assert len(attempts) == 2


def test_work_that_falls_behind_keeps_the_newest():
    gate, handled = threading.Event(), []
    background = Background(lambda item: (gate.wait(), handled.append(item)), print)
    for item in range(3 * BACKLOG):
        background.put(item)
    gate.set()
    background.close(60)
    assert len(handled) <= BACKLOG + 1
    assert handled[-1] == 3 * BACKLOG - 1
