"""The lines by which an agent speaks to the runner, such as `LOOP_DONE: why`."""

import re
from itertools import pairwise

from loopmode.core.records import Claim

NAMES = ("LOOP_DONE", "LOOP_BLOCKED", "GOAL_READY", "CHECK", "NEXT")
MAX_LENGTH = 1000
_PROMISE = re.compile(r"^[ \t]*<promise>COMPLETE</promise>[ \t]*$", re.MULTILINE)  # Other runners' LOOP_DONE.
_MARKER_LINE = re.compile(rf"^[*_]{{0,3}}(?:{'|'.join(NAMES)}|SPEC|SPEC_MET)[*_]{{0,3}}:.*\n?", re.MULTILINE)
_DECORATION = re.compile(r"^\s*(?:(?:#+|[-*>])\s+)?(?:(?:commit )?(?:subject|summary|title):\s*)?", re.IGNORECASE)
_NO_SUBJECT = re.compile(r"\W*(?:done|summary|changes|what (?:I )?changed)?\W*", re.IGNORECASE)


def find_all(reply: str, name: str) -> list[str]:
    """The rest of each line that starts with the marker, which may be in Markdown emphasis."""
    pattern = rf"^([*_]{{0,3}}){name}(\1:|:\1|:)(.*)$"
    found = []
    for emphasis, colon, rest in re.findall(pattern, reply.strip(), re.MULTILINE):
        still_open = emphasis if colon == ":" else ""
        found.append(rest.strip().removesuffix(still_open).strip()[:MAX_LENGTH])
    return found


def read_markers(reply: str) -> dict[str, str]:
    markers = {name: found[-1] for name in NAMES if (found := find_all(reply, name))}
    if _PROMISE.search(reply):
        markers.setdefault("LOOP_DONE", "")
    return markers


def read_claims(reply: str) -> tuple[Claim, ...]:
    added = [Claim("SPEC", text) for text in find_all(reply, "SPEC")]
    met = [Claim("SPEC_MET", text) for text in find_all(reply, "SPEC_MET")]
    return (*added, *met)


def without_markers(reply: str) -> str:
    return _MARKER_LINE.sub("", _PROMISE.sub("", reply)).strip()


def subject_of(reply: str) -> str:
    """A reply's first line, without the Markdown, label or full stop that a commit's subject does not have."""
    lines = (_DECORATION.sub("", line.replace("**", "")).strip() for line in without_markers(reply).split("\n"))
    return next((line.rstrip(".:")[:MAX_LENGTH] for line in lines if not _NO_SUBJECT.fullmatch(line)), "")


def ending_of(reply: str) -> str:
    """A reply's last paragraph. A marker further up may be one that a reviewer quotes in order to refute it."""
    text = re.sub(r"(?m)^[*_]*SPEC_MET\b.*$", "", reply).rstrip("` \n")
    return re.split(r"\n\s*\n|```", text)[-1]


def without_echo(reply: str, prompt: str) -> str:
    """Drop what the agent only repeated from its prompt: each line that follows the same line as it does there.

    A reply with none of the prompt's headings is no echo, even if it says just what the goal told it to.
    """
    lines = [line.strip() for line in prompt.split("\n") if line.strip()]
    if not any(line.startswith("# ") and line in reply for line in lines):
        return reply
    echoes, kept, previous = set(pairwise(lines)), [], ""
    for line in reply.split("\n"):
        if not line.strip() or (previous, line.strip()) not in echoes:
            kept.append(line)
        previous = line.strip() or previous
    return "\n".join(kept)
