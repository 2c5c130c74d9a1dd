"""What the runner does wherever it is, even in the middle of a turn or a check: listen, reload and repair."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from loopmode.core.errors import DISK_FULL, UsageError
from loopmode.core.records import Reload
from loopmode.core.text import some
from loopmode.files import merge_advice
from loopmode.notify import send
from loopmode.runner.run import Run
from loopmode.secrets import sources
from loopmode.specs import feedback, specs
from loopmode.steering.queue_file import stored_queue
from loopmode.store import config
from loopmode.store.documents import write_atomically
from loopmode.turn.roles import checked_roles

HEARTBEAT_SECONDS = 30  # So that a crash loses little of the time that --max-time counts.
MIN_FREE_BYTES = 500_000
DISK_POLL_SECONDS = 1
T = TypeVar("T")


def attend(run: Run) -> bool:
    """Says whether the run must stop now."""
    if not os.fstat(run.control.wakeup.descriptor).st_nlink:
        repair(run)
    if run.control.listen():
        try:
            run.queue = stored_queue(run.layout).read()
        except UsageError as error:
            run.notice(str(error))
    if run.control.requests and run.control.pop("reload"):
        reload(run)
    if run.control.finish != run.activity.finishing or time.time() - run.activity.time > HEARTBEAT_SECONDS:
        run.show_activity(run.activity)
    return run.control.stopping


def reload(run: Run) -> None:
    """A mistake in the settings must not end a run that was going well, so the old ones stay."""
    try:
        settings = config.load_settings(run.layout)
        send.validate(settings)
        choices = checked_roles(settings, run.environment.folder)
    except UsageError as error:
        return run.log(Reload(message=run.mask(f"Not reloaded: {error}"), refused=True))
    # In mid-turn, a changed check is the operator's edit only if nothing else explains why they reloaded.
    turn = run.state.turn if run.state.turn_end is None and settings != run.settings else None
    run.settings = run.workspace.settings = run.transcripts.settings = settings
    run.cast, run.checkpointer.ask = choices, run.writer.ask if choices.writer else None
    run.templates.forget()
    run.standby.discard()
    back_up_operator_files(run)
    protected = adopt(run)
    changes = run.workspace.changes(turn.before, run.snapshot()) if turn and protected else []
    doubtful = tuple(change.path for change in changes if change.path in protected)
    message = "Reloaded the settings and the prompts" + (f", and protected {some(protected)}." if protected else ".")
    if doubtful:
        message += f" {some(doubtful)} changed during this turn, perhaps by the agent's hand, and will be reviewed."
    return run.log(Reload(message=run.mask(message), doubtful=doubtful))


def adopt(run: Run) -> list[str]:
    """Take the operator's secrets and protected files as they are now, and return the latter."""
    sources.learn(run.mask, run.layout, run.environment.folder)
    protected = run.workspace.adopt_protected()
    if run.settings.worktree:
        if not run.state.start or run.state.start.folder != str(run.environment.folder):
            merge_advice.mark_origin(run.layout, run.snapshot())
        elif message := merge_advice.misplaced_edits(
            run.layout, run.environment.folder, [run.settings.file, *protected]
        ):
            run.notice(message)
    return protected


def back_up_operator_files(run: Run) -> None:
    """Of what the operator wrote. An agent that deletes `.loop/` must not be rid of its requirements."""
    layout = run.layout
    for path in (layout.config, specs.document(layout).path, feedback.document(layout, "project").path):
        with suppress(FileNotFoundError):
            run.spares[path] = path.read_bytes()


def repair(run: Run) -> None:
    """Put back what an agent's clean-up removed from `.loop/`."""
    layout = run.layout
    layout.create()
    if not os.fstat(run.control.wakeup.descriptor).st_nlink:
        run.control.wakeup.put_back()
    if run.journal.put_back():
        run.environment.install_loop()
        run.transcripts.put_back()
        sources.learn(run.mask, layout, run.environment.folder)
        stored_queue(layout).write(run.queue)
        for path, content in run.spares.items():
            write_atomically(path, content)
        run.notice(
            ".loop/ was deleted. The log, the state, the settings, the queue, specs and feedback are back. "
            "Lost: earlier snapshots, transcripts, checkpoints, notes, prompt overrides and archived runs."
        )


def has_space(run: Run) -> bool:
    return shutil.disk_usage(run.layout.project).free >= MIN_FREE_BYTES and run.journal.flush()


def wait_for_space(run: Run) -> None:
    run.notice("The disk is full. Waiting for space.", alert="disk")
    while True:
        run.control.sleep(DISK_POLL_SECONDS)
        if attend(run) or run.control.finish:
            return None
        if has_space(run):
            return run.notice("The disk has space again.")


def with_space(run: Run, step: Callable[[], T]) -> T:
    """For a step whose input would be lost if it failed."""
    while True:
        try:
            return step()
        except OSError as error:
            if error.errno not in DISK_FULL or run.control.stopping or run.control.finish:
                raise
            wait_for_space(run)
