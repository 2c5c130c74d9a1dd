"""Files that go along with a queued row."""

import shutil
import tempfile
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.store.layout import Layout

MAX_ATTACHMENT_BYTES = 5_000_000  # What providers take as an image.


def keep_attachment(layout: Layout, path: Path) -> str:
    """Copy a file into the run and return the copy's path, so that the row outlives the original."""
    if not path.is_file():
        raise UsageError(f"cannot attach {path}: it is not a file.")
    if path.stat().st_size > MAX_ATTACHMENT_BYTES:
        raise UsageError(f"cannot attach {path}: it is over 5 MB. Name its path in the message instead.")
    folder = layout.attachments
    folder.mkdir(exist_ok=True)
    return str(shutil.copyfile(path, Path(tempfile.mkdtemp(prefix="", dir=folder), path.name)))
