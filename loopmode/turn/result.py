"""Reads a finished turn: its reply, its markers, and whether it failed."""

import signal
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from loopmode.core import events
from loopmode.core.markers import ending_of, read_markers, without_echo
from loopmode.core.records import Alarm, Failure, TurnEnd, TurnStart
from loopmode.core.text import one_line, plain, some, tail
from loopmode.turn.driver import Turn
from loopmode.turn.error_replies import is_clearly_labelled, is_models_own, provider_error
from loopmode.turn.failures import classify, fatal_if_repeated
from loopmode.turn.wordings import LOGIN_FIX

LOGGED_REPLY_CHARACTERS = 1200
Mask = Callable[[str], str]


def reply_of(turn: Turn, mask: Mask) -> str:
    """Return the masked final reply. Runaway text counts as no reply."""
    if turn.cut == "runaway" or not turn.prompt:
        return ""
    return without_echo(mask(plain(turn.tally.reply)), turn.prompt.text).strip()


def result_of(turn: Turn, reply: str, mask: Mask, *, start: TurnStart, changed_files: bool, now: datetime) -> TurnEnd:
    tally = turn.tally
    failure = failure_of(turn, mask, changed_files=changed_files, now=now)
    marked = reply
    if start.role == "verify":  # A reviewer's word can end the run, so only its very last counts.
        marked = ending_of(reply) if tally.reply_is_last else ""
    was_cut = tally.end == events.End("length") and not failure
    return TurnEnd(
        **vars(tally.spend),
        iteration=start.iteration,
        model=tally.model,
        reply=tail(reply, LOGGED_REPLY_CHARACTERS),
        markers={} if failure or turn.cut else read_markers(marked),
        tool_calls=tally.tool_calls if turn.agent.adapter.abilities.tools else None,
        results_digest=tally.results_digest,
        alarms=tuple(Alarm(alarm.kind, one_line(mask(alarm.evidence))) for alarm in turn.alarms),
        cut=turn.cut,
        truncated=("starved" if tally.starved else "length") if was_cut else None,
        continuations=turn.continuations,
        failure=failure,
        conversation=tally.conversation,
        context_share=tally.context_share,
    )


def failure_of(turn: Turn, mask: Mask, *, changed_files: bool, now: datetime) -> Failure | None:
    in_reply = _error_in_reply(turn, changed_files)
    error = in_reply or _error(turn, changed_files)
    if error is None:
        return None
    failure = classify(replace(error, message=mask(error.message)), now, turn.settings)
    if in_reply and not is_clearly_labelled(in_reply.message):  # The model may have said it after all.
        failure = fatal_if_repeated(failure)
    login = turn.agent.adapter.login
    return replace(failure, fix=f"{failure.fix} {login}".strip()) if failure.fix == LOGIN_FIX else failure


def _error_in_reply(turn: Turn, changed_files: bool) -> events.Error | None:
    """Find a provider's error that stands in place of the reply, in a turn that otherwise ended well."""
    tally = turn.tally
    if tally.error or turn.cut or not (turn.prompt and tally.end and tally.reply_is_last):
        return None
    if is_models_own(tally, turn.agent.adapter, changed_files=changed_files):
        return None
    message = provider_error(tally.reply.strip(), after_work=changed_files)
    return events.Error(message) if message else None


def _error(turn: Turn, changed_files: bool) -> events.Error | None:
    """Find the turn's error in its error channel, its final event and its exit code."""
    agent, tally = turn.agent, turn.tally
    stderr = plain(agent.stderr_tail.decode(errors="replace")).strip()
    if tally.error and turn.cut in (None, "timeout"):
        return tally.error
    if turn.cut:
        return events.Error(turn.cut_reason, kind="transient") if turn.cut == "timeout" else None
    if tally.end is None and agent.exit_code is not None:
        return events.Error(f"the agent {_how_it_ended(agent.exit_code)}" + (f": {stderr[-1000:]}" if stderr else ""))
    if not turn.prompt or changed_files:
        return None
    if agent.adapter.plain_text and not tally.reply.strip() and (message := provider_error(stderr)):
        return events.Error(message)
    if tally.denied and len(tally.denied) >= tally.tool_calls:
        return events.Error(f"every command was denied: {some(tally.denied, 3)}", kind="fatal")
    if not tally.reply.strip() and not tally.tool_calls and tally.end != events.End("length"):
        return events.Error("the agent gave an empty reply and changed nothing", kind="transient")
    return None


def _how_it_ended(code: int) -> str:
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with code {code}" if code else "exited before it had finished"
