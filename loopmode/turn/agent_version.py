"""Checks that a preset's program is recent enough."""

import hashlib
from contextlib import suppress
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.text import one_line
from loopmode.core.versions import older_version
from loopmode.process import spawn
from loopmode.turn.environment import Environment
from loopmode.turn.roles import AgentChoice, locate

TIMEOUT_SECONDS = 60


def checked_version(spawner: spawn.Spawner, environment: Environment, choice: AgentChoice) -> str:
    """Return what the program prints for `--version`. One that is too old is a usage error."""
    output = bytearray()
    spawn.run(
        spawner,
        [*choice.words, "--version"],
        cwd=environment.folder,
        env=environment.inherited,
        timeout=TIMEOUT_SECONDS,
        on_output=lambda piece: output.extend(piece.data if isinstance(piece, spawn.Stdout) else b""),
    )
    printed, adapter = one_line(output.decode(errors="replace"), 80), choice.adapter
    if found := older_version(printed, adapter.minimum_version):
        needed = f"loop needs {adapter.minimum_version} or later"
        raise UsageError(f"{choice.name} is version {found}, and {needed}. Update it: {adapter.install}")
    return printed


def require_version(spawner: spawn.Spawner, environment: Environment, choice: AgentChoice) -> None:
    """Check the version once for each installation, since some agents take seconds to print it."""
    from platformdirs import user_cache_path

    if not choice.is_preset:
        return
    program = Path(locate(choice, environment.folder)).resolve()
    identity = repr((program, program.stat().st_ctime_ns, choice.adapter.minimum_version))
    passed = user_cache_path("loopmode") / "versions" / hashlib.sha256(identity.encode()).hexdigest()[:32]
    if not passed.exists() and checked_version(spawner, environment, choice):
        with suppress(OSError):  # It is only asked again.
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()
