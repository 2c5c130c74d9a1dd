"""Puts a turn's prompt together. The parts that seldom change come first, for the provider's cache."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from loopmode.agents.base import Message
from loopmode.core import policy, ranking
from loopmode.core.goal import split_criteria
from loopmode.core.settings import Settings
from loopmode.core.state import State
from loopmode.core.text import one_line, tail_bytes
from loopmode.files.worktree import work_folder
from loopmode.plan.task_list import coming_tasks, counted
from loopmode.plan.tasks import next_task
from loopmode.prompt import goal_file
from loopmode.prompt.recap import recap
from loopmode.prompt.review import review_values
from loopmode.secrets.sources import masker
from loopmode.specs.specs import Spec
from loopmode.steering.messages import operator_message, wording
from loopmode.steering.queue import Queue, Row
from loopmode.steering.queue_file import stored_queue
from loopmode.store import config, log
from loopmode.store.layout import Layout
from loopmode.store.templates import Templates

OWN_BYTES = 11_500  # All but the goal and the operator's words.
# By the number of overflows in a row: never the same input twice.
RECAP_BYTES = (5000, 1500, 0)
OUTPUT_BYTES = (2100, 800, 200)
REVIEW_DIFF_BYTES = (12_000, 2500, 500)  # A review gets this much more, for the start of the diff.
MIN_RECAP_BYTES = 600
OPENING_WORDS = 6


@dataclass(frozen=True)
class PromptBuilder:
    layout: Layout
    folder: Path
    settings: Settings
    templates: Templates
    state: State
    mask: Callable[[str], str]

    def prompt(self, plan: policy.Plan, queue: Queue, rows: Sequence[Row], task: Spec | None = None) -> Message:
        state, overflows = self.state, min(self.state.overflow_streak, len(RECAP_BYTES) - 1)
        rules = self._render("rules.md")
        goal = self._goal(queue, with_file=overflows < 2)
        status = self._render("status.md", output_bytes=OUTPUT_BYTES[1 if plan.role == "verify" else overflows])
        reasons = [self._reason(reason) for reason in plan.reasons if self._is_worded(reason, task)]
        if task:
            reasons.append(self._render("task.md", task=task))
        if state.leftovers.truncated == "length" and policy.may_continue(state.truncated_streak):
            reasons.append(self._render("truncated.md", reply=state.recent[-1].reply))
        room = OWN_BYTES + (REVIEW_DIFF_BYTES[overflows] if plan.role == "verify" else 0)
        turn = tail_bytes("\n\n".join([status, *reasons]), room - MIN_RECAP_BYTES - len(rules.encode()))
        budget = min(RECAP_BYTES[overflows], room - len((rules + turn).encode(errors="replace")))
        remembered = recap(self.layout, self.templates, state, budget=budget) if budget else ""
        remembered = remembered and self._render("memory.md", recap=remembered)
        operator = operator_message(self.templates, rows)
        text = "\n\n".join(filter(None, [rules, goal, remembered, turn, operator.text]))
        return Message(self.mask(text) + "\n", operator.attachments)

    def _goal(self, queue: Queue, *, with_file: bool) -> str:
        objective, criteria = split_criteria(self.state.goal.goal if self.state.goal else "")
        content = goal_file.text_for_prompt(self.layout, self.state.goal, self.folder, self.settings.file)
        shown = content if with_file or not content else "Read this file. It is too long to show here."
        standing = [row.text for row in queue.standing()]
        return self._render("goal.md", objective=objective, criteria=criteria, goal_file=shown, standing=standing)

    def _is_worded(self, reason: str, task: Spec | None) -> bool:
        """Whether a reason has its say. A task takes the place of an ordinary turn's, unless the user wrote that."""
        if task and reason in ("first", "continue"):
            return f"{reason}.md" in self.templates.overrides
        return reason != "operator"

    def _reason(self, reason: str) -> str:
        state = self.state
        values: dict[str, object] = {
            "regression": ranking.regression_in(state.check, state, self.settings),
            "no_better_for": policy.no_better_for(state),
        }
        if reason == "reset":
            openings = (" ".join(past.reply.split()[:OPENING_WORDS]) for past in state.recent[-3:] if past.reply)
            values["openings"] = list(dict.fromkeys(one_line(opening, 60) for opening in openings))
        if reason == "verify":
            values |= review_values(self.layout, self.folder, state, self.settings, self.mask)
            values["diff_bytes"] = REVIEW_DIFF_BYTES[min(state.overflow_streak, len(REVIEW_DIFF_BYTES) - 1)]
        return self._render(f"{reason}.md", **values)

    def _render(self, name: str, **values: object) -> str:
        return self.templates.render(name, state=self.state, settings=self.settings, **values)


def preview(layout: Layout) -> str:
    """The next turn's prompt, without taking anything from the queue."""
    state, settings, queue = log.catch_up(layout).state, config.load_settings(layout), stored_queue(layout).read()
    rows = queue.next_messages(all_at_once=settings.queue_delivery == "all")
    rows = [replace(row, text=wording(layout, row)) for row in rows]
    folder = work_folder(layout, state)
    known = coming_tasks(layout, goal_file.as_plan(layout, state.goal, folder / settings.file, masker(layout)))
    state = replace(state, tasks=counted(known))
    lanes = {row.lane for row in rows}
    plan = policy.plan(state, settings, time.time(), lanes)
    task = next_task(known, state.task_setbacks) if policy.takes_task(plan.role, lanes) else None
    return (
        PromptBuilder(layout, folder, settings, Templates(layout.site), state, masker(layout))
        .prompt(plan, queue, rows, task)
        .text
    )
