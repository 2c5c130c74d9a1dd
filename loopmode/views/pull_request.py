"""The text of the pull request for a run's branch: what changed, the evidence, the assumptions, what needs a person."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from loopmode.core.durations import show_duration
from loopmode.core.markers import without_markers
from loopmode.core.records import Check, Iteration
from loopmode.core.settings import Settings
from loopmode.core.state import RUNNING, State, check_of
from loopmode.core.text import count, head, one_line, plain
from loopmode.files.capture import LARGE
from loopmode.files.snapshots import Snapshots
from loopmode.ship import diffs, messages
from loopmode.ship.commits import Shipment
from loopmode.ship.history import History
from loopmode.specs import specs
from loopmode.store.layout import Layout
from loopmode.views import words

ASSUMPTIONS = "ASSUMPTIONS.md"
LISTED, NAMED = 40, 8  # With lines of 400 characters, the text stays under GitHub's limit of 65,536.
LINE_CHARACTERS = 380
_CODE = re.compile(r"((?<!`)`[^`\n]+`(?!`))")
_MARKUP = re.compile(r"[\\`<\[]|^[#>+=~-]")
_REFERENCE = re.compile(r"(?<![\w`])@[\w/-]+|[\w./-]*#\d+|\bGH-\d+")


def title_of(state: State) -> str:
    goal = state.goal.goal if state.goal else ""
    first_line = re.sub(r" \(see [^()]*\)$", "", re.split(r"\n|\bDone when:", goal)[0]).strip("# .")
    return messages.inert(messages.shortened(first_line)) or "Work on the goal"


def as_text(text: str) -> str:
    """One line of Markdown that only shows the text: it holds no link, image or HTML, and mentions nobody."""
    parts = _CODE.split(messages.inert(one_line(text, LINE_CHARACTERS)))
    parts[::2] = [_REFERENCE.sub(r"`\g<0>`", _MARKUP.sub(r"\\\g<0>", part)) for part in parts[::2]]
    return "".join(parts)


def _code(text: str) -> str:
    text = one_line(text, LINE_CHARACTERS)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _names(paths: Iterable[str]) -> str:
    names = sorted(paths)
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(_code(head(name, 120)) for name in names[:NAMED]) + more


def describe(
    layout: Layout, state: State, settings: Settings, history: History, shipment: Shipment, mask: Callable[[str], str]
) -> str:
    store = layout.site.store
    stats = diffs.file_stats(store, *diffs.as_snapshots(store, shipment.changes))
    required = [spec for spec in specs.document(layout).read().specs if spec.status != "superseded"]
    assumptions = _assumptions(Snapshots(store), history)
    state = _as_checked(state, history.last_checked(settings.notes))
    needs = [*_doubts(state, settings, required), *_differences(shipment)]
    sections = {
        "What changed": _bullets(as_text(message.subject) for message in shipment.listed)
        + f"\n\n{diffs.totals(stats)}: {_names(stat.path for stat in stats)}.",
        "Evidence": _bullets(_evidence(state, settings, required)),
        "Assumptions": _bullets(as_text(mask(line)) for line in assumptions) or "None were recorded.",
        "What needs a person": _bullets(needs) or "Nothing was flagged.",
    }
    text = "\n\n".join(f"## {heading}\n\n{content}" for heading, content in sections.items())
    return mask(plain("\n\n".join(filter(None, [_goal(state), text, _effort(state)]))))


def _as_checked(state: State, checked: Iteration | None) -> State:
    """The state with the result of the work that is shipped, which a restore may have made an earlier one."""
    if checked is None:
        return replace(state, check=Check(), done=False)
    is_last = checked.iteration == state.iteration
    return replace(state, check=check_of(checked), done=state.done and is_last)


def _bullets(lines: Iterable[str]) -> str:
    listed = list(lines)
    more = [f"and {len(listed) - LISTED:,} more"] if len(listed) > LISTED else []
    return "\n".join(f"- {line}" for line in (*listed[:LISTED], *more))


def _goal(state: State) -> str:
    """The goal, unless the title says all of it."""
    goal = state.goal.goal if state.goal else ""
    return "" if goal.strip("# .").startswith(title_of(state)) and len(goal) < 120 else f"Goal: {as_text(goal)}"


def _result(check: Check) -> str:
    verdict = {"pass": "passes", "fail": "fails"}.get(check.check or "", "could not run")
    return f"{verdict} ({as_text(scored)})" if (scored := words.scored(check)) else verdict


def _evidence(state: State, settings: Settings, required: list[specs.Spec]) -> Iterator[str]:
    if settings.check and state.check.check:
        before = _result(state.first_check).replace("passes", "passed", 1).replace("fails", "failed", 1)
        yield f"{_code(settings.check)} {_result(state.check)}. At the start it {before}."
    else:
        yield "The check has not run on these very files." if settings.check else "The run had no check."
    last = state.recent[-1] if state.recent else None
    if state.done and last and last.review:
        said = re.findall(r"LOOP_DONE[*_]*:[*_]*(.*)", last.reply)[-1:] or [without_markers(last.reply)]
        yield f"A review by a model confirmed the work: {as_text(said[0])}".rstrip(": ")
    for spec in required:
        if not spec.is_open:
            proof = f"{_code(spec.verify)} passes" if spec.verify else as_text(spec.evidence or "")
            yield f"Met: {as_text(spec.text)}" + (f" ({proof})" if proof else "")


def _assumptions(snapshots: Snapshots, history: History) -> list[str]:
    """The lines that this run added to the agent's file of assumptions."""
    change = next((change for change in history.changes() if change.path == ASSUMPTIONS), None)
    if change is None:
        return []
    older = set(snapshots.read_text(change.old).splitlines())
    added = [line for line in snapshots.read_text(change.new).splitlines() if line not in older]
    items = re.split(r"\n(?=\S)", "\n".join(line for line in added if line.strip() and not line.startswith("#")))
    return [re.sub(r"^\s*(?:[-*+]|\d+[.)])\s+", "", item) for item in items if item]


