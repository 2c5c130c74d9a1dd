"""Turns a queued row into a message: expands `/NAME ARGS`, and gathers its attachments."""

import base64
import mimetypes
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from loopmode.agents.base import Attachment, Message
from loopmode.core.errors import UsageError
from loopmode.core.text import quote
from loopmode.steering.queue import Row
from loopmode.store import config
from loopmode.store.documents import read_text
from loopmode.store.layout import Layout
from loopmode.store.templates import ARGUMENT, SKILLS, Templates, is_override

INLINE_BYTES = 20_000
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_CALL = re.compile(r"/(?:skill:)?([\w-]+)(?:\s+(.*))?", re.DOTALL)
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


def wording(layout: Layout, row: Row) -> str:
    """What the agent is told. A row that was sent before already holds its expansion."""
    return row.text if row.attempts else _expand(layout, row.text) or row.text


def require_no_override(layout: Layout, text: str) -> None:
    """Refuse a `/NAME` whose file replaces a built-in prompt, since one file cannot be both."""
    call = _CALL.fullmatch(text.strip())
    if call and is_override(layout.site.prompts / f"{call[1]}.md"):
        raise UsageError(
            f".loop/prompts/{call[1]}.md replaces the built-in prompt of that name, so it is no /{call[1]} template. "
            "Rename it, or put $ARGUMENTS in it."
        )


def _expand(layout: Layout, text: str) -> str:
    """Fill in the template or skill that a row names. A row that names none stays as it is."""
    call = _CALL.fullmatch(text.strip())
    if not call:
        return text
    found = next((file for file in _places(layout, call[1]) if file.is_file()), None)
    return fill(read_text(found), call[2] or "") if found else text


def _places(layout: Layout, name: str) -> Iterator[Path]:
    """Where a template or a skill of this name may be, in the order of preference."""
    if not is_override(own := layout.site.prompts / f"{name}.md"):
        yield own
    yield config.user_folder() / "prompts" / f"{name}.md"
    for folder in (
        layout.project / ".agents/skills",
        layout.project / "skills",
        config.user_folder() / "skills",
        SKILLS,
    ):
        yield folder / name / "SKILL.md"


def fill(template: str, arguments: str) -> str:
    """Put arguments into a template: `$ARGUMENTS` or `$@` is all, `$1` the first word. By default they go last."""
    body = _FRONT_MATTER.sub("", template).strip()
    words = dict(zip("123456789", arguments.split(), strict=False))
    filled, places = ARGUMENT.subn(lambda m: words.get(m[1], "") if m[1].isdigit() else arguments, body)
    return (filled if places else f"{body}\n\n{arguments}").strip()


def operator_message(templates: Templates, rows: Sequence[Row]) -> Message:
    """The rows as one message for the agent."""
    messages = [_message_for(row) for row in rows]
    parts = [
        {"lane": row.lane, "text": message.text, "again": row.is_repeat}
        for row, message in zip(rows, messages, strict=True)
    ]
    text = templates.render("operator.md", messages=parts) if rows else ""
    return Message(text, tuple(attachment for message in messages for attachment in message.attachments))


def _message_for(row: Row) -> Message:
    parts, attachments = [row.text], []
    for path in (Path(name) for name in row.attachments if Path(name).is_file()):
        media_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
        data = path.read_bytes()
        parts.append(f"Attached: {path}")
        if media_type not in _IMAGES and len(data) <= INLINE_BYTES and b"\0" not in data:
            parts.append(quote(read_text(path)))
        attachments.append(
            Attachment(path, media_type, base64.b64encode(data).decode() if media_type in _IMAGES else None)
        )
    return Message("\n".join(parts), tuple(attachments))
