"""Counts spend once, when an agent reports it both piece by piece and as running totals."""

from dataclasses import dataclass

from loopmode.core.events import Usage

ROUNDING_USD = 1e-9


@dataclass
class Meter:
    """What has been counted. For a resumed conversation it starts at what earlier turns spent."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0

    def add(
        self, input_tokens: int | None = None, output_tokens: int | None = None, cost_usd: float | None = None
    ) -> list[Usage]:
        self.input_tokens += input_tokens or 0
        self.output_tokens += output_tokens or 0
        self.cost_usd += cost_usd or 0
        usage = Usage(input_tokens, output_tokens, cost_usd)
        return [] if usage == Usage() else [usage]

    def reach(self, input_tokens: int = 0, output_tokens: int = 0, cost_usd: float = 0) -> list[Usage]:
        """Add whatever these totals hold that has not been counted."""
        more_usd = cost_usd - self.cost_usd
        return self.add(
            max(0, input_tokens - self.input_tokens) or None,
            max(0, output_tokens - self.output_tokens) or None,
            more_usd if more_usd > ROUNDING_USD else None,
        )
