"""Turns a queued row into a message: expands `/NAME ARGS`, and gathers its attachments."""

import base64
import mimetypes
import re
from pathlib import Path

from loopmode.agents.base import Attachment, Message
from loopmode.core.text import quote
from loopmode.steering.queue import Row
from loopmode.store import config
from loopmode.store.documents import read_text
from loopmode.store.layout import Layout
from loopmode.store.templates import SKILLS

INLINE_BYTES = 20_000
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_CALL = re.compile(r"/(?:skill:)?([\w-]+)(?:\s+(.*))?", re.DOTALL)
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$(ARGUMENTS|@|[1-9])")


def wording(layout: Layout, row: Row) -> str:
    """What the agent is told. A row that was sent before already holds its expansion."""
    return row.text if row.attempts else _expand(layout, row.text) or row.text


def _expand(layout: Layout, text: str) -> str:
    """A row that names no template or skill stays as it is."""
    call = _CALL.fullmatch(text.strip())
    if not call:
        return text
    name, arguments = call[1], call[2] or ""
    templates = [folder / f"{name}.md" for folder in (layout.site.prompts, config.user_folder() / "prompts")]
    skill_folders = (
        layout.project / ".agents/skills",
        layout.project / "skills",
        config.user_folder() / "skills",
        SKILLS,
    )
    found = next(
        (p for p in (*templates, *(folder / name / "SKILL.md" for folder in skill_folders)) if p.is_file()), None
    )
    return fill(read_text(found), arguments) if found else text


def fill(template: str, arguments: str) -> str:
    """`$ARGUMENTS` or `$@` is all of them, and `$1` the first word. With no placeholder they go at the end."""
    body = _FRONT_MATTER.sub("", template).strip()
    words = dict(zip("123456789", arguments.split(), strict=False))
    filled, places = _PLACEHOLDER.subn(lambda m: words.get(m[1], "") if m[1].isdigit() else arguments, body)
    return (filled if places else f"{body}\n\n{arguments}").strip()


def message_for(row: Row) -> Message:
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
