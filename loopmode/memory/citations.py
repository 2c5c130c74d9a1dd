"""Reads a writer's answer, and accepts it only if the records bear out every fact."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from loopmode.core.records import codec
from loopmode.core.text import one_line
from loopmode.memory.facts import KINDS, Fact, Kind
from loopmode.memory.transcript_files import OPERATOR_KINDS, HistoryRecord

MAX_SOURCES = 20
MAX_TEXT = 300
MAX_ANSWER = 200_000
MAX_PROBLEMS = 10

Lookup = Callable[[str], HistoryRecord | None]


@dataclass(frozen=True)
class _Claim:
    text: str
    sources: list[str]
    quote: str | None = None
    supersedes: list[str] | None = None


@dataclass(frozen=True)
class ParsedAnswer:
    """The facts of a writer's answer, or the problems that keep all of them out."""

    facts: tuple[Fact, ...] = ()
    problems: tuple[str, ...] = ()


def read_answer(answer: str, lookup: Lookup) -> ParsedAnswer:
    if len(answer) > MAX_ANSWER:
        return ParsedAnswer(problems=(f"the answer is over {MAX_ANSWER:,} characters",))
    try:
        # Models like to put a fence or a sentence around what they were asked for.
        fields = json.loads(answer[max(0, answer.find("{")) : answer.rfind("}") + 1])
        sections = codec(dict[Kind, list[_Claim]]).validate_python(fields)
    except ValidationError as error:
        return _refused([f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors()])
    except (ValueError, RecursionError) as error:
        return _refused([f"the answer is not one JSON object ({error})"])
    if not sections:
        return _refused([f"the object has none of the keys {', '.join(KINDS)}"])
    facts: list[Fact] = []
    problems: list[str] = []
    for kind, claims in sections.items():
        for position, claim in enumerate(claims):
            if faults := list(_faults(kind, claim, lookup)):
                problems += [f"{kind}.{position}: {fault}" for fault in faults]
            elif fact := _as_fact(kind, claim, lookup):
                facts.append(fact)
    return _refused(problems) if problems else ParsedAnswer(tuple(facts))


def _refused(problems: list[str]) -> ParsedAnswer:
    return ParsedAnswer(problems=tuple(map(one_line, problems[:MAX_PROBLEMS])))


def _faults(kind: Kind, claim: _Claim, lookup: Lookup) -> Iterator[str]:
    if not one_line(claim.text):
        yield "the text is blank"
    if not 1 <= len(claim.sources) <= MAX_SOURCES or len(claim.supersedes or ()) > MAX_SOURCES:
        yield f"a fact cites 1 to {MAX_SOURCES} records, and supersedes no more than that"
        return
    for record_id in (*claim.sources, *(claim.supersedes or ())):
        if lookup(record_id) is None:
            yield f"there is no record {record_id}"
    cited = _records(claim.sources, lookup)
    if claim.quote and not any(claim.quote in record.text for record in cited):
        yield "the quote is in none of the cited records"
    if kind == "instructions" and not any(record.kind in OPERATOR_KINDS for record in cited):
        yield "an instruction must cite a message from the operator"


def _as_fact(kind: Kind, claim: _Claim, lookup: Lookup) -> Fact | None:
    """Turn a checked claim into a fact. Returns None for one that is true and would still mislead.

    An instruction is checked and then set aside, since the operator's own words are kept in its place. A follow-up
    has had its iteration, so it must not come back as something to do.
    """
    cited = _records(claim.sources, lookup)
    if kind == "instructions" or (kind in ("plan", "open") and any(record.kind == "follow_up" for record in cited)):
        return None
    return Fact(
        kind,
        one_line(claim.text, MAX_TEXT),
        sources=tuple(record.id for record in cited),
        quote=claim.quote[:MAX_TEXT] if claim.quote else None,
        supersedes=tuple(old.id for old in _records(claim.supersedes or [], lookup) if old.kind not in OPERATOR_KINDS),
        iteration=max(record.iteration for record in cited),
        rows=tuple(record.row for record in cited if record.kind == "operator" and record.row is not None),
    )


def _records(ids: list[str], lookup: Lookup) -> list[HistoryRecord]:
    return [record for record_id in dict.fromkeys(ids) if (record := lookup(record_id))]
