"""Tells the operator when a queued row will reach the agent."""

from loopmode.core.state import RUNNING, State
from loopmode.core.text import count
from loopmode.steering.queue import Queue, Row


def arrival(row: Row, queue: Queue, state: State) -> str:
    if queue.paused:
        return "The queue is paused: it goes after `loop queue resume`."
    if state.phase == "done" and not row.command:
        return "The run is complete: `loop resume` reopens it for this."
    if state.phase not in RUNNING or state.phase == "preparing":
        return "No run is under way: it goes when the run starts or resumes."
    working = state.phase == "working"
    if row.now and working:
        return "The turn is interrupted now, and the next one starts with it."
    if ahead := queue.pending().index(row):
        return f"It goes after the {count(ahead, 'row')} ahead of it."
    if row.command:
        return "It runs when this iteration ends." if state.phase != "waiting" else "It runs now."
    if row.lane == "follow_up":
        return "It gets the next iteration."
    if working and state.start and state.start.steers:
        return "It reaches the agent in this turn, as soon as its current step ends."
    if working:
        return "This agent takes no message mid-turn, so it leads the next prompt. --now interrupts the turn."
    return "It leads the next prompt."
