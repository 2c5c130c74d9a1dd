"""The terminal chart of a whole run's scores."""

import shutil

from loopmode.views import scale
from loopmode.views.stats.totals import Point

HEIGHT, MAX_WIDTH = 12, 100


def draw(points: list[Point]) -> str:
    """Draw two or more scores as a line, under a title."""
    import plotext

    iterations, scores = zip(*points, strict=True)
    across, up = scale.Axis.over(iterations), scale.Axis.over(scores)
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.plot_size(max(30, min(shutil.get_terminal_size().columns - 1, MAX_WIDTH)), HEIGHT)
    # Drawn on a unit square, since plotext's own scaling fails on flat, tiny and huge ranges.
    figure.draw(figure.signal(list(map(across.place, iterations)), list(map(up.place, scores))).lines())
    for name, axis, ticks in (("x", across, across.ticks(6, whole=True)), ("y", up, up.ticks(4))):
        figure.ruler(name).lim(0, 1)
        figure.ruler(name).ticks([axis.place(tick) for tick in ticks], [scale.label(tick) for tick in ticks])
    drawn: str = figure.build().string(colorless=True)
    return "\n".join(["score by iteration", *(line.rstrip() for line in drawn.splitlines())])
