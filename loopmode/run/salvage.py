"""`loop stop` for a run whose runner is already gone."""

from loopmode.core import endings
from loopmode.core.state import RUNNING
from loopmode.run.context import Display, open_run
from loopmode.run.settling import recover, settle_rows
from loopmode.system import config
from loopmode.system.layout import Layout


def stop_interrupted(layout: Layout, display: Display) -> None:
    """Leave the run as a clean stop would have, so that no restart picks it up and the user's edits are their own."""
    with open_run(layout, config.load_settings(layout), display) as run:
        if run.state.phase in RUNNING:
            run.log(endings.by_crash())
            recover(run)
            settle_rows(run, run.state.turn_end)
        run.log(endings.by_operator("stop", run.settings))
