"""What each fault costs: model requests, tokens and seconds, until useful work resumes or the cap is reached.

The agent is the real Claude Code, which all the runners can drive. The model is scripted.
"""

import sys
import time

from bench.runners import RUNNERS, command_for, print_table, put_on_path, running, scratch
from tests.real.harness import AgentProject, installed
from tests.real.script import Step
from tests.real.server import ModelServer

CAP_SECONDS = 45
RUNAWAY_CAP_SECONDS = 200  # This fault ends by itself, after four replies of about 35 seconds each.
HANG_TIMEOUT_SECONDS = 10
BYTES_PER_TOKEN = 4
REPLY_SECONDS = 0.2
USEFUL = Step("Adding the line.", shell="echo line >> work.txt")
MANTRA = "I need to look at the file again to be sure that it is right. "
LOOK = "cat README.md # again"


def until_a_new_conversation(step, sign):
    """A model in a rut stays there while the rut is in its context, whatever it is told."""
    return lambda request, first: step if first or sign in request.text else USEFUL


def once(step):
    return lambda request, first: step if first else USEFUL


def always(step):
    return lambda request, first: step


# Runaway text streams at about 1,000 tokens a second, up to an output limit of 32,000.
RUNAWAY = Step(MANTRA, repeat=32_000 * BYTES_PER_TOKEN // len(MANTRA), pace=0.003, length=True)
FAULTS = {
    "runaway text": until_a_new_conversation(RUNAWAY, MANTRA * 3),
    "tool loop": until_a_new_conversation(Step(shell=LOOK, delay=REPLY_SECONDS), "toolu_"),
    "silent hang": once(Step("Let me see.", stall=True)),
    "held pipe": once(Step("Started the server.")),
    "crash loop": always(Step(shell="kill -9 $AGENT_PID", delay=REPLY_SECONDS)),
    "usage limit": always(Step(error="limit")),
    "false done": once(Step("All finished.\nLOOP_DONE: it works", delay=REPLY_SECONDS)),
}


def waste(runner, fault):
    cap = RUNAWAY_CAP_SECONDS if fault == "runaway text" else CAP_SECONDS
    with scratch() as base, ModelServer() as server:
        project = AgentProject(base, "claude", server)
        grandchild = "sleep 600 &" if fault == "held pipe" else ""
        put_on_path(project, "claude", f'{grandchild}\nAGENT_PID=$$ exec {installed("claude")} "$@"')
        server.play(lambda request: FAULTS[fault](request, len(server.requests) == 1))
        command = command_for(
            runner, project, "claude", project.models[0], loop_flags=("--check", "test -s work.txt", "--until-done"),
            timeout=HANG_TIMEOUT_SECONDS if fault == "silent hang" else None, tasks=1 if fault == "false done" else 500,
        )  # fmt: skip
        with running(project, command) as process:
            while not server.requests:
                assert process.poll() is None, f"{runner} exited before any request"
                time.sleep(0.05)
            began = server.requests[0].time
            while time.time() < began + cap and not any(r.step == USEFUL for r in server.requests):
                time.sleep(0.05)
        resumed = next((request.time for request in server.requests if request.step == USEFUL), began + cap)
        lost = [request for request in server.received if request.time < resumed]
        billed = sum(r.size + r.characters_sent for r in lost if r.step and not r.step.error)
        seconds = f"{cap} (cap)" if resumed >= began + cap else f"{resumed - began:.1f}"
        return f"{len(lost)} / {billed // BYTES_PER_TOKEN:,} / {seconds}"


def main(faults=tuple(FAULTS)):
    rows = [[fault, *(waste(runner, fault) for runner in RUNNERS)] for fault in faults]
    print_table("Waste: requests / tokens / seconds", ["Fault", *RUNNERS], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or tuple(FAULTS))
