"""The log in words: what a run prints under nohup, what `loop log` prints, and the live view's recent events."""

from collections.abc import Iterator
from typing import NamedTuple

from loopmode.core import records
from loopmode.core.durations import show_duration
from loopmode.core.state import State
from loopmode.core.text import count, one_line, plain, some
from loopmode.views import words
from loopmode.views.words import Tone, joined

LABEL_WIDTH = 10
LINE_LIMIT = 1500
_FAILURES = {"transient": "error", "limit": "limit", "overflow": "overflow", "fatal": "fatal"}
_CUTS = {
    "runaway": "its text kept repeating",
    "guardian": "it kept going round in circles",
    "timeout": "it timed out",
    "steer": "the operator interrupted it",
    "stop": "the run is stopping",
    "crash": "the runner died",
}


class Line(NamedTuple):
    """One line of the log in words. A line without a label continues the one above."""

    label: str
    text: str
    tone: Tone = "quiet"


def describe(entry: records.Entry) -> str | None:
    """A record as printable text, or None if it has nothing to show."""
    lines = lines_for(entry)
    if isinstance(entry.record, records.Notice):  # It may quote a file, whose layout matters.
        lines += [Line("", line) for line in plain(entry.record.message).strip().splitlines()[1:]]
    return "\n".join(_stamped(line, entry.time) for line in lines) or None


def totals(state: State) -> str:
    done = count(state.iteration, "iteration")
    scores = words.scores(state)
    text = joined(
        done,
        words.tasks_done(state.tasks) and f"{words.tasks_done(state.tasks)} tasks",
        scores if state.best.is_counted else scores and f"score {scores}",
        show_duration(state.seconds),
        words.spent(state.spend),
    )
    return _stamped(Line("in all", text), state.time)


def _stamped(line: Line, moment: float) -> str:
    """Format a line with its time, so that any line can be found with grep."""
    return f"{words.local(moment)}  {line.label:<{LABEL_WIDTH}}  {line.text}".rstrip()


def lines_for(entry: records.Entry) -> list[Line]:
    """The lines for one record, safe to print."""
    lines = _lines(entry.record, entry.time)
    return [Line(one_line(label, 20), one_line(text, LINE_LIMIT), tone) for label, text, tone in lines if text]


def _lines(record: records.Record, now: float) -> Iterator[Line]:
    match record:
        case records.Goal():
            yield Line("goal", record.goal, "plain")
        case records.Amended():
            yield Line("amended", record.goal, "plain")
        case records.TaskList():
            yield Line("tasks", words.tasks_done(record), "good" if record.is_finished else "plain")
            yield Line("tasks", record.problem or "", "warn")
        case records.Start():
            label = "prepare" if record.preparing else "resume" if record.resumed else "start"
            yield Line(label, f"runner has pid {record.pid}", "plain")
            yield from (Line(name, text) for name, text in record.about.items())
        case records.Baseline():
            yield Line("baseline", joined(words.scored(record), words.verdict(record)), "plain")
            yield Line("failing", words.failing(record))
        case records.Recheck():
            why = "the best, measured again" if record.remeasured else None
            yield Line("recheck", joined(why, words.scored(record), words.verdict(record)), "plain")
        case records.CheckDown():
            yield Line(
                "check down", f"it fails on the files from before #{record.iteration} too: {record.message}", "warn"
            )
            yield Line("waiting", _wait(record.wait_seconds, now))
        case records.TurnStart():
            which = "prepare" if record.role == "prepare" else f"#{record.iteration}"
            fallback = "as the fallback" if record.fallback else None
            who = words.agent_label(record.agent, record.model)
            yield Line("turn", joined(f"{which} {', '.join(record.reasons)}", who, fallback))
            yield Line("task", record.task or "")
        case records.TurnEnd():
            yield from _turn_end(record)
        case records.Iteration():
            yield from _iteration(record, now)
        case records.Failed():
            yield from _failed(record, now)
        case records.Steering():
            yield Line(record.lane.replace("_", "-"), record.text, "plain")
        case records.Checkpoint(stage="saved"):
            yield Line("checkpoint", joined(f"covers up to #{record.iteration}", record.message))
        case records.Checkpoint(stage="end"):
            yield Line("checkpoint", record.message)
        case records.Compaction():
            yield Line("compaction", f"the next turn starts a new conversation: {record.why}")
        case records.Reload():
            yield Line("reload", record.message, "warn" if record.refused or record.doubtful else "plain")
        case records.Retry():
            yield Line("retry", "the operator cut the wait short", "plain")
        case records.ClockJump():
            length = show_duration(abs(record.jump_seconds))
            skipped = f"{length} passed while the runner was suspended, and count towards no limit"
            yield Line("clock", skipped if record.jump_seconds > 0 else f"was set back by {length}")
        case records.Notice():
            headline = "".join(plain(record.message).strip().splitlines()[:1])
            yield Line("alert" if record.alert else "notice", headline, "bad" if record.alert else "warn")
        case records.Stop():
            yield from _stop(record)


