"""Shows a long first snapshot advancing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

OnProgress = Callable[[int, int], None]
TITLE = "Taking the first snapshot"
PLAIN_STEPS = 4


@contextmanager
def first_snapshot() -> Iterator[OnProgress]:
    """Yields a function of (done, total). Most projects never call it, so nothing is imported or shown until then."""
    with ExitStack() as stack:
        display: OnProgress | None = None

        def report(done: int, total: int) -> None:
            nonlocal display
            if display is None:
                display = stack.enter_context(_bar()) if sys.stdout.isatty() else _plain()
            display(done, total)

        yield report


@contextmanager
def _bar() -> Iterator[OnProgress]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    with Progress(TITLE, BarColumn(), MofNCompleteColumn(), "files", transient=True) as bar:
        task = bar.add_task(TITLE)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _plain() -> OnProgress:
    shown = -1

    def report(done: int, total: int) -> None:
        nonlocal shown
        step = done * PLAIN_STEPS // max(total, 1)
        if step > shown:
            shown = step
            with suppress(OSError):  # A closed stdout does not end the run.
                print(f"{TITLE}: {done:,} of {total:,} files", flush=True)

    return report
