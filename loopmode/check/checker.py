"""The one way to run a run's check. Protected files are put back first, so no result rests on a tampered one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from loopmode.check.command import run_check
from loopmode.check.protection import Protection
from loopmode.core.errors import Stopped
from loopmode.core.records import Check
from loopmode.core.settings import Settings
from loopmode.core.text import plain, some
from loopmode.files.workspace import Workspace
from loopmode.process.commands import Commands


@dataclass(frozen=True)
class CheckRun:
    """One run of the check, and the snapshots around it."""

    check: Check
    output: str  # A longer excerpt than the one in `check`.
    checked: str  # The files that it saw.
    tree: str  # The files that it left.


class Checker:
    """`environment` gives the variables for an iteration's commands."""

    def __init__(
        self,
        workspace: Workspace,
        commands: Commands,
        environment: Callable[[int], Mapping[str, str]],
        mask: Callable[[str], str],
    ) -> None:
        self.protection = Protection(workspace)
        self._told: set[str] = set()
        self._workspace, self._commands, self._environment, self._mask = workspace, commands, environment, mask

    def check(self, settings: Settings, iteration: int, current: str | None = None) -> CheckRun:
        """Run the check. `current` is a snapshot of the files as they are, if the caller has one."""
        checked = self._without_tampering(settings, current)
        if not settings.check:
            return CheckRun(Check(), "", checked, checked)
        try:
            check, output = self._run(settings.check, settings, iteration)
        except Stopped:
            self.protection.put_back(settings)
            raise
        return CheckRun(check, output, checked, self.snapshot_after_commands(settings))

    def snapshot_after_commands(self, settings: Settings) -> str:
        """Take a snapshot after the project's code has run, putting back any protected file that it changed.

        Left as it is, such a change would later be taken for the operator's.
        """
        return self._without_tampering(settings, self._workspace.snapshot(), tell=True)

    def _without_tampering(self, settings: Settings, current: str | None, *, tell: bool = False) -> str:
        put_back = self.protection.put_back(settings, current)
        if tell and not self._told.issuperset(put_back):
            self._told.update(put_back)
            self._workspace.notice(
                f"Put back {some(put_back)}, which is protected and changed while the check ran. "
                "To change it yourself, edit it between turns, or `loop stop` first."
            )
        return current if current and not put_back else self._workspace.snapshot()

    def run_spec_command(self, command: str, settings: Settings, iteration: int) -> Check:
        """Run a spec's --verify command, once."""
        self.protection.put_back(settings)
        return self._run(command, replace(settings, check_runs=1), iteration)[0]

    def _run(self, command: str, settings: Settings, iteration: int) -> tuple[Check, str]:
        if tampered := self.protection.tampered():
            detail = (
                f"not run: {some(tampered)} is protected, was changed, and cannot be put back. "
                "Make its folder writable, or remove what is in its place"
            )
            return Check(check="error", check_detail=plain(detail)), ""
        folder, env = self._workspace.folder, self._environment(iteration)
        return run_check(self._commands, command, settings, folder=folder, env=env, mask=self._mask)
