"""Signs, across iterations, that an agent without progress is stuck. Each comes with its evidence."""

import re
from collections.abc import Iterator, Sequence

from loopmode.core.records import Alarm, TurnEnd
from loopmode.core.state import IterationSummary, State

SIMILAR_PERCENT = 80
REPEATS = 3
# An agent can vary its words for ever. Once two audits have brought nothing, that is stuck too.
FRUITLESS_ITERATIONS = 16

_VARYING = re.compile(r"/(?:tmp|var/folders)/\S+|\b[0-9a-f][0-9a-f-]{6,}\b|\d+")


def without_details(text: str) -> str:
    """Text without the numbers, IDs and temporary paths that make two copies of one thing look different."""
    return " ".join(_VARYING.sub("#", text.lower()).split())


def stuck_signals(
    state: State, end: TurnEnd, *, returned_to: int | None, review: bool, idle: bool
) -> tuple[Alarm, ...]:
    """The signals of an iteration without progress. `returned_to` is the one whose files it went back to."""
    alarms = []
    if end.cut in ("runaway", "guardian"):
        alarms.append(Alarm("cut_short", "the turn was cut short for going in circles"))
    if end.cut == "timeout":
        alarms.append(Alarm("cut_short", "the turn timed out"))
    if returned_to is not None:
        where = f"iteration {returned_to} left them" if returned_to else "they were at the start"
        alarms.append(Alarm("earlier_state", f"the files are back as {where}"))
    if end.ran_its_course and not review:
        alarms += _repetition(state, end)
    if not alarms and not review and idle and state.idle_streak + 1 >= REPEATS:
        alarms.append(Alarm("idle", f"{state.idle_streak + 1} turns in a row have changed nothing"))
    if not alarms and not review and state.since_progress >= FRUITLESS_ITERATIONS:
        alarms.append(Alarm("no_progress", f"{state.since_progress + 1} iterations have brought no progress"))
    return tuple(alarms)


def _repetition(state: State, end: TurnEnd) -> Iterator[Alarm]:
    recent = [past for past in state.recent if not past.review]
    fruitless = [past for past in recent if past.iteration > state.iteration - state.since_progress]
    if end.reply and (alarm := _repeated_reply(end.reply, recent, fruitless or recent[-1:])):
        yield alarm
    if end.results_digest and sum(past.results_digest == end.results_digest for past in fruitless) >= REPEATS - 1:
        yield Alarm("same_results", f"the tools gave the same results in {REPEATS} iterations")
    if (question := _question(end.reply)) and any(_question(past.reply) == question for past in fruitless):
        yield Alarm("same_question", "the same question was asked twice, and nobody is here to answer")
    if [*(past.tool_calls for past in fruitless[1 - REPEATS :]), end.tool_calls] == [0] * REPEATS:
        yield Alarm("no_tools", f"{REPEATS} turns in a row made no tool call")


def _repeated_reply(reply: str, recent: Sequence[IterationSummary], nearby: Sequence[IterationSummary]) -> Alarm | None:
    for past in reversed(nearby):
        if past.reply == reply:
            return Alarm("same_reply", f"the reply is the same as in iteration {past.iteration}")
    if sum(past.reply == reply for past in recent[-7:]) >= REPEATS - 1:
        return Alarm("recurring_reply", f"the same reply has come {REPEATS} times in 8 iterations")

    from rapidfuzz.fuzz import ratio

    for past in reversed(nearby):
        if (percent := ratio(without_details(reply), without_details(past.reply))) >= SIMILAR_PERCENT:
            return Alarm("similar_reply", f"the reply is {percent:.0f}% like that of iteration {past.iteration}")
    return None


def _question(reply: str) -> str | None:
    """The last question in a reply."""
    asked = [sentence for sentence in re.split(r"(?<=[.!?])\s+|\n", reply) if sentence.rstrip("*_ ").endswith("?")]
    return without_details(asked[-1]) if asked else None
