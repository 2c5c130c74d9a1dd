"""What the runner does between steps and during a turn, but not during a check: listen, repair and reload."""

from loopmode.core.records import Amended
from loopmode.runner.reload import reload_if_asked
from loopmode.runner.repair import repair
from loopmode.runner.run import Run


def poll(run: Run) -> bool:
    """Take in what the operator has asked for, reload if they did, and say whether the run must stop now."""
    poll_queue(run)
    if run.requests.waiting:
        reload_if_asked(run)
        for goal in run.requests.pop("amend"):
            run.log.append(Amended(goal=goal, from_file=bool(run.state.goal and run.state.goal.from_file)))
    return run.requests.stopping


def poll_queue(run: Run) -> None:
    """Take in new requests and rows, leaving the settings as they are."""
    run.requests.listen()
    run.log.note_clock()
    if run.log.is_deleted():
        repair(run)
    if run.requests.queue_changed:
        run.requests.queue_changed = False
        run.delivery.reread()
