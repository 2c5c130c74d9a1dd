"""Shares a budget of bytes among groups of items, by the groups' weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


def share_budget(
    groups: Mapping[K, Sequence[T]], weights: Mapping[K, int], size: Callable[[T], int], budget: int
) -> dict[K, list[T]]:
    """Take as many items from the front of each group as fit.

    The next item always comes from the group that has used the least for its weight. So what one group does not need
    goes to the others.
    """
    taken: dict[K, list[T]] = {key: [] for key in groups}
    used = {key: 0 for key, items in groups.items() if items}  # Only the groups that may still get an item.
    while used:
        key = min(used, key=lambda key: used[key] / weights[key])
        item = groups[key][len(taken[key])]
        fits = size(item) <= budget
        if fits:
            taken[key].append(item)
            used[key] += size(item)
            budget -= size(item)
        if not fits or len(taken[key]) == len(groups[key]):
            del used[key]
    return taken
