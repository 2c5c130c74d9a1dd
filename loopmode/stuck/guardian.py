"""Watches one turn, and decides what an alarm leads to."""

from dataclasses import dataclass
from typing import Literal

from loopmode.core.events import Event
from loopmode.core.records import Alarm
from loopmode.stuck.detectors import RUNAWAY_TEXT, RUNAWAY_THINKING, Detectors

MAX_STEERS = 2
ROUNDS_TO_REACT = 4


@dataclass(frozen=True)
class Steer:
    alarm: Alarm
    attempt: int  # From 1, within the episode.


@dataclass(frozen=True)
class RecordAlarm:
    """The first alarm of an agent that cannot be steered. It is only recorded."""

    alarm: Alarm


@dataclass(frozen=True)
class EndTurn:
    alarm: Alarm
    cut: Literal["runaway", "guardian"]


class Guardian:
    """Answers alarms: it steers the agent first, and ends the turn if that does not help.

    An episode runs from an alarm until new results come back. Each alarm within it escalates by one step.
    """

    def __init__(self, *, can_steer: bool) -> None:
        self._can_steer = can_steer
        self._detectors = Detectors()
        self._warnings = 0
        self._quiet_until = 0

    def observe(self, event: Event) -> Steer | RecordAlarm | EndTurn | None:
        alarm = self._detectors.observe(event)
        if alarm is None:
            if self._warnings and self._detectors.steps.recovered:
                self._warnings = 0
            return None
        if alarm.kind in (RUNAWAY_TEXT, RUNAWAY_THINKING):
            return EndTurn(alarm, "runaway")
        if self._detectors.rounds < self._quiet_until:
            return None
        if self._warnings >= (MAX_STEERS if self._can_steer else 1):
            return EndTurn(alarm, "guardian")
        self._warnings += 1
        self._quiet_until = self._detectors.rounds + ROUNDS_TO_REACT
        return Steer(alarm, self._warnings) if self._can_steer else RecordAlarm(alarm)
