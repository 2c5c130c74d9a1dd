"""The two halves of an attempt: `work` runs the agent, and `judge` runs the check.

They are apart because the runner logs the turn's end between them, and recovery from a crash starts from that record.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from loopmode.attempt.job import Job, Result
from loopmode.attempt.site import Site
from loopmode.core import markers
from loopmode.core.errors import UsageError
from loopmode.core.records import Failure, TurnEnd
from loopmode.process.spawn import KeeperError
from loopmode.turn.driver import Turn, TurnListener
from loopmode.turn.result import reply_of, result_of

T = TypeVar("T")
PUT_BACK_NAMED = 10


class AttemptListener(TurnListener):
    """Whoever the attempt is for. This one ignores everything."""

    def turn_ended(self, turn: Turn) -> None:
        """The agent has exited, and the files are about to be read."""

    def with_disk_space(self, step: Callable[[], T]) -> T:
        """Run a step that must not be lost to a full disk."""
        return step()


def work(job: Job, site: Site, listener: AttemptListener) -> TurnEnd:
    """Run the agent's turn, take a snapshot, and put back the protected files that it changed."""
    start, began = job.start, time.monotonic()
    adapter = site.environment.adapter(
        job.agent,
        job.settings,
        start.role,
        start.iteration,
        conversation=job.conversation,
        nudge=job.nudge,
        task=start.task or "",
    )
    try:
        agent = site.standby.take(adapter, job.prompt.text, pty=job.agent.pty)
    except KeeperError:
        raise  # A fault of ours is no failure of the agent's.
    except (OSError, UsageError) as error:
        failure = Failure("fatal", f"the agent could not start: {error}", fix="`loop doctor` checks the setup.")
        return TurnEnd(iteration=start.iteration, after=start.before, failure=failure)
    turn = Turn(agent, job.prompt, job.settings, site.templates, listener, job.cut_replies)
    turn.run()
    seconds = round(time.monotonic() - began, 3)
    listener.turn_ended(turn)

    after = listener.with_disk_space(site.snapshot)
    reply, now = reply_of(turn, site.mask), datetime.now().astimezone()
    end = result_of(turn, reply, site.mask, start=start, changed_files=after != start.before, now=now)
    put_back = [] if start.role == "prepare" else listener.with_disk_space(site.put_back_protected)
    claims = () if end.failure or end.cut else markers.read_claims(reply)
    end = replace(end, subject="" if end.failure or end.cut else markers.subject_of(reply))
    return replace(end, after=after, seconds=seconds, put_back=tuple(put_back[:PUT_BACK_NAMED]), claims=claims)


def judge(job: Job, site: Site, end: TurnEnd, current: str | None = None) -> Result:
    """Run the check and each spec's command. `current` is a snapshot of the files as they are, if there is one."""
    iteration = job.start.iteration
    run = site.checker.check(job.settings, iteration, current)
    verified = {
        spec: site.checker.run_spec_command(command, job.settings, iteration) for spec, command in job.verify.items()
    }
    if verified:
        run = replace(run, tree=site.checker.snapshot_after_commands(job.settings))
    return Result(end=end, run=run, verified=verified)
