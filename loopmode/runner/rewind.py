"""What `loop restore N` undoes besides the files: the best, and the specs that later iterations closed."""

from loopmode.core.records import Iteration, Restored, decode
from loopmode.core.state import State, fold
from loopmode.runner import goals
from loopmode.specs import specs
from loopmode.store import config
from loopmode.store.layout import Layout
from loopmode.store.log import Log, lines

_ABOUT_THE_BEST = (b'"new_best":true', b'"event":"baseline"', b'"event":"recheck"', b'"event":"restored"')


def rewind(layout: Layout, log: Log, iteration: int) -> None:
    then = _state_of_the_best(layout, iteration)
    log.append(
        Restored(
            iteration=iteration,
            scale=then.scale,
            best=then.best,
            best_iteration=then.best_iteration,
            best_tree=then.best_tree,
        )
    )
    specs.reopen_after(layout, iteration)
    goals.follow_plan(layout, log, config.load_settings(layout), with_ticks=True)


def _state_of_the_best(layout: Layout, iteration: int) -> State:
    """Fold only the records that can set the best, up to an iteration. The rest are passed over as bytes."""
    state, wanted = State(), b'"iteration":%d,' % iteration
    for line in lines(layout.log):
        if (wanted in line or any(mark in line for mark in _ABOUT_THE_BEST)) and (entry := decode(line)):
            state = fold(state, entry)
            is_wanted = isinstance(entry.record, Iteration) and entry.record.iteration == iteration
            if is_wanted or (iteration == 0 and state.baseline):
                break
    return state
