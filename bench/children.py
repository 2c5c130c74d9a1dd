"""What the keeper costs for each child, how soon it cleans up after SIGKILL, and the runner's memory in a flood.

python bench/children.py        # Linux
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from loopmode.process.spawn import Spawner, run
from tests.support.children import Brood, is_alive, start_runner
from tests.support.floods import FLOODS, peak_mb_in_flood
from tests.support.project import Project


def spawn_and_end(spawner):
    began = time.perf_counter()
    run(spawner, ["true"], cwd=Path("/"), env={"PATH": os.defpath}, timeout=60, on_output=print)
    return time.perf_counter() - began


def clean_up(folder):
    brood = Brood(folder, stays=True)
    with start_runner(folder, brood.argv) as runner:
        sleepers = brood.wait()
        began = time.perf_counter()
        runner.kill()
        while any(map(is_alive, sleepers)):
            time.sleep(0.0005)
        return time.perf_counter() - began


def main():
    print(f"load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as base:
        with Spawner(base) as spawner:
            seconds = statistics.median(spawn_and_end(spawner) for _ in range(500))
        print(f"start and end a trivial child: {1000 * seconds:.1f} ms (median of 500)")
        seconds = statistics.median(clean_up(Path(tempfile.mkdtemp(dir=base))) for _ in range(9))
        print(f"SIGKILL of the runner to the end of five kinds of descendant: {1000 * seconds:.0f} ms (median of 9)")
        for name in FLOODS:
            project, began = Project(Path(tempfile.mkdtemp(dir=base))), time.perf_counter()
            try:
                print(f"{name}: {peak_mb_in_flood(project, name):.0f} MB, {time.perf_counter() - began:.1f} s")
            finally:
                project.close()


if __name__ == "__main__":
    main()
