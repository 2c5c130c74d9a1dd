"""Groups turns into commits, and words each commit's message."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from loopmode.core.markers import subject_of, without_markers
from loopmode.core.text import one_line, plain
from loopmode.ship.history import Step

SUBJECT_CHARACTERS = 72
TURNS_LISTED = 20
# What a forge or a CI service would act on: closing an issue, crediting someone, or skipping the tests.
_CLOSES = re.compile(r"(?i)\b(clos(?:e|es|ed)|fix(?:es|ed)?|resolv(?:e|es|ed))(:?\s+)(?=\S*(?:#|/issues/|GH-)\d)")
_TRAILER = re.compile(r"(?im)^(?=[\w-]+-by:|skip-checks:|---|diff -|Index: )")
_SKIPS_CI = re.compile(r"(?i)\[((?:skip|no) (?:ci|actions)|(?:ci|actions) skip)\]")
# The prompt asks a reply to end with what is next, which is no part of a commit.
_WHAT_IS_NEXT = re.compile(r"(?ims)^[#*_ -]*(?:what(?:'s| is) )?next(?: steps?| up| task)?[*_]*(?::|$).*?(?:\S\n\n|\Z)")


@dataclass(frozen=True)
class Message:
    subject: str
    body: str
    iterations: str  # "3", "3-5", or "" for `prepare`.

    @property
    def text(self) -> str:
        trailer = f"Loop-Iteration: {self.iterations or 0}"
        return "\n\n".join(filter(None, [self.subject, self.body, trailer])) + "\n"


def group(steps: Iterable[Step]) -> list[list[Step]]:
    """A group for each turn, in order. Turns that follow each other on one task, or in preparing, share one."""
    groups: list[list[Step]] = []
    for step in sorted(steps):
        last = groups[-1][-1] if groups else None
        if last and ((step.task and step.task == last.task) or step.iteration == last.iteration):
            groups[-1].append(step)
        else:
            groups.append([step])
    return groups


def message_of(steps: Sequence[Step]) -> Message:
    first, last = steps[0], steps[-1]
    if not last.iteration:
        return Message("Add the goal and its check", "", "")
    if len(steps) == 1:
        subject = _subject(last) or last.task or f"Work on the goal in iteration {last.iteration}"
        return _message(subject, _details(last.reply, shortened(subject)), steps)
    listed = "\n".join(dict.fromkeys(f"- {shortened(it)}" for it in map(_subject, steps[-TURNS_LISTED:]) if it))
    details = _details(last.reply, shortened(_subject(last)))
    return _message(first.task or "", f"{listed}\n\n{details.strip()}", steps)


def squashed(title: str, groups: Sequence[Sequence[Step]]) -> Message:
    """One message for all of the work, which lists the commits that it stands for."""
    listed = "\n".join(f"- {message_of(steps).subject}" for steps in groups)
    return _message(title, listed, [groups[0][0], groups[-1][-1]])


def _subject(step: Step) -> str:
    """A log of format 1 has no subjects, and only the end of a long reply."""
    return step.subject or ("" if step.reply.startswith("…") else subject_of(step.reply))


def _details(reply: str, subject: str) -> str:
    """A reply without its subject, its markers and its plans."""
    first_line, _, rest = without_markers(reply).partition("\n")
    rest = _WHAT_IS_NEXT.sub("", rest)
    return rest if subject_of(first_line) == subject else f"{first_line}\n{rest}"


def _message(subject: str, body: str, steps: Sequence[Step]) -> Message:
    short = shortened(subject)
    numbers = dict.fromkeys(str(step.iteration) for step in (steps[0], steps[-1]))
    return Message(inert(short), _TRAILER.sub(" ", inert(plain(body).strip())), "-".join(numbers))


def shortened(text: str) -> str:
    """A subject line: the whole text if it fits, else its first sentence, else as many words as fit."""
    text = one_line(text, 1000)
    if len(text) > SUBJECT_CHARACTERS:
        text = re.split(r"(?<=\w\w)[.;!] ", text)[0]
    if len(text) > SUBJECT_CHARACTERS:
        text = text[: SUBJECT_CHARACTERS - 1].rsplit(" ", 1)[0].rstrip(",:;") + "…"
    return text


def inert(text: str) -> str:
    """Reword what a forge would take for an order."""
    return _SKIPS_CI.sub(r"(\1)", _CLOSES.sub(r"\1\2issue ", text))
