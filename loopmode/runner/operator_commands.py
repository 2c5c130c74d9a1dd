"""The operator's requests and command rows that wait for the end of an iteration."""

from loopmode.core.errors import UsageError
from loopmode.core.records import Retry
from loopmode.runner.reload import reload
from loopmode.runner.run import Run
from loopmode.runner.waiting import is_waiting
from loopmode.store import config
from loopmode.turn.probe import resolve_model

ASKED = "the operator asked"


def has_requests(run: Run) -> bool:
    return bool(run.requests.waiting or run.delivery.queue.next_command() or _message_ends_wait(run))


def handle_requests(run: Run) -> None:
    run.requests.pop("timeout")  # Its turn is over.
    for focus in run.requests.pop("compact"):
        run.checkpoints.compact(run.settings, ASKED, focus)
    while (row := run.delivery.queue.next_command()) and row.command:
        _carry_out(run, *row.command)
        run.delivery.finish_command(row)
    if run.requests.pop("retry") or _message_ends_wait(run):
        run.log.append(Retry())


def _message_ends_wait(run: Run) -> bool:
    return is_waiting(run) and run.delivery.ends_wait(run.state)


def _carry_out(run: Run, name: str, argument: str) -> None:
    if name == "/compact":
        run.checkpoints.compact(run.settings, ASKED, argument)
    elif name == "/model":
        _change_model(run, argument)
    else:
        reload(run)


def _change_model(run: Run, model: str) -> None:
    try:
        resolve_model(run.single_turns, run.site.environment, run.roles.main, run.settings, model=model)
        config.store_settings(run.layout, {"model": model})
    except UsageError as error:
        run.notice(f"The model is unchanged: {error}")
        return
    run.log.append(Retry())
    reload(run)
