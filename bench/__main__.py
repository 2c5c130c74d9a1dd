"""`make bench`: prints the tables of docs/benchmarks.md. Each part can also be run alone, as `python -m bench.NAME`."""

from bench import commands, overhead, turnaround, waste

for part in (turnaround, waste, overhead, commands):
    part.main()
