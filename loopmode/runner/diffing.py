"""What `loop diff` shows, by the name that it was given."""

from dataclasses import dataclass

from loopmode.files.git import require_git
from loopmode.runner import snapshot_names
from loopmode.ship.diffs import as_snapshots
from loopmode.ship.history import read_history
from loopmode.store import log
from loopmode.store.layout import Layout


@dataclass(frozen=True)
class Span:
    """Two snapshots to compare."""

    before: str
    after: str
    label: str  # The subject of a sentence.
    remark: str = ""


def span_of(layout: Layout, name: str | None) -> Span:
    """An iteration, `all`, or `A..B`. None is the last iteration."""
    require_git()
    if name == "all":
        history = read_history(layout, log.read_state(layout))
        remark = "" if history.is_whole else "Some of the run's snapshots were lost, so this is not all of it."
        return Span(*as_snapshots(layout.site.store, history.changes()), "The run", remark)
    if name and ".." in name:
        first, _, last = name.partition("..")
        before, after = snapshot_names.left_by(layout, first or "0"), snapshot_names.left_by(layout, last or None)
        snapshot_names.require_snapshots(layout, before, after)
        return Span(before, after, f"The span {name}")
    record = snapshot_names.iteration(layout, name)
    label = f"Iteration {record.iteration}"
    remark = f"{label} was reverted. `loop restore` can bring it back." if record.reverted else ""
    return Span(record.before, record.after, label, remark)
