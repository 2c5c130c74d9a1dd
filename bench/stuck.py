"""How well the stuck detectors do on a labelled corpus, and what they cost.

    python bench/stuck.py [--corpus FOLDER]

The folder holds two files of JSON lines. In both, `onset` is null for a healthy record.

    trajectories.jsonl   {source, onset (a step), steps: [{text, tool, args, result, error, wrote}]}
    texts.jsonl          {source, onset (a character), text}
"""

import argparse
import json
import random
import statistics
import string
import time
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from loopmode.core.events import MessageEnd, Text, ToolCall, ToolResult
from loopmode.stuck.detectors import Detectors
from loopmode.stuck.guardian import Guardian

SCALES = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.4, 1.6, 2.0)
PIECE_CHARS = 40


class Result(NamedTuple):
    source: str
    stuck: bool
    alarmed: bool  # In time, if it is stuck. At all, if it is healthy.
    delay: int | None


def step_events(record):
    for index, step in enumerate(record["steps"]):
        yield index, Text(step["text"])
        yield index, MessageEnd()
        if step["tool"]:
            yield index, ToolCall(str(index), step["tool"], step["args"])
            yield index, ToolResult(str(index), step["result"], step["error"], step["wrote"])


def text_events(record):
    text = record["text"]
    for start in range(0, len(text), PIECE_CHARS):
        yield min(start + PIECE_CHARS, len(text)), Text(text[start : start + PIECE_CHARS])
    yield len(text), MessageEnd()


def judge(record, events, in_time, **scales):
    detectors, onset = Detectors(**scales), record["onset"]
    alarms = [position for position, event in events(record) if detectors.observe(event)]
    if onset is None:
        return Result(record["source"], False, bool(alarms), None)
    delay = next((position - onset for position in alarms if 0 <= position - onset <= in_time), None)
    return Result(record["source"], True, delay is not None, delay)


def summary(results):
    stuck = [result.alarmed for result in results if result.stuck]
    healthy = [result.alarmed for result in results if not result.stuck]
    delays = [result.delay for result in results if result.delay is not None]
    median = f", median delay {statistics.median(delays):g}" if delays else ""
    return f"caught {sum(stuck)}/{len(stuck)}, false alarms {sum(healthy)}/{len(healthy)}{median}"


def best_scale(by_scale, without):
    """The middle one of those with the fewest errors on the other sources. A false alarm counts as three misses."""
    errors = {
        scale: sum((1 if it.stuck else 3) for it in results if it.source != without and it.stuck != it.alarmed)
        for scale, results in by_scale.items()
    }
    return statistics.median_low(scale for scale in SCALES if errors[scale] == min(errors.values()))


def report(title, records, events, in_time, knob):
    by_scale = {scale: [judge(record, events, in_time, **{knob: scale}) for record in records] for scale in SCALES}
    print(f"\n{title}: {summary(by_scale[1.0])}")
    held_out = []
    for source in sorted({record["source"] for record in records}):
        scale = best_scale(by_scale, without=source)
        held_out += [result for result in by_scale[scale] if result.source == source]
        own = summary([result for result in by_scale[1.0] if result.source == source])
        print(f"  {source:22} {own:58} the other sources choose x{scale}")
    print(f"  each source left out   {summary(held_out)}")
    for scale, results in by_scale.items():
        print(f"  thresholds x{scale:<10} {summary(results)}")


def accuracy(corpus):
    runs, texts = (
        [json.loads(line) for line in (corpus / name).read_bytes().splitlines()]
        for name in ("trajectories.jsonl", "texts.jsonl")
    )
    report("Stuck runs, within 10 steps", runs, step_events, 10, "step_scale")
    blind = [{**run, "steps": [{**step, "wrote": None} for step in run["steps"]]} for run in runs]
    print(f"  no `wrote` field       {summary([judge(run, step_events, 10) for run in blind])}")
    report("Runaway texts, within 2,000 characters", texts, text_events, 2000, "text_scale")


def varied_pieces(size):
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(5000)]
    text = "".join(" ".join(chance.choices(words, k=12)) + "\n" for _ in range(30_000))
    return cycle([text[start : start + size] for start in range(0, len(text) - size, size)])


def reply(pieces, size):
    return map(Text, islice(varied_pieces(size), pieces))


def messages(pieces, size):
    return (event for text in reply(pieces, size) for event in (text, MessageEnd()))


def calls(pieces, size):
    return (
        event
        for number, output in enumerate(islice(varied_pieces(size), pieces))
        for event in (ToolCall("1", "read", {"path": f"src/{number}.py"}), ToolResult("1", output))
    )


def cost():
    print("\nCost, in CPU time")
    for make, pieces, size in (
        (reply, 1_000, 40), (reply, 250_000, 40), (reply, 3_200, 62_500), (reply, 200_000, 1_000),
        (messages, 200_000, 1_000), (calls, 100, 1_000), (calls, 10_000, 1_000), (calls, 3_200, 62_500),
        (calls, 50_000, 4_000),
    ):  # fmt: skip
        guardian, events = Guardian(can_steer=True), make(pieces, size)
        started = time.process_time()
        verdicts = sum(guardian.observe(event) is not None for event in events)
        seconds = time.process_time() - started
        shape = f"{make.__name__}: {pieces:,} x {size:,} characters"
        print(f"  {shape:40} {seconds:6.2f} s {seconds / pieces * 1e6:7.1f} µs each, {verdicts} alarms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpus", type=Path, help="without it, only the cost is measured")
    if corpus := parser.parse_args().corpus:
        accuracy(corpus)
    cost()
