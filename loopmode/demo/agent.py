"""The demo's agent. It calls no model: it follows a script, really editing the files, in the `events` protocol."""

import json
import os
import sys
import time
from pathlib import Path

PACE_SECONDS = 0.03  # For each word, so that there is something to watch.

LOWER = "text = text.lower()"
DASHES = 'text = re.sub(r"[^a-z0-9]+", "-", text)'
DROP = 'text = re.sub(r"[^a-z0-9]+", "", text)'
TRIM = 'text = text.strip("-")'
ACCENTS = 'text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()'
REPEATED_REPLY = "I will think about how best to handle the accents, and then I will handle the accents."

# For each turn: the body of slugify(), or None to leave it, and the reply. No reply is an outage.
SCRIPT: list[tuple[list[str] | None, str | None]] = [
    ([LOWER], "Made slugs lower case. Spaces and punctuation are next."),
    ([LOWER, DASHES], "Runs of spaces and punctuation now become one dash."),
    ([DROP], "Simplified it to one expression that drops whatever is not allowed."),
    (None, None),
    ([LOWER, DASHES, TRIM], "Undid that, and trimmed the dashes from both ends.\nLOOP_DONE: looks right to me"),
    (None, REPEATED_REPLY),
    (None, REPEATED_REPLY),
    ([ACCENTS, LOWER, DASHES, TRIM], "Accents are folded with NFKD first.\nLOOP_DONE: all 8 cases pass"),
    (None, "Reviewed the diff: no case is hard-coded.\nLOOP_DONE: slugify() meets the goal"),
]


def source(body: list[str]) -> str:
    lines = "".join(f"    {line}\n" for line in body)
    return f"import re\nimport unicodedata\n\n\ndef slugify(text):\n{lines}    return text\n"


def emit(kind: str, **fields: object) -> None:
    print(json.dumps({"type": kind, **fields}), flush=True)


def main() -> None:
    sys.stdin.read()
    counter = Path(os.environ["LOOP_OUTBOX"], "demo-turns")
    turn = len(counter.read_text()) if counter.exists() else 0
    counter.write_text("." * (turn + 1))
    body, reply = SCRIPT[min(turn, len(SCRIPT) - 1)]
    if reply is None:
        emit("error", message="503 Service Unavailable (scripted)")
        return
    if body:
        emit("tool_call", id="1", name="write", args={"path": "slug.py"})
        time.sleep(PACE_SECONDS * 10)
        Path("slug.py").write_text(source(body))
        emit("tool_result", id="1", output=f"Wrote {len(body)} steps to slug.py", wrote=True)
    for word in reply.split(" "):
        emit("text", text=word + " ")
        time.sleep(PACE_SECONDS)
    emit("end")


if __name__ == "__main__":
    main()
