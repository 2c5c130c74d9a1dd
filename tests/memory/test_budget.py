from loopmode.memory.budget import share_budget

WEIGHTS = {"heavy": 3, "light": 1}


def test_a_tight_budget_is_shared_by_weight():
    taken = share_budget({"heavy": ["x"] * 100, "light": ["y"] * 100}, WEIGHTS, len, 40)
    assert (len(taken["heavy"]), len(taken["light"])) == (30, 10)


def test_what_one_group_does_not_need_goes_to_the_other():
    taken = share_budget({"heavy": ["x"], "light": ["y"] * 100}, WEIGHTS, len, 40)
    assert (len(taken["heavy"]), len(taken["light"])) == (1, 39)


def test_a_group_ends_at_its_first_item_that_does_not_fit():
    taken = share_budget({"heavy": ["x", "x" * 50, "x"], "light": []}, WEIGHTS, len, 40)
    assert taken == {"heavy": ["x"], "light": []}
