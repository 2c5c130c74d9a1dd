"""Writes checkpoints beside the run. Whatever the writer does, one is saved: the digest from the log is the floor."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from loopmode.core import records
from loopmode.core.errors import UsageError
from loopmode.core.state import State
from loopmode.core.text import count, one_line
from loopmode.memory import checkpoint_file, digest, notes, transcript_files
from loopmode.memory.checkpoint_file import Saved
from loopmode.memory.citations import MAX_TEXT
from loopmode.memory.facts import Fact, Replacements, standing_rows
from loopmode.memory.search import Index, consult
from loopmode.memory.summarise import Answer, Folded, Folding, choose_span, excerpt
from loopmode.steering.queue_file import stored_queue
from loopmode.store.layout import Layout

if TYPE_CHECKING:
    from loopmode.store.templates import Templates

__all__ = ["Answer", "Checkpointer"]

BACKLOG_ITERATIONS = 40  # How far behind the last checkpoint a writer goes for records that an earlier one missed.


class Checkpointer:
    """`ask(prompt, iteration)` is one writer turn. It may be replaced at any time."""

    def __init__(
        self,
        layout: Layout,
        templates: "Templates",
        *,
        ask: Callable[[str, int], Answer] | None,
        log: Callable[[records.Record], None],
        mask: Callable[[str], str],
    ) -> None:
        self.ask = ask
        self._layout, self._templates, self._log, self._mask = layout, templates, log, mask
        self._mutex = threading.Lock()
        self._wanted: tuple[State, str] | None = None
        self._thread: threading.Thread | None = None

    def start(self, state: State, focus: str = "") -> None:
        """Requests that arrive while a checkpoint is under way become one more, with the latest focus."""
        with self._mutex:
            self._wanted = state, focus or (self._wanted[1] if self._wanted else "")
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="checkpoint", daemon=True)
                self._thread.start()

    def write(self, state: State, focus: str = "") -> None:
        previous = checkpoint_file.read(self._layout)
        saved = replace(
            previous,
            iteration=state.iteration,
            digest=digest.extend(previous.digest, self._layout.log, state.iteration),
        )
        leaving: list[Fact] = []
        try:
            advance = partial(self._advance, saved, previous.iteration, state.goal.goal if state.goal else "", focus)
            saved, leaving, problem = consult(self._layout, advance, through=state.iteration)
        except (sqlite3.Error, UsageError) as error:
            problem = str(error)
        checkpoint_file.save(self._layout, saved, leaving)
        self._log(records.Checkpoint(stage="saved", iteration=state.iteration, message=self._account(saved, problem)))

    def verify(self) -> str | None:
        if not checkpoint_file.document(self._layout).path.exists():
            return None
        saved = checkpoint_file.read(self._layout)
        if saved.hash == checkpoint_file.source_hash(self._layout, saved):
            return None
        unread = consult(self._layout, lambda index: index.count(0, transcript_files.start_of(saved.iteration + 1)))
        floor = digest.extend(digest.Digest(), self._layout.log, saved.iteration)
        checkpoint_file.save(self._layout, Saved(saved.iteration, digest=floor, unread=unread))
        return "The checkpoint does not match its sources. A digest of the log stands in until the next one."

    def close(self) -> None:
        if thread := self._thread:
            thread.join()

    def _work(self) -> None:
        while wanted := self._take_request():
            try:
                self.write(*wanted)
            except Exception as error:  # This thread has nobody to raise to, and later checkpoints depend on it.
                self._log(records.Notice(message=f"No checkpoint was saved: {one_line(self._mask(str(error)))}"))

    def _take_request(self) -> tuple[State, str] | None:
        with self._mutex:
            wanted, self._wanted = self._wanted, None
            if wanted is None:
                self._thread = None
            return wanted

    def _advance(self, saved: Saved, last: int, goal: str, focus: str, index: Index) -> tuple[Saved, list[Fact], str]:
        """The new checkpoint, the facts that leave it, and why it is partial. The previous one ended at `last`."""
        standing = standing_rows(stored_queue(self._layout).read())
        corrections = Replacements(notes.summary(self._layout).read().corrections)
        earlier = [fact for fact in saved.facts if fact.kind != "instructions"]
        known = tuple(fact for fact in earlier if standing.issuperset(fact.rows) and not corrections.of_fact(fact))
        start = max(saved.through, transcript_files.start_of(last - BACKLOG_ITERATIONS))
        end = transcript_files.start_of(saved.iteration + 1)

        ask = self.ask
        span = choose_span(excerpt(record, standing) for record in index.between(start, end)) if ask else []
        folded = Folded(known, saved.covered_bytes, problem="" if ask else "there is no writer")
        if ask and (span or (focus and known)):
            folding = Folding(
                render=partial(self._templates.render, goal=goal, focus=focus),
                ask=lambda prompt: self._masked(ask(self._mask(prompt), saved.iteration)),
                lookup=lru_cache(maxsize=32)(index.get),
            )
            folded = folding.run(folded, span, start)
        through = span[folded.read - 1].key if folded.read else start

        crowded_out = Counter(fact.kind for fact in set(folded.crowded_out) - set(folded.facts))
        saved = replace(
            saved,
            facts=(*_instructions(index, standing, end), *folded.facts),
            through=through,
            covered_bytes=folded.covered_bytes,
            unread=index.count(through, end),
            passed_over=saved.passed_over + index.count(saved.through, through + 1) - folded.read,
            retired=dict(Counter(saved.retired) + crowded_out),
        )
        outdated = (*(fact for fact in earlier if fact not in known), *folded.replaced)
        return saved, [*(replace(fact, outdated=True) for fact in outdated), *folded.crowded_out], folded.problem

    def _masked(self, answer: Answer) -> Answer:
        return replace(answer, text=self._mask(answer.text))

    def _account(self, saved: Saved, problem: str) -> str:
        account = count(len(saved.facts), "fact")
        if saved.unread:
            account += f"; a digest of the log stands in for {count(saved.unread, 'record')}"
        return account + (f" ({one_line(self._mask(problem))})" if problem else "")


def _instructions(index: Index, standing: set[int], end: int) -> list[Fact]:
    """Taken from the records and not from the writer, which therefore can neither drop nor reword one."""
    latest = {record.row: record for record in index.from_operator() if record.key < end}
    return [
        Fact("instructions", one_line(record.text, MAX_TEXT), (record.id,), iteration=record.iteration, rows=(row,))
        for row, record in latest.items()
        if row in standing
    ]
