"""The reader for hyperfine."""

from loopmode.check.counts.tool import Match, Tool, on

_MILLISECONDS = {"ns": 1e-6, "µs": 1e-3, "ms": 1.0, "s": 1e3}


class Hyperfine(Tool):
    """Reads the mean time of hyperfine's first benchmark."""

    program = r"\bhyperfine\b"
    kind = "other"

    def __init__(self) -> None:
        super().__init__()
        self.mean_ms: float | None = None

    @on(r"  Time \((?:mean ± σ|abs ≡)\): +(\d{1,15}(?:\.\d+)?) (ns|µs|ms|s)\b")
    def _time(self, match: Match) -> None:
        if self.mean_ms is None:
            self.mean_ms = round(float(match[1]) * _MILLISECONDS[match[2]], 9)
