"""Writes checkpoints beside the run. Whatever the writer does, one is saved, with at least a digest of the log."""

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
from loopmode.memory.checkpoint_file import SavedCheckpoint
from loopmode.memory.citations import MAX_TEXT
from loopmode.memory.facts import Fact, Replacements, standing_rows
from loopmode.memory.search import SearchIndex, query_index
from loopmode.memory.summarise import Answer, Draft, Summariser, choose_span, excerpt
from loopmode.process.background import Background
from loopmode.steering.queue_file import stored_queue
from loopmode.store.layout import Layout

if TYPE_CHECKING:
    from loopmode.store.templates import Templates

__all__ = ["Answer", "Checkpointer"]

BACKLOG_ITERATIONS = 40  # How far behind the last checkpoint a writer goes for records that an earlier one missed.
Ask = Callable[[str, int], Answer]  # One writer turn, given its prompt and the last iteration that it covers.


class Checkpointer:
    """Makes a run's checkpoints."""

    def __init__(
        self,
        layout: Layout,
        templates: "Templates",
        *,
        log: Callable[[records.Record], None],
        mask: Callable[[str], str],
    ) -> None:
        self._layout, self._templates, self._log, self._mask = layout, templates, log, mask
        self._mutex = threading.Lock()
        self._wanted: tuple[State, Ask | None, str] | None = None
        self._worker: Background[None] = Background(self._write_wanted, self._report_failure)

    def start(self, state: State, ask: Ask | None, focus: str = "") -> None:
        """Write a checkpoint in the background.

        Requests that arrive while one is under way become one more, with the latest focus.
        """
        with self._mutex:
            self._wanted = state, ask, focus or (self._wanted[2] if self._wanted else "")
        self._worker.put(None)

    def write(self, state: State, ask: Ask | None, focus: str = "") -> None:
        """Write a checkpoint now, on this thread."""
        previous = checkpoint_file.read(self._layout)
        saved = replace(
            previous,
            iteration=state.iteration,
            digest=digest.extend(previous.digest, self._layout.log, state.iteration),
        )
        leaving: list[Fact] = []
        goal = state.goal.goal if state.goal else ""
        advance = partial(self._advance, saved, previous.iteration, goal, ask, focus)
        try:
            saved, leaving, problem = query_index(self._layout, advance, through=state.iteration)
        except (sqlite3.Error, UsageError) as error:
            problem = str(error)
        checkpoint_file.save(self._layout, saved, leaving)
        self._log(records.Checkpoint(stage="saved", iteration=state.iteration, message=self._describe(saved, problem)))

    def verify(self) -> str | None:
        """Replace a checkpoint that does not match its sources by a digest. Returns a notice if that was needed."""
        if not checkpoint_file.document(self._layout).path.exists():
            return None
        saved = checkpoint_file.read(self._layout)
        if saved.hash == checkpoint_file.source_hash(self._layout, saved):
            return None
        unread = query_index(self._layout, lambda index: index.count(0, transcript_files.start_of(saved.iteration + 1)))
        from_log = digest.extend(digest.LogDigest(), self._layout.log, saved.iteration)
        checkpoint_file.save(self._layout, SavedCheckpoint(saved.iteration, digest=from_log, unread=unread))
        return "The checkpoint does not match its sources. A digest of the log stands in until the next one."

    def close(self) -> None:
        """Wait for the checkpoints that were started."""
        self._worker.close(None)

    def _write_wanted(self, _: None) -> None:
        with self._mutex:
            wanted, self._wanted = self._wanted, None
        if wanted:
            self.write(*wanted)

    def _report_failure(self, error: Exception) -> None:
        self._log(records.Notice(message=f"No checkpoint was saved: {one_line(self._mask(str(error)))}"))

    def _advance(
        self, saved: SavedCheckpoint, last: int, goal: str, ask: Ask | None, focus: str, index: SearchIndex
    ) -> tuple[SavedCheckpoint, list[Fact], str]:
        """Have the writer read the new records. The previous checkpoint ended at iteration `last`.

        Returns the new checkpoint, the facts that leave it, and why it is partial.
        """
        standing = standing_rows(stored_queue(self._layout).read())
        corrections = Replacements(notes.summary(self._layout).read().corrections)
        earlier = [fact for fact in saved.facts if fact.kind != "instructions"]
        known = tuple(fact for fact in earlier if standing.issuperset(fact.rows) and not corrections.of_fact(fact))
        start = max(saved.through, transcript_files.start_of(last - BACKLOG_ITERATIONS))
        end = transcript_files.start_of(saved.iteration + 1)

        span = choose_span(excerpt(record, standing) for record in index.between(start, end)) if ask else []
        draft = Draft(known, saved.covered_bytes, problem="" if ask else "there is no writer")
        if ask and (span or (focus and known)):
            summariser = Summariser(
                render=partial(self._templates.render, goal=goal, focus=focus),
                ask=lambda prompt: self._masked(ask(self._mask(prompt), saved.iteration)),
                lookup=lru_cache(maxsize=32)(index.get),
            )
            draft = summariser.run(draft, span, start)
        through = span[draft.read - 1].key if draft.read else start

        crowded_out = Counter(fact.kind for fact in set(draft.crowded_out) - set(draft.facts))
        saved = replace(
            saved,
            facts=(*_instructions(index, standing, end), *draft.facts),
            through=through,
            covered_bytes=draft.covered_bytes,
            unread=index.count(through, end),
            passed_over=saved.passed_over + index.count(saved.through, through + 1) - draft.read,
            retired=dict(Counter(saved.retired) + crowded_out),
        )
        outdated = (*(fact for fact in earlier if fact not in known), *draft.replaced)
        return saved, [*(replace(fact, outdated=True) for fact in outdated), *draft.crowded_out], draft.problem

    def _masked(self, answer: Answer) -> Answer:
        return replace(answer, text=self._mask(answer.text))

    def _describe(self, saved: SavedCheckpoint, problem: str) -> str:
        description = count(len(saved.facts), "fact")
        if saved.unread:
            description += f"; a digest of the log stands in for {count(saved.unread, 'record')}"
        return description + (f" ({one_line(self._mask(problem))})" if problem else "")


def _instructions(index: SearchIndex, standing: set[int], end: int) -> list[Fact]:
    """Make facts of the operator's standing messages.

    They come from the records and not from the writer, which therefore can neither drop nor reword one.
    """
    latest = {record.row: record for record in index.from_operator() if record.key < end}
    return [
        Fact("instructions", one_line(record.text, MAX_TEXT), (record.id,), iteration=record.iteration, rows=(row,))
        for row, record in latest.items()
        if row in standing
    ]