def _doubts(state: State, settings: Settings, required: list[specs.Spec]) -> Iterator[str]:
    if state.phase in RUNNING:
        yield f"The run is still going. This is its work up to iteration {state.iteration}."
    elif settings.has_end and not state.done:
        yield f"The run ended before its goal was confirmed: {as_text(state.stop_reason or state.phase)}."
    if state.check.check not in (None, "pass"):
        failing = state.check.counts.failing if state.check.counts else ()
        yield "The check does not pass" + (f": {_names(failing)}." if failing else ".")
    if state.last_review is not None and not state.done:
        yield f"The last review did not confirm the work: {as_text(state.last_review)}"
    if caveat := words.caveat_of_best(state):
        yield as_text(caveat[0].upper() + caveat[1:]) + "."
    if state.edited_tests:
        yield f"Existing tests or the goal file were edited: {_names(state.edited_tests)}."
    if state.leftovers.blocked is not None:
        yield f"The agent was blocked: {as_text(state.leftovers.blocked or 'it gave no reason')}"
    yield from (f"Not met: {as_text(spec.text)}" for spec in required if spec.is_open)


def _differences(shipment: Shipment) -> Iterator[str]:
    """How the branch differs from the files that the check saw."""
    if shipment.with_secrets:
        yield f"A commit adds what looks like a secret to {_names(shipment.with_secrets)}."
    for why, paths in shipment.left_out.items():
        if why.value:
            yield f"Work on {_names(paths)} is left out: it {why.value}."
    if shipment.elsewhere:
        yield f"Changes outside the project's folder are left out: {_names(shipment.elsewhere)}."
    if shipment.too_large:
        yield f"Any changes to files {LARGE} are left out: {_names(shipment.too_large)}."
    if shipment.users:
        yield f"Changes that were not the run's are left out, and the check may need them: {_names(shipment.users)}."


def _effort(state: State) -> str:
    agent = _code(state.start.model or state.start.agent) if state.start else "an agent"
    spent = words.joined(
        count(state.iteration, "iteration"), show_duration(round(state.seconds)), words.spent(state.spend)
    )
    return f"Written by {agent}, unattended, with `loop`: {spent}."
