"""What each sandbox mechanism adds to one child, by the number of entries in HOME. All of them are folders."""

import os
import statistics
import time
from unittest import mock

from bench.runners import fill_home, print_table, scratch
from loopmode.core.settings import Settings
from loopmode.process.spawn import Spawner, run
from loopmode.sandbox.sandbox import Sandbox
from loopmode.store.layout import Layout
from tests.support.confined import MECHANISMS, confined_project, why_not

ENTRIES, ROUNDS = (10, 100, 400), 100


def milliseconds(spawner, project):
    began = time.perf_counter()
    finished = run(spawner, ["true"], cwd=project.path, env=project.env, timeout=60, on_output=print)
    assert finished.code == 0
    return 1000 * (time.perf_counter() - began)


def added(mechanism, entries):
    """The median time of a confined child, less that of a plain one. They take turns."""
    with (
        scratch() as base,
        confined_project(base, mechanism) as project,
        mock.patch.dict(os.environ, project.env, clear=True),
        Spawner(str(base)) as plain,
    ):
        fill_home(project, entries)
        layout, settings = Layout(project.path), Settings()
        layout.create()
        sandbox = Sandbox(layout.site, project.path, lambda: settings, print)
        assert sandbox.choice.mechanism == mechanism
        confined = plain.confined_by(sandbox.confine)
        pairs = [(milliseconds(confined, project), milliseconds(plain, project)) for _ in range(ROUNDS)]
    inside, outside = map(statistics.median, zip(*pairs, strict=True))
    return inside - outside


def main():
    print(f"load average {os.getloadavg()[0]:.1f}")
    mechanisms = [mechanism for mechanism in MECHANISMS if not why_not(mechanism)]
    rows = [[mechanism, *(f"{added(mechanism, entries):.1f}" for entries in ENTRIES)] for mechanism in mechanisms]
    print_table("Added to a child, ms", ["Sandbox", *(f"{entries} entries in HOME" for entries in ENTRIES)], rows)


if __name__ == "__main__":
    main()
