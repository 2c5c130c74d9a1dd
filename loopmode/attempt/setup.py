"""What a site in a copy of the project needs before its first attempt: a check that stays inside, and `--setup`."""

import shlex
from pathlib import Path

from loopmode.attempt.site import Site
from loopmode.check.protection import programs_of
from loopmode.core.durations import show_duration
from loopmode.core.errors import UsageError
from loopmode.core.settings import Settings
from loopmode.core.text import plain, tail
from loopmode.files.project_copy.relocation import relocation_to
from loopmode.process.child import Stderr, Stdout
from loopmode.process.spawn import shell
from loopmode.store.documents import read_text

OUTPUT_BYTES, SHOWN_CHARACTERS, SCRIPT_BYTES = 20_000, 1500, 200_000


def command_texts(settings: Settings, folder: Path) -> dict[str, str]:
    """The check, the setup command and the scripts that they start, each by a name for messages."""
    texts = {"the check": settings.check or "", "--setup": settings.setup or ""}
    for command in list(texts.values()):
        programs = programs_of(command, folder)
        files = {path: folder / path for path in sorted({*programs.judges, *programs.recipes})}
        texts |= {
            path: read_text(it) for path, it in files.items() if it.is_file() and it.stat().st_size < SCRIPT_BYTES
        }
    return texts


def require_relative(settings: Settings, folder: Path, top: Path) -> None:
    """Refuse a command that names the original by its path: run from a copy, it would measure the wrong files."""
    relocation = relocation_to(Path("/copy"), top)
    for name, text in command_texts(settings, folder).items():
        if relocation.is_in(text.replace("~/", f"{Path.home()}/").replace("$HOME/", f"{Path.home()}/")):
            raise UsageError(
                f"{name} names {shlex.quote(str(top))}, and so would not run on the copy's files. Use a relative path."
            )


def run_setup(site: Site, command: str, timeout: float) -> None:
    output = bytearray()

    def collect(piece: Stdout | Stderr) -> None:
        output.extend(piece.data)
        del output[:-OUTPUT_BYTES]

    env = site.environment.inherited
    code = site.commands.run(shell(command), cwd=site.folder, env=env, timeout=timeout, on_output=collect)
    if code != 0:
        how = f"timed out after {show_duration(timeout)} (tool_timeout)" if code is None else f"failed with exit {code}"
        said = tail(site.mask(plain(output.decode(errors="replace"))).strip(), SHOWN_CHARACTERS)
        raise UsageError(f"--setup {how}. Correct it, and start again.\n{said}".strip())