def _turn_end(end: records.TurnEnd) -> Iterator[Line]:
    if end.cut:
        yield Line("cut short", f"#{end.iteration} {_CUTS[end.cut]}", "warn")
    if end.put_back:
        yield Line("protected", f"put back {some(end.put_back)}; `loop reload` makes your own edit count", "warn")


def _iteration(it: records.Iteration, now: float) -> Iterator[Line]:
    facts = joined(
        f"{words.scored(it)} (new best)".strip() if it.new_best and it.score is not None else words.scored(it),
        "reverted" if it.reverted else None,
        words.verdict(it),
        count(it.files_changed, "file") if it.files_changed else None,
        show_duration(it.seconds),
        words.spent(it) if it.cost_usd is None else words.dollars(it.cost_usd),
        f"commit {it.commit[:7]}" if it.commit else None,
    )
    yield Line(it.outcome.replace("_", " "), f"#{it.iteration} {facts}", words.OUTCOME_TONES[it.outcome])
    yield Line("", it.summary)
    if it.regression:
        yield Line("worse", it.regression, "bad")
        yield Line("failing", words.failing(it))
    if "verify" in it.next and it.doubtful:
        yield Line("review", f"is due, since the check may depend on {some(it.doubtful)}", "warn")
    for alarm in it.alarms:
        yield Line("alarm", f"{alarm.kind.replace('_', ' ')}: {alarm.evidence}", "warn")
    if it.blocked is not None:
        yield Line("blocked", it.blocked or "no reason given", "warn")
    if it.commit_refused:
        yield Line("commit", f"refused, and the work is kept: {it.commit_refused}", "warn")
    if it.wait_seconds:
        streak = f"stuck streak {it.stuck_streak}" if it.stuck_streak else None
        yield Line("waiting", joined(_wait(it.wait_seconds, now), streak))


def _failed(failed: records.Failed, now: float) -> Iterator[Line]:
    yield Line(_FAILURES[failed.kind], failed.message or "the turn failed", "bad" if failed.kind == "fatal" else "warn")
    yield Line("fix", failed.fix, "bad")
    if failed.fallback_for:
        yield Line("fallback", f"takes over for {_wait(failed.fallback_for, now)}", "warn")
    if failed.wait_seconds:
        resets = f"the limit resets at {words.clock(failed.reset_at, now)}" if failed.reset_at else None
        retry = "`loop resume` retries now" if failed.wait_seconds >= 60 else None
        yield Line("waiting", joined(_wait(failed.wait_seconds, now), resets, retry))


def _wait(seconds: float, now: float) -> str:
    return f"{show_duration(seconds)}, until {words.clock(now + seconds, now)}"


def _stop(stop: records.Stop) -> Iterator[Line]:
    label: str = stop.phase
    if stop.phase == "new":  # The end of `loop prepare`.
        label = "stopped" if stop.exit_code else "ready"
    yield Line(label, stop.reason, "bad" if stop.is_fault else words.PHASE_TONES[stop.phase])
    if stop.edited_tests:
        yield Line("review", f"tests or the goal file were edited: {some(stop.edited_tests, 30)}", "warn")
    if stop.worktree or (stop.phase != "new" and not stop.is_fault):
        yield Line("work", words.where_the_work_is(stop.worktree))
    if stop.phase != "new" or not stop.exit_code:
        yield Line("next", words.next_step(stop.phase, stop.budget))
