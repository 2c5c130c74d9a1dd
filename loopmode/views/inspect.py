"""What `loop inspect` prints. Alarms are printed as they are found, so a file of any size takes the same memory."""

import json
import sys
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from loopmode.agents.base import Adapter, CloseInput, Launch, Output, Send
from loopmode.core.events import End
from loopmode.core.text import count, one_line
from loopmode.stuck.detectors import Detectors

PIECE_BYTES = 2**16


class LocatedAlarm(NamedTuple):
    line: int
    kind: str
    evidence: str


class Replay:
    """One file, through its adapter and the detectors. The counts are final once `alarms` has run out."""

    def __init__(self, file: str, protocol: type[Adapter], mask: Callable[[str], str]) -> None:
        self.file = file
        self.lines = self.events = 0
        self._adapter = protocol(Launch(words=(protocol.name,), folder=Path(), scratch=Path()))
        self._mask = mask

    def alarms(self) -> Iterator[LocatedAlarm]:
        detectors = Detectors()
        for output in self._outputs():
            if isinstance(output, Send | CloseInput):
                continue
            self.events += 1
            if isinstance(output, End):
                detectors = Detectors()  # What follows is another turn.
            elif alarm := detectors.observe(output):
                yield LocatedAlarm(self.lines, alarm.kind, self._mask(alarm.evidence))
        if self.lines and not self.events:
            print(
                f"loop: {one_line(self.file, 500)} shows no events in the {self._adapter.name} protocol. "
                "If it has another format, name that with --protocol.",
                file=sys.stderr,
            )

    def _outputs(self) -> Iterator[Output]:
        with Path(self.file).open("rb") as file:
            line_ended = True
            while piece := file.readline(PIECE_BYTES):
                self.lines += line_ended
                line_ended = piece.endswith(b"\n")
                yield from self._adapter.feed(piece)
        yield from self._adapter.feed(b"")
        if self._adapter.plain_text:  # Its message ends only when it exits.
            yield from self._adapter.exited(0)


def print_json(replay: Replay) -> None:
    print(f'{{"file": {json.dumps(replay.file)}, "alarms": [', end="")
    for number, found in enumerate(replay.alarms()):
        separator = ", " if number else ""
        print(separator + json.dumps(found._asdict()), end="")
    print("]}")


def print_account(replay: Replay) -> None:
    """Print a file's alarms in words. Successive alarms of one kind share an entry."""
    print(one_line(replay.file, 500))
    total = sum(_print_group(group) for _, group in groupby(replay.alarms(), key=lambda found: found.kind))
    print(f"  {count(total, 'alarm') if total else 'No alarms'} in {count(replay.lines, 'line')}.")


def _print_group(group: Iterator[LocatedAlarm]) -> int:
    first = last = next(group)
    others = 0
    for found in group:
        last, others = found, others + 1
    more = f", and {others:,} more up to line {last.line:,}" if others else ""
    print(f"  line {first.line:,}: {first.kind}{more}\n    {first.evidence}")
    return 1 + others
