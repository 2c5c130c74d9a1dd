"""The one way to run a run's check. Protected files are put back first, so no result rests on a tampered one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from loopmode.check.command import run_check
from loopmode.check.protection import Protection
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
        self._workspace, self._commands, self._environment, self._mask = workspace, commands, environment, mask

    def check(self, settings: Settings, iteration: int, current: str | None = None) -> CheckRun:
        """Run the check. `current` is a snapshot of the files as they are, if the caller has one."""
        put_back = self.protection.put_back(settings)
        checked = current if current and not put_back else self._workspace.snapshot()
        if not settings.check:
            return CheckRun(Check(), "", checked, checked)
        check, output = self._run(settings.check, settings, iteration)
        return CheckRun(check, output, checked, self._workspace.snapshot())

    def verify(self, command: str, settings: Settings, iteration: int) -> Check:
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
