"""Kills the runner at random moments, among random agent faults, and checks that nothing is lost.

    python bench/soak.py [--kills 200] [--seed 1]

The seed fixes the agent's faults and the delays before the kills. Where a kill lands also depends on the scheduler.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.project import Project
from tests.support.soak import soak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    project = Project(Path(tempfile.mkdtemp(prefix="loop-soak-")))
    print(f"Seed {options.seed}, in {project.base}, which is kept if the soak fails.", flush=True)
    try:
        print(soak(project, options.kills, options.seed))
    finally:
        project.close()
    shutil.rmtree(project.base)


if __name__ == "__main__":
    main()
