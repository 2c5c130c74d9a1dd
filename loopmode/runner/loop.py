"""The loop."""

from collections.abc import Callable, Sequence

from loopmode.core import endings
from loopmode.core.errors import UsageError
from loopmode.core.records import Stop
from loopmode.core.settings import Settings
from loopmode.runner import baseline, between, decision, iteration, poll
from loopmode.runner.recovery import log_stop
from loopmode.runner.run import Display, Run, open_run, wind_down
from loopmode.runner.startup import begin
from loopmode.store.layout import Layout


def loop(run: Run) -> Stop:
    """Each step starts from the state and ends with a log record, so a resumed run is just the next step."""
    while not (stop := between.reason_to_stop(run)):
        with between.retry_on_fault(run):
            if run.faults:
                between.recover_from_fault(run)
            if run.state.baseline is None:
                baseline.take_baseline(run)
            elif run.state.turn:
                decision.settle(run)
            elif between.has_requests(run):
                between.handle_requests(run)
            elif between.is_waiting(run):
                between.wait(run)
            elif not poll.has_space(run):
                poll.wait_for_space(run)
            else:
                between.start_periodic_checkpoint(run)
                iteration.take_turn(run)  # Prompt, agent, snapshot.
                decision.settle(run)  # Check, decide, record.
    return stop


def conduct(
    layout: Layout,
    settings: Settings,
    display: Display,
    *,
    notices: Sequence[str] = (),
    unattended: bool = False,
    instead: Callable[[Run], Stop] | None = None,
) -> int:
    """Run the loop, or something `instead` of it, between a `start` and a `stop`. Returns the exit code."""
    with open_run(layout, settings, display) as run:
        begin(run, unattended=unattended, preparing=instead is not None)
        for message in notices:
            run.notice(message)
        stop = Stop(phase="interrupted", reason="a fault in loop itself; please report it", exit_code=endings.FAULT)
        try:
            display.started()
            stop = (instead or loop)(run)
        except baseline.Stopped:
            stop = between.reason_to_stop(run) or stop
        except (UsageError, OSError) as error:
            stop = endings.setup_fault(run.mask(str(error)))
        finally:
            wind_down(run)
            log_stop(run, stop, pause_queue=stop.phase == "stopped" and run.control.stopping)
        return stop.exit_code
