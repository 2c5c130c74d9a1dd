"""A place to work: a folder with its own snapshot index, protected files, scratch space and processes."""

from collections.abc import Callable

from loopmode.agents.registry import PRESETS
from loopmode.check.checker import Checker
from loopmode.core.settings import Settings
from loopmode.files.workspace import Workspace
from loopmode.process.commands import Commands
from loopmode.store.templates import Templates
from loopmode.turn.agent import Standby
from loopmode.turn.environment import Environment

AGENTS_OWN_FILES = tuple(pattern for adapter in PRESETS.values() for pattern in adapter.ignored_files)


class Site:
    """All that runs the project's code here starts through `commands` and its spawner, which the sandbox confines."""

    def __init__(
        self,
        environment: Environment,
        commands: Commands,
        settings: Callable[[], Settings],
        *,
        mask: Callable[[str], str],
        notice: Callable[[str], None],
        progress: Callable[[int, int], None] | None = None,
        found_secrets: Callable[[list[str]], None] | None = None,
    ) -> None:
        self.folder = environment.folder
        self.environment, self.commands, self.mask = environment, commands, mask
        self._settings = settings
        self.templates = Templates(environment.paths, notice)
        self.standby = Standby(commands.spawner)
        self.workspace = Workspace(
            environment.paths,
            environment.folder,
            settings,
            notice=notice,
            ignored_files=AGENTS_OWN_FILES,
            progress=progress,
            found_secrets=found_secrets,
        )
        self.checker = Checker(self.workspace, commands, environment.variables, mask)

    def snapshot(self) -> str:
        return self.workspace.snapshot()

    def put_back_protected(self) -> list[str]:
        """Undo changes to protected files, by the settings in force now: the operator may have reloaded them."""
        return self.checker.protection.put_back(self._settings())
