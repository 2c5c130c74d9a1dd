"""What a sandbox makes of a command, and what it is told about the child."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Confined:
    """A command that is ready to start. This base class watches nothing."""

    argv: Sequence[str]
    env: Mapping[str, str]
    ruleset: int | None = None  # A Landlock ruleset to start under. The spawner closes it.
    has_init: bool = False  # `argv` starts a wrapper, whose only child is an init process that starts the command.

    def saw(self, output: bytes) -> None:
        """The child wrote this, to either stream."""

    def exit_code(self, code: int) -> int:
        """The command's own exit code, given that of `argv`. Raises OSError if the command never ran."""
        return code

    def ended(self) -> None:
        """The child and all that it started are gone."""


Confine = Callable[[Sequence[str], Path, Mapping[str, str]], Confined]  # Takes argv, the folder and the environment.


def unconfined(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> Confined:
    return Confined(argv, env)
