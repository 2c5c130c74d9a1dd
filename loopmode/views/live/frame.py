"""Lays out one screen of the live view. Pure: a status and a size in, lines of styled text out."""

import textwrap
from collections.abc import Sequence
from functools import lru_cache

from rich.cells import cell_len, chop_cells

from loopmode.core.durations import show_duration
from loopmode.core.text import count, one_line, plain
from loopmode.views import scale, words
from loopmode.views.lines import LABEL_WIDTH
from loopmode.views.live.feed import Bar, Recent
from loopmode.views.live.keys import Controls
from loopmode.views.status import Status
from loopmode.views.words import STYLES, joined

Span = tuple[str, str]  # Text, and its Rich style.
ScreenLine = tuple[Span, ...]

QUEUE_ROWS = 3
_BLOCKS = " ▁▂▃▄▅▆▇█"
_MARKS = {"progress": "+", "regression": "-", "stuck": "!", "no_change": "·", "baseline": "o"}  # Legible uncoloured.
_QUESTIONS = {"stop": "Stop now, in the middle of the iteration?", "finish": "End the run after this iteration?"}
_PROMPTS = {"steer": "Steer", "interrupt": "Interrupt with", "queue": "Follow-up"}


def frame(status: Status, recent: Recent, controls: Controls, width: int, height: int) -> list[ScreenLine]:
    """Lay out the screen. Sections keep their height whatever is in them, so that it does not jump."""
    width -= 2  # A margin on each side.
    gap: list[ScreenLine] = [()] if height >= 28 else []
    top = [
        *_header(status, width),
        *gap,
        *_chart(status, recent.bars, width, min(10, (height - 8) // 4)),
        *gap,
        *_now(status, width, max(2, min(8, height // 6))),
        *gap,
    ]
    queue = _queue(status, width)
    if queue:
        queue = gap + queue
    room = height - len(top) - len(queue) - 3
    events = [_rule("Events", "", width), *_events(recent, room)] if room > 0 else []
    body = [*top, *events, *queue][: max(0, height - 2)]
    return [*_padded(body, height - 2), *_footer(status, controls, width)][-height:]


def _padded(rows: list[ScreenLine], height: int) -> list[ScreenLine]:
    blank: ScreenLine = ()
    return rows + [blank] * (height - len(rows))


def _width(row: ScreenLine) -> int:
    return sum(cell_len(text) for text, _ in row)


def _spread(left: ScreenLine, right: ScreenLine, width: int) -> ScreenLine:
    space = width - _width(left) - _width(right)
    return (*left, (" " * space, ""), *right) if space > 1 else left


def _rule(title: str, detail: str, width: int) -> ScreenLine:
    row = ((title, "bold"), (f"  {detail} " if detail else " ", ""))
    return (*row, ("─" * (width - _width(row)), "dim"))


@lru_cache(maxsize=128)
def _wrapped(text: str, width: int) -> list[str]:
    width = max(2, width)
    lines = (line for paragraph in plain(text).splitlines() for line in textwrap.wrap(paragraph, width))
    return [piece for line in lines for piece in chop_cells(line, width)]  # Some characters take two cells.


def _header(status: Status, width: int) -> list[ScreenLine]:
    state = status.state
    finishing = status.running and status.activity.finishing
    left = (
        (f" {state.phase.upper()} ", f"bold reverse {STYLES[words.PHASE_TONES[state.phase]]}"),
        (f"  iteration {state.turn.iteration if state.turn else state.iteration:,}", "bold"),
        (f"  tasks {words.tasks_done(status.tasks)}" if status.tasks.total else "", "bold"),
        (f"  stuck streak {state.stuck_streak}" if state.stuck_streak else "", "yellow"),
        ("  finishing" if finishing else "", "yellow"),
    )
    right = ((joined(show_duration(round(status.seconds)), words.spent(status.spend)), ""),)
    goal = joined(state.goal.goal if state.goal else "", state.turn.task if state.turn else None)
    return [_spread(left, right, width), ((one_line(goal, width + 1), ""),)]


def _chart(status: Status, bars: Sequence[Bar], width: int, height: int) -> list[ScreenLine]:
    scores = words.scores(status.state)
    lower = "lower is better" if scores and status.state.start and status.state.start.minimize else None
    rule = _rule("Score" if scores else "Progress", joined(scores, words.verdict(status.state.check), lower), width)
    return [rule, *_columns(tuple(bars), width, height)]


@lru_cache(maxsize=1)
def _columns(bars: tuple[Bar, ...], width: int, height: int) -> list[ScreenLine]:
    """A column for each of the latest iterations, over a mark for its outcome."""
    if not bars:
        return [(("No iterations yet.", "dim"),)]
    margin = max((len(scale.label(bar.score)) + 1 for bar in bars if bar.score is not None), default=0)
    room = max(1, width - margin - 14)
    bars = bars[-room:]
    each = max(1, min(3, room // len(bars)))
    styles = [STYLES[words.OUTCOME_TONES.get(bar.outcome, "plain")] for bar in bars]

    def row(label: str, cells: Sequence[str]) -> ScreenLine:
        axis_label = (f"{label} ".rjust(margin)[:margin], "dim")
        padded = [cell.ljust(each) for cell in cells]
        return (axis_label, *zip(padded, styles, strict=True))

    span = (f" #{bars[0].iteration}–{bars[-1].iteration}" if len(bars) > 1 else "", "dim")
    marks = (*row("", [_MARKS[bar.outcome] for bar in bars]), span)
    scores = [bar.score for bar in bars if bar.score is not None]
    if not scores or height < 2:
        return [marks]
    axis = scale.Axis.over(scores)
    eighths = [0 if bar.score is None else 1 + round(axis.place(bar.score) * (height * 8 - 1)) for bar in bars]
    labels = {height - 1: axis.high, 0: axis.low} if axis.high > axis.low else {(height - 1) // 2: axis.low}
    rows = []
    for level in reversed(range(height)):
        cells = [_BLOCKS[max(0, min(8, size - level * 8))] * max(1, each - 1) for size in eighths]
        rows.append(row(scale.label(labels[level]) if level in labels else "", cells))
    return [*rows, marks]


def _now(status: Status, width: int, height: int) -> list[ScreenLine]:
    state = status.state
    if status.turn:
        return _turn(status, width, height)
    fix = [(f"Fix: {state.failure.fix}", "bold red")] if state.failure and state.failure.fix else []
    if state.phase == "waiting":
        title, detail, paragraphs = "Waiting", status.countdown(), [*fix, (status.why_waiting(), "yellow")]
    elif status.running:
        took = show_duration(round(max(0, status.now - state.time)))
        title, detail = "Now", joined("checking" if state.phase == "checking" else "starting a turn", took)
        paragraphs = [(state.turn_end.reply if state.turn_end else "", "dim")]
    else:
        title, detail = state.phase.capitalize(), ""
        paragraphs = [(state.stop_reason or "", ""), *fix, (words.next_step(state.phase, state.stop_budget), "dim")]
    rows: list[ScreenLine] = [((line, style),) for text, style in paragraphs for line in _wrapped(text, width)]
    return [_rule(title, detail, width), *_padded(rows[:height], height)]


def _turn(status: Status, width: int, height: int) -> list[ScreenLine]:
    start, doing = status.state.turn, status.activity
    detail = joined(
        show_duration(round(max(0, status.now - doing.started_at))),
        count(doing.tool_calls, "tool call") if doing.tool_calls else None,
        ", ".join(start.reasons) if start else None,
        words.agent_label(start.agent, start.model) if start else None,
    )
    lines = _wrapped(doing.words, width)[1 - height :]
    said: list[ScreenLine] = [((line, "dim italic" if doing.thinking else ""),) for line in lines]
    last: ScreenLine = (("▸ thinking" if doing.thinking else "", "dim"),)
    if doing.tool:
        took = show_duration(round(max(0, status.now - (doing.tool_started_at or status.now))))
        last = ((f"▸ {one_line(doing.tool, max(2, width - 10))}", "cyan"), (f"  {took}", "dim"))
    return [_rule("Now", detail, width), *_padded(said, height - 1), last]


def _queue(status: Status, width: int) -> list[ScreenLine]:
    rows = [*status.queue.pending(), *status.queue.standing()]
    if not rows:
        return []
    shown: list[ScreenLine] = []
    for row in rows[:QUEUE_ROWS]:
        standing = row.status == "standing"
        kind = "standing" if standing else "command" if row.command else row.lane.replace("_", "-")
        style = "dim" if standing else "cyan"
        shown.append(((f"{row.id:>8}  ", "dim"), (f"{kind:<{LABEL_WIDTH}}  ", style), (one_line(row.text), "")))
    return [_rule("Queue", status.queued(), width), *shown]


def _events(recent: Recent, height: int) -> list[ScreenLine]:
    rows: list[ScreenLine] = []
    for moment, lines in reversed(recent.events):
        if len(rows) == height:
            break
        when = words.local(moment, "%H:%M:%S")
        rows[:0] = [
            (
                (f"{'' if place else when:<10}", "dim"),
                (f"{line.label:<{LABEL_WIDTH}}  ", STYLES[line.tone]),
                (line.text, "" if line.label else "dim"),
            )
            for place, line in enumerate(lines[: height - len(rows)])  # An event that does not fit loses its end.
        ]
    return _padded(rows, height)


def _footer(status: Status, controls: Controls, width: int) -> list[ScreenLine]:
    message = one_line(controls.message) if status.now < controls.message_until else ""
    if question := _QUESTIONS.get(controls.mode):
        return [((question, "bold yellow"),), _keys({"y": controls.mode, "n": "carry on"})]
    if controls.mode == "keys":
        return [((message, "yellow"),), _keys(controls.offered(status))]
    prompt = f"{_PROMPTS[controls.mode]}: "
    room = max(1, width - len(prompt) - 1)
    draft = controls.draft[-room:].replace("\n", "↵").replace("\t", " ")
    while cell_len(draft) > room:
        draft = draft[1:]
    hints = ((message, "yellow"),) if message else _keys({"Enter": "send", "Esc": "cancel"})
    return [((prompt, "bold cyan"), (draft, ""), (" ", "reverse")), hints]


def _keys(keys: dict[str, str]) -> ScreenLine:
    return tuple(span for key, name in keys.items() for span in ((key, "bold cyan"), (f" {name}  ", "dim")))
