"""How often a new best is false, and how much of the available gain is kept, under a noisy check.

It plays the real measuring and the real policy against simulated turns, beside trusting every single reading.
"""

import sys

from bench.runners import print_table
from tests.support.noisy_run import KINDS, totals

TURNS = 200
RULES = {
    "one reading decides": {"measuring": False},
    "loop --keep-best": {},
    "one reading, the agent undoes regressions": {"measuring": False, "keep_best": False},
    "loop, the agent undoes regressions": {"keep_best": False},
}


def main(seeds=50):
    rows = []
    for kind in KINDS:
        for rule, how in RULES.items():
            total = totals(kind, range(seeds), TURNS, **how)
            false_bests = f"{total['false_bests'] / max(1, total['bests']):.0%} of {total['bests']:,}"
            kept = f"{total['kept'] / total['available']:.0%}"
            rows.append([kind, rule, false_bests, kept, f"{total['checks'] / total['turns']:.2f}"])
    print_table("New bests under noise", ["Check", "Rule", "False new bests", "Gain kept", "Checks an iteration"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
