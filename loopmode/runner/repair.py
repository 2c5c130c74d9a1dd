"""Carrying on after an agent's clean-up has deleted `.loop/`."""

from contextlib import suppress

from loopmode.runner.run import Run
from loopmode.secrets import sources
from loopmode.store.documents import write_atomically


def back_up_operator_files(run: Run) -> None:
    """Keep copies of the config, specs and feedback in memory, so that deleting them rids no agent of its task."""
    for path in (run.layout.config, run.layout.specs, run.layout.feedback):
        with suppress(FileNotFoundError):
            run.backups[path] = path.read_bytes()


def repair(run: Run) -> None:
    """Make again whatever is missing from `.loop/`."""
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
        ".loop/ was deleted. The log, the state, the settings, the queue, specs and feedback are back. "
        "Lost: earlier snapshots, transcripts, checkpoints, notes, prompt overrides and archived runs."
    )
