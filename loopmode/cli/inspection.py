"""Runs the stuck detectors over saved transcripts."""

import os
from pathlib import Path
from typing import Annotated

import typer

from loopmode.core.errors import UsageError


def inspect(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Transcripts, or an agent's raw output.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object for each file.")] = False,
    protocol: Annotated[
        str, typer.Option(metavar="NAME", help="The format: events, text, acp or the name of an agent preset.")
    ] = "events",
) -> None:
    """Find where an agent got stuck in saved transcripts.

    It runs the detectors that watch a live turn, reports every alarm, and exits 0 whatever it finds.
    """
    from loopmode.agents.registry import PROTOCOLS
    from loopmode.secrets.sources import masker
    from loopmode.store.layout import Layout
    from loopmode.views.inspect import Replay, print_account, print_json

    if protocol not in PROTOCOLS:
        raise UsageError(f'there is no protocol "{protocol}". Choose from: {", ".join(PROTOCOLS)}.')
    for file in files:
        if Path(file).is_dir():
            raise UsageError(f'"{file}" is a folder. Name the files in it.')
        if not os.access(file, os.R_OK):
            raise UsageError(f'cannot read "{file}". Check its name and its permissions.')
    mask = masker(Layout.find())
    for file in files:
        (print_json if as_json else print_account)(Replay(file, PROTOCOLS[protocol], mask))
