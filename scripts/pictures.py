"""Makes docs/live.svg and docs/report.png from a real run. Only the agent, and so its spend, is scripted.

Run from the checkout, with Chromium on PATH: python -m scripts.pictures
"""

import html
import itertools
import shlex
import tempfile
from pathlib import Path

import pyte

from tests.support.browser import Browser
from tests.support.project import Project, wait_for
from tests.support.screen import Screen

DOCS = Path(__file__).parents[1] / "docs"
COLUMNS, ROWS = 96, 32
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8, 18, 14
BACKGROUND, DIM = "#15181e", "#7f8591"
COLOURS = {"default": "#d5d9e0", "green": "#58c882", "brown": "#e5b24a", "red": "#f58080", "cyan": "#62c0e0"}
BLOCKS = "▁▂▃▄▅▆▇█"

FORMATS = {
    "ISO dates": "%Y-%m-%d", "slashed dates": "%Y/%m/%d", "dotted European dates": "%d.%m.%Y",
    "short month names": "%d %b %Y", "full month names": "%d %B %Y", "American order": "%B %d, %Y",
    "compact dates": "%Y%m%d", "a leading weekday": "%A %d %B %Y", "mail headers": "%a, %d %b %Y",
    "ISO week dates": "%G-W%V-%u", "syslog stamps": "%b %d %Y", "Oracle exports": "%d-%b-%Y",
    "underscored file names": "%Y_%m_%d", "midnight timestamps": "%Y-%m-%dT%H:%M", "ordinal days": "%Y.%j",
}  # fmt: skip
PARSER = """from datetime import datetime

FORMATS = []


def parse(text):
    for form in FORMATS:
        try:
            return datetime.strptime(text, form)
        except ValueError:
            pass

"""
CHECK = f"""from datetime import datetime
from dates import parse

days = [datetime(2026, month, 20) for month in range(6, 13)]
cases = [(day, form) for place, form in enumerate({list(FORMATS.values())}) for day in days[: 2 + place * 3 % 5]]
passed = sum(parse(day.strftime(form)) == day for day, form in cases)
print("SCORE:", passed)
raise SystemExit(passed < len(cases))
"""


class DimScreen(pyte.Screen):
    """pyte has no dim text, so it is kept as blinking, which the view never uses."""

    def select_graphic_rendition(self, *codes: int) -> None:
        super().select_graphic_rendition(*(5 if code == 2 else code for code in codes))


def turns() -> list[dict[str, object]]:
    usage = {"type": "usage", "input_tokens": 41_000, "output_tokens": 1_900, "cost_usd": 0.07}
    script: list[dict[str, object]] = [
        {"sh": f"sleep 1; echo 'FORMATS.append(\"{form}\")' >> dates.py", "say": f"The parser now reads {name}."}
        for name, form in FORMATS.items()
    ]
    script[2]["sh"] = f"{script[2]['sh']}; echo '- 03.04.2026 is the 3rd of April: day first.' > ASSUMPTIONS.md"
    script[12:12] = [{"sh": "echo 'del FORMATS[3:7]' >> dates.py", "say": "Dropped four formats that looked unused."}]
    script[8:8] = [{"say": "I will look into the remaining failures."}] * 2
    script[5:5] = [{"error": "503 Service Unavailable"}]
    plan = (
        "Two families of cases still fail: timestamps at midnight, and ordinal days such as 2026.171. "
        "I will confirm that against the check first, then add the timestamp format."
    )
    waiting = {"type": "tool_call", "id": "1", "name": "bash", "args": {"command": "python check.py"}}
    script[-2:] = [{"events": [{"type": "text", "text": plan}, waiting], "hang": True}]
    return [{"events": [usage], **turn} for turn in script]


def svg(screen: Screen) -> str:
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
    shapes = [f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>']
    for row in range(ROWS):
        cells = [screen.display.buffer[row][column] for column in range(COLUMNS)]
        x, y = MARGIN, MARGIN + row * CELL_HEIGHT
        for look, run in itertools.groupby(cells, lambda cell: cell._replace(data=BLOCKS.find(cell.data))):
            text = "".join(cell.data for cell in run)
            shapes += drawn(text, look, x, y)
            x += len(text) * CELL_WIDTH
    font = 'font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13.3"'
    body = "\n".join(shapes)
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {font}>\n{body}\n</svg>\n'


def drawn(text: str, look: pyte.screens.Char, x: int, y: int) -> list[str]:
    """Blocks become rectangles, since fonts leave gaps between them."""
    colour, size = DIM if look.blink else COLOURS[look.fg], len(text) * CELL_WIDTH
    box = '<rect x="{}" y="{:g}" width="{}" height="{:g}" fill="{}" shape-rendering="crispEdges"/>'.format
    if text[0] in BLOCKS:
        tall = (BLOCKS.index(text[0]) + 1) * CELL_HEIGHT / 8
        return [box(x, y + CELL_HEIGHT - tall, size, tall, colour)]
    behind = [box(x, y, size, CELL_HEIGHT, colour)] if look.reverse else []
    style = f'fill="{BACKGROUND if look.reverse else colour}"' + ' font-weight="bold"' * look.bold
    unbroken = html.escape(text).replace(" ", "\xa0")
    return [*behind, f'<text x="{x}" y="{y + 13}" textLength="{size}" {style}>{unbroken}</text>'] * bool(text.strip())


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        project.write("dates.py", PARSER)
        project.write("check.py", CHECK)
        project.commit()
        agent = project.bin / "scripted-agent"  # Under a plain name, so that no path shows.
        agent.write_text(f"#!/bin/sh\nexec {project.agent(*turns())[1]}\n")
        agent.chmod(0o755)
        flags = shlex.split(
            "--agent scripted-agent --protocol events --check 'python check.py' --until-done --keep-best"
        )
        goal = "Make the date parser read every format"
        with Screen(project, "start", goal, *flags, size=(COLUMNS, ROWS), emulator=DimScreen) as screen:
            wait_for(lambda: "Two families" in screen.text, 120)
            project.loop("queue", "add", "Then list the accepted formats in the README")
            screen.shows("accepted formats", "python check.py  3s")
            (DOCS / "live.svg").write_text(svg(screen), encoding="utf-8")
            screen.press("xy")
            screen.exit_code()
        project.loop("report")
        with Browser(project.tmp) as browser:
            browser.open(project.path / "loop-report.html", width=1060, height=1225)
            browser.evaluate("document.querySelector('details').open = true")
            (DOCS / "report.png").write_bytes(browser.screenshot())


if __name__ == "__main__":
    main()
