from loopmode.steering.queue import Queue


def texts(rows):
    return [row.text for row in rows]


def test_steering_goes_first_and_rows_wait_behind_a_command():
    queue = Queue()
    for lane, text in [("follow_up", "a"), ("follow_up", "/reload"), ("follow_up", "b"), ("steer", "s")]:
        queue.add(lane, text)
    assert texts(queue.next_messages(all_at_once=True)) == ["s", "a"]
    assert (
        texts(queue.next_messages(all_at_once=True, mid_turn=True))
        == texts(queue.next_messages(all_at_once=False))
        == ["s"]
    )
    queue.mark_sent(queue.next_messages(all_at_once=True), 1)
    queue.settle(delivered=True)
    assert (texts(queue.standing()), queue.next_command().text, queue.next_messages(all_at_once=True)) == (
        ["s"],
        "/reload",
        [],
    )
