"""`make bench`: prints the figures of docs/benchmarks.md. Each part also runs alone, as `python -m bench.NAME`."""

import runpy

for part in (
    "turnaround",
    "waste",
    "noise",
    "overhead",
    "commands",
    "history",
    "views",
    "children",
    "sandbox",
    "store",
    "soak",
):
    runpy.run_module(f"bench.{part}", run_name="__main__")
