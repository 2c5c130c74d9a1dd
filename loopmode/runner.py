"""The loop."""

from collections.abc import Callable, Sequence

from loopmode.core import endings
from loopmode.core.errors import UsageError
from loopmode.core.records import Stop
from loopmode.core.settings import Settings
from loopmode.run import between, checks, settling, turns, upkeep
from loopmode.run.beginning import begin
from loopmode.run.context import Display, Run, open_run, wind_down
from loopmode.run.salvage import lay_down
from loopmode.system.layout import Layout


def loop(run: Run) -> Stop:
    """Each step starts from the state and ends with a log record, so a resumed run is just the next step."""
    while not (stop := between.reason_to_stop(run)):
        with between.riding_out_faults(run):
            if run.faults:
                between.mend(run)
            if run.state.baseline is None:
                checks.take_baseline(run)
            elif run.state.turn:
                settling.settle(run)
            elif between.has_orders(run):
                between.obey(run)
            elif between.is_waiting(run):
                between.wait(run)
            elif not upkeep.has_space(run):
                upkeep.wait_for_space(run)
            else:
                between.start_periodic_checkpoint(run)
                turns.take_turn(run)  # Prompt, agent, snapshot.
                settling.settle(run)  # Check, decide, record.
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
        except checks.Stopped:
            stop = between.reason_to_stop(run) or stop
        except (UsageError, OSError) as error:
            stop = endings.setup_fault(run.mask(str(error)))
        finally:
            wind_down(run)
            lay_down(run, stop, pause_queue=stop.phase == "stopped" and run.control.stopping)
        return stop.exit_code
