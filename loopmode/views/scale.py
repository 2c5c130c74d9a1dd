"""Chart axes, shared by the terminal and the report."""

import math
from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def over(cls, values: Collection[float]) -> "Axis":
        return cls(min(values), max(values))

    @property
    def _half_span(self) -> float:
        """Half of the range. The ends are halved first, because the difference of two finite scores can overflow."""
        return self.high / 2 - self.low / 2

    def place(self, value: float) -> float:
        """A value's position, from 0 at the low end to 1 at the high end. A flat series sits in the middle."""
        return (value / 2 - self.low / 2) / self._half_span if self._half_span else 0.5

    def ticks(self, about: int, *, whole: bool = False) -> list[float]:
        """Round values inside the range."""
        rough = self._half_span / about * 2
        if rough < max(1e-300, abs(self.high) * 1e-9):
            return sorted({self.low, self.high})
        unit = 10.0 ** math.floor(math.log10(rough))
        step = min((unit * factor for factor in (1, 2, 5, 10)), key=lambda size: abs(size / rough - 1))
        step = max(1, step) if whole else step
        return [place * step for place in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def label(value: float) -> str:
    return f"{value:.7g}"
