"""Carrying on after the link or the run's data was deleted.

The link goes with any `git clean -x`. The data can be reached only with the sandbox off: by `rm -rf ~` or, where it
stays with the project, by `rm -rf .git`.
"""

from contextlib import suppress

from loopmode.core.errors import UsageError
from loopmode.runner.run import Run
from loopmode.secrets import sources
from loopmode.store import config
from loopmode.store.documents import write_atomically


def back_up_operator_files(run: Run) -> None:
    """Keep copies of the settings, specs and feedback, so that deleting them rids no agent of its task."""
    layout = run.layout
    with suppress(OSError, UsageError):
        config.store_settings(layout, {}, run.mask)  # Which takes out a secret that was typed in.
    for path in (layout.config, layout.private_settings, layout.specs, layout.feedback):
        with suppress(FileNotFoundError):
            run.backups[path] = path.read_bytes()


def repair(run: Run) -> None:
    """Make again whatever is missing."""
    run.layout.create()
    if not run.log.is_deleted():
        return
    run.log.recreate()
    run.site.environment.install_loop()
    run.transcripts.recreate()
    sources.learn(run.mask, run.layout, run.site.folder)
    run.delivery.recreate()
    for path, content in run.backups.items():
        write_atomically(path, content)
    run.notice(
        f"{run.layout.data} was deleted. The log, the state, the settings, the queue, specs and feedback are back. "
        "Lost: earlier snapshots, transcripts, checkpoints, notes, prompt overrides and archived runs."
    )
