"""`loop report`: one page with no script and no request, so that it opens anywhere and agent text can do nothing."""

import base64
import hashlib
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from loopmode.core import text
from loopmode.core.durations import show_duration
from loopmode.core.errors import UsageError
from loopmode.core.records import Outcome
from loopmode.core.state import State, tokens
from loopmode.files import own_output
from loopmode.files.snapshots import Snapshots
from loopmode.files.worktree import work_folder
from loopmode.plan.task_list import stored_tasks
from loopmode.secrets.sources import masker
from loopmode.specs import specs
from loopmode.store import log
from loopmode.store.documents import read_text
from loopmode.store.layout import Layout
from loopmode.views import scale, words
from loopmode.views.report.highlights import TimedIteration, pick_highlights
from loopmode.views.report.whole_diff import whole_diff
from loopmode.views.stats import tables
from loopmode.views.stats.totals import Scores
from loopmode.views.status import Status

SIGNATURE = b'<meta name="generator" content="loop report">'
ASSUMPTIONS = "ASSUMPTIONS.md"
MAX_DIFFS = 200  # Each costs a git process.
DIFF_BYTES = 30_000
DIFFS_END_AT = 5_000_000  # Bytes into the list of iterations.
LIST_BYTES = 8_000_000
NOTES_CHARACTERS = 20_000
STRIP_CELLS = 120


def write_report(layout: Layout, output: Path) -> None:
    output = output.resolve()
    _refuse_to_overwrite(output)
    page = render(layout)
    if output.is_relative_to(layout.project.resolve()):
        own_output.add_report(layout.site, output)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, encoding="utf-8")  # In place: a live run would take a temporary file for the agent's work.


def _refuse_to_overwrite(output: Path) -> None:
    if not output.exists():
        return
    if output.is_file():
        with output.open("rb") as file:
            if not (beginning := file.read(500)) or SIGNATURE in beginning:
                return
    raise UsageError(f"{output} exists and is not a report of `loop`. Name another file with -o, or remove it.")


def render(layout: Layout) -> str:
    mask, snapshots = masker(layout), Snapshots(layout.site.store)
    status, totals = Status.read(layout), tables.read_stats(layout.log)
    highlights = pick_highlights(
        log.entries(layout.log, "iteration", "turn", "turn_end", "error", "notice", "steering")
    )
    environment = _environment(mask)
    environment.globals["archived"] = layout.archived
    listing = _list(highlights.listed(), environment.get_template("report_iteration.html"), snapshots)
    style = files("loopmode.views.report").joinpath("report.css").read_text(encoding="utf-8")
    points = totals.curve.points()
    return environment.get_template("report.html").render(
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
        written=time.time(),
        status=status,
        state=status.state,
        totals=totals,
        first_score=_first_score(status.state, totals.score),
        highlights=highlights,
        listing=listing,
        whole=whole_diff(layout, status.state),
        assumptions=_assumptions(layout, status.state, snapshots),
        open_specs=_open_specs(layout),
        tasks=stored_tasks(layout),
        points=points,
        axes=[scale.Axis.over(values) for values in zip(*points, strict=True)],
        strip=_strip(highlights.outcomes),
    )


def _first_score(state: State, scores: Scores) -> float | None:
    """The score that the latest is compared with: the run's first or, if the check has changed, the first since then.

    The latest and the best come from `State` alone, so that the report agrees with `loop status`.
    """
    return scores.first if scores.rescaled_at is None else state.first_check.score


def _environment(mask: Callable[[str], str]) -> jinja2.Environment:
    def shown(value: Any) -> Any:
        """Mask a value and strip its control characters. All that the page prints passes here before escaping."""
        return mask(text.plain(value)) if isinstance(value, str) and not isinstance(value, Markup) else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("loopmode.views", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(words=words, stats=tables, tokens=tokens, label=scale.label, count=text.count)
    environment.filters.update(
        duration=show_duration,
        number=text.number,
        some=text.some,
        commas="{:,}".format,
        percent="{:.2%}".format,
        # Masked before it is cut or split, or what is left of a secret would no longer be recognised.
        line=lambda value, limit=300: text.one_line(shown(value), limit),
        diff_lines=lambda diff: _classified(shown(diff)),
    )
    return environment


@dataclass
class Listing:
    items: list[Markup]
    iterations: set[int]
    diffs_left_out: int = 0


def _list(listed: list[TimedIteration], template: jinja2.Template, snapshots: Snapshots) -> Listing:
    """Render iterations, the newest first, while the page has room. Sizes count escaping, which can quintuple them."""
    changed = [timed.it for timed in listed if timed.it.before != timed.it.after]
    gains = [it for it in changed if it.new_best][: MAX_DIFFS // 2]
    with_diff = list(dict.fromkeys(it.iteration for it in (*gains, *changed)))[:MAX_DIFFS]
    listing, size = Listing([], set()), 0
    for moment, it in listed:
        wanted = it.iteration in with_diff and size < DIFFS_END_AT
        diff = snapshots.diff(it.before, it.after, limit=DIFF_BYTES) if wanted else ""
        item = template.render(time=moment, it=it, diff=diff)
        size += len(item.encode())
        if size > LIST_BYTES:
            break
        listing.items.append(Markup(item))
        listing.iterations.add(it.iteration)
        listing.diffs_left_out += not diff and it.before != it.after
    return listing


def _classified(diff: str) -> list[tuple[str, str]]:
    """Each line worth showing, with its CSS class."""
    lines, in_header = [], False
    for line in diff.removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            in_header = True
            both = line.removeprefix("diff --git ")
            lines.append(("file", both[len(both) // 2 + 1 :].replace("b/", "", 1)))
        elif line.startswith("@@"):
            in_header = False
            lines.append(("hunk", line))
        elif not in_header:
            lines.append(({"+": "add", "-": "del"}.get(line[:1], ""), line))
        elif not line.startswith(("index ", "--- ", "+++ ")):
            lines.append(("hunk", line))
    return lines


def _assumptions(layout: Layout, state: State, snapshots: Snapshots) -> str:
    """The text of ASSUMPTIONS.md. For an archived run, only what that run added, since the file has changed since."""
    if layout.archived:
        diff = snapshots.diff(state.baseline.tree, state.tree, [ASSUMPTIONS]) if state.baseline else ""
        notes = "\n".join(line[1:] for kind, line in _classified(diff) if kind == "add")
    else:
        path = work_folder(layout, state) / ASSUMPTIONS
        notes = read_text(path) if path.is_file() else ""
    if len(notes) > NOTES_CHARACTERS:
        notes = f"(Earlier ones are in {ASSUMPTIONS}.)\n" + notes[-NOTES_CHARACTERS:].partition("\n")[2]
    return "\n".join(line for line in notes.splitlines() if line.strip() and not line.startswith("# "))


def _open_specs(layout: Layout) -> list[str]:
    try:
        unmet = [spec for spec in specs.document(layout).read().specs if spec.is_open and spec.position is None]
    except UsageError as damage:
        return [str(damage)]
    unmet.sort(key=lambda spec: spec.priority != "must")
    return [f"{spec.id} ({spec.priority}) {spec.text}" for spec in unmet]


def _strip(outcomes: list[Outcome]) -> list[list[tuple[str, float]]]:
    """The run cut into cells, each with the share that each outcome has in it."""
    each = max(1, math.ceil(len(outcomes) / STRIP_CELLS))
    cells = (Counter(outcomes[start : start + each]) for start in range(0, len(outcomes), each))
    return [[(outcome, amount / cell.total()) for outcome, amount in sorted(cell.items())] for cell in cells]
