"""The live view. It reads the run's files and writes to its inbox, so it is the same in the runner and attached."""

import threading
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from loopmode.store.layout import Layout
from loopmode.views.live.feed import Feed
from loopmode.views.live.frame import ScreenLine, frame
from loopmode.views.live.keys import Controls
from loopmode.views.live.terminal import Terminal, full_screen

TICK_SECONDS = 0.2


def show(layout: Layout, *, until: threading.Event | None = None) -> None:
    """Run until the event is set or, without one, until the user leaves. A closed terminal ends it quietly."""
    feed, controls = Feed(layout), Controls(layout, attached=until is None)
    with suppress(OSError, EOFError, KeyboardInterrupt), full_screen() as terminal:
        painter = _Painter(terminal)
        drawn: object = None
        while not (controls.quit or (until and until.is_set())):
            status, size = feed.read(), terminal.size()
            # Between changes only the clocks move, and they show whole seconds.
            facts = (status.state, status.activity, status.queue, int(status.now), size)
            if terminal.drain(0) and facts != drawn:
                painter.paint(frame(status, feed.recent, controls, *size), size)
                drawn = facts
            for key in terminal.keys(TICK_SECONDS):
                controls.press(key, status)
                drawn = None


class _Painter:
    """Sends only the rows that changed: no flicker, little work, and text on the others stays selectable."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._console = Console()
        self._size = (0, 0)
        self._rows: list[ScreenLine] = []

    def paint(self, rows: list[ScreenLine], size: tuple[int, int]) -> None:
        before = self._rows if size == self._size else []
        self._size, self._rows = size, rows
        changed = (place for place, row in enumerate(rows) if not before or row != before[place])
        self._terminal.write("".join(f"\x1b[{place + 1};1H\x1b[2K {self._styled(rows[place])}" for place in changed))

    def _styled(self, row: ScreenLine) -> str:
        text = Text.assemble(*row)
        text.truncate(max(1, self._size[0] - 2), overflow="ellipsis")
        with self._console.capture() as captured:
            self._console.print(text, end="", soft_wrap=True)
        return captured.get()
