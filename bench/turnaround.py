"""From the end of one turn's last model reply to the next turn's first request, on the real agents."""

import statistics
import sys
import time
from dataclasses import replace
from itertools import pairwise

from bench.runners import ONE_SHOT, RALPHY_AGENTS, RUNNERS, command_for, fill_home, print_table, running, scratch
from tests.real.harness import AgentProject
from tests.real.server import ModelServer
from tests.support.confined import lasting_folder

TURNS = 6
THINKING_SECONDS = 6  # For each turn. A standby needs a turn that lasts longer than its boot, as real ones do.
CAP_SECONDS = 150
HOME_ENTRIES = 100  # In a HOME outside the temporary folders, so that the sandbox has its usual work to do.


def gaps(runner, agent):
    with scratch() as base, lasting_folder() as folder, ModelServer() as server:
        project = AgentProject(base, agent, server, home=folder / "home")
        fill_home(project, HOME_ENTRIES)
        steps = []
        for turn in range(TURNS + 1):
            first, *rest = project.creating(f"file{turn}.txt", say=f"Created file {turn}.")
            steps += [replace(first, delay=THINKING_SECONDS), *rest]
        server.play(*steps)
        deadline, each = time.monotonic() + CAP_SECONDS, len(steps) // (TURNS + 1)
        with running(project, command_for(runner, project, agent, project.models[0])) as process:
            while True:
                if (
                    len(server.requests) > each * (TURNS - 1)
                    or time.monotonic() > deadline
                    or process.poll() is not None
                ):
                    break
                time.sleep(0.1)
        pairs = list(pairwise(server.requests))[each - 1 :: each]
        return [after.time - before.finished for before, after in pairs if before.finished]


def main(agents=tuple(ONE_SHOT)):
    rows = []
    for agent in agents:
        runners = [runner for runner in RUNNERS if runner != "ralphy" or agent in RALPHY_AGENTS]
        found = {runner: statistics.median(times) for runner in runners if (times := gaps(runner, agent))}
        cells = [f"{found[runner] * 1000:,.0f}" if runner in found else "-" for runner in RUNNERS]
        rows.append([agent, *cells, f"{found['shell loop'] / found['loop']:.1f}x"])
    print_table("Turnaround, ms", ["Agent", *RUNNERS, "Shell loop / loop"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or tuple(ONE_SHOT))
