"""A run in progress: everything that its steps share, opened and closed in one place."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from loopmode.agents import PRESETS
from loopmode.core.endings import by_crash
from loopmode.core.records import Entry, Notice, Record
from loopmode.core.settings import Settings
from loopmode.core.state import RUNNING, State
from loopmode.core.text import head
from loopmode.files.workspace import Workspace
from loopmode.files.worktree import work_folder
from loopmode.memory.checkpoints import Checkpointer
from loopmode.memory.transcript import Transcripts
from loopmode.notify.send import Alerts
from loopmode.process.spawn import Spawner, kill_leftovers
from loopmode.runner.checkpoint_writer import Writer
from loopmode.runner.requests import Control
from loopmode.secrets import sources
from loopmode.secrets.masker import Masker
from loopmode.steering.queue import Queue
from loopmode.steering.queue_file import stored_queue
from loopmode.store import inbox
from loopmode.store.layout import Layout
from loopmode.store.log import Log
from loopmode.store.templates import Templates
from loopmode.turn.agent import Standby
from loopmode.turn.environment import Environment
from loopmode.turn.roles import Roles, cast

# A snapshot this young stands in for a new one: no person's edit fits between the two.
SNAPSHOT_IS_FRESH_SECONDS = 0.05
NOTICE_CHARACTERS = 20_000  # Room for a goal file.
PATH_FIELDS = ("files", "put_back", "edited_tests", "check_writes", "doubtful")
AGENTS_OWN_FILES = tuple(pattern for adapter in PRESETS.values() for pattern in adapter.ignored_files)


class Display:
    """Whoever is watching. This one shows nothing."""

    def show(self, entry: Entry) -> None:
        pass

    def snapshot_progress(self, done: int, total: int) -> None:
        pass

    def started(self) -> None:
        """The setup is sound and announced, and the work begins."""


@dataclass
class Run:
    layout: Layout
    settings: Settings
    cast: Roles
    environment: Environment
    journal: Log
    control: Control
    spawner: Spawner
    mask: Masker
    templates: Templates
    transcripts: Transcripts
    standby: Standby
    workspace: Workspace = field(init=False)
    writer: Writer = field(init=False)
    checkpointer: Checkpointer = field(init=False)
    spares: dict[Path, bytes] = field(default_factory=dict)  # To put back if `.loop/` is deleted.
    queue: Queue = field(default_factory=Queue)  # As last read.
    activity: inbox.Activity = field(default_factory=inbox.Activity)  # As last written.
    checkpoint_started: int = 0
    warned_of_budget: bool = False
    faults: int = 0  # Of the runner's own steps, in a row.
    _snapshot: tuple[str, float] = ("", float("-inf"))

    @property
    def state(self) -> State:
        return self.journal.state

    def log(self, record: Record) -> None:
        """A file's name may hold a secret too."""
        paths = {name: tuple(map(self.mask, named)) for name in PATH_FIELDS if (named := getattr(record, name, ()))}
        self.journal.append(replace(record, **paths) if paths else record)  # type: ignore[arg-type]

    def notice(self, message: str, alert: Literal["stuck", "fatal", "check", "disk"] | None = None) -> None:
        self.log(Notice(message=head(self.mask(message), NOTICE_CHARACTERS), alert=alert))

    def snapshot(self, *, or_the_last: bool = False) -> str:
        """`or_the_last` is for a caller that has run nothing since."""
        tree, taken = self._snapshot
        if not or_the_last or time.monotonic() - taken > SNAPSHOT_IS_FRESH_SECONDS:
            tree = self.workspace.snapshot()
            self._snapshot = tree, time.monotonic()
        return tree

    def forget_snapshot(self) -> None:
        self._snapshot = "", float("-inf")

    @contextmanager
    def editing_queue(self) -> Iterator[Queue]:
        with stored_queue(self.layout).edit() as self.queue:
            yield self.queue

    def show_activity(self, activity: inbox.Activity) -> None:
        self.activity = replace(activity, finishing=self.control.finish, time=time.time())
        with suppress(OSError):  # Only the live view misses it.
            inbox.activity(self.layout).write(self.activity, durable=False)


@contextmanager
def open_run(layout: Layout, settings: Settings, display: Display) -> Iterator[Run]:
    """The caller holds the folder. Whatever an earlier runner left running is ended first."""
    with ExitStack() as stack:
        journal = stack.enter_context(Log(layout))
        if journal.state.phase in RUNNING:  # Dated when the runner was last seen, so that downtime counts for nothing.
            journal.append(by_crash(), at=max(journal.state.time, inbox.last_activity(layout).time))
        journal.listeners.append(display.show)
        goal, start = journal.state.goal, journal.state.start
        assert goal is not None
        control = Control(layout)
        stack.callback(control.close)
        if start:
            kill_leftovers(goal.run)
        spawner = stack.enter_context(Spawner(goal.run))
        folder = work_folder(layout, settings, goal.run)
        environment = Environment.set_up(layout, folder, agent_path=start.program.rpartition("/")[0] if start else "")
        mask = sources.masker(layout, also=settings.notify)
        transcripts = Transcripts(layout, settings, mask, counted=journal.state.iteration)
        stack.callback(transcripts.close)
        run = Run(
            layout, settings, cast(settings), environment, journal, control, spawner, mask, Templates(layout.site),
            transcripts, Standby(spawner), queue=stored_queue(layout).read(),
        )  # fmt: skip
        run.workspace = Workspace(
            layout,
            folder,
            settings,
            ignored_files=AGENTS_OWN_FILES,
            notice=run.notice,
            progress=display.snapshot_progress,
            found_secrets=lambda files: sources.learn(mask, layout, folder, files),
        )
        current: Callable[[], Settings] = lambda: run.settings  # noqa: E731
        alerts = Alerts(
            spawner, current, folder=layout.project, env=environment.inherited, goal=goal.goal, notice=run.notice
        )
        journal.listeners.append(alerts)
        stack.callback(alerts.close)
        run.writer = Writer(run)
        ask = run.writer.ask if run.cast.writer else None
        run.checkpointer = Checkpointer(layout, run.templates, ask=ask, log=run.log, mask=mask)
        stack.callback(wind_down, run)
        yield run


def wind_down(run: Run) -> None:
    """End whatever runs beside the loop. A checkpoint that is nearly written gets a moment, unless we are in haste."""
    run.standby.discard()
    run.writer.close(hurry=run.control.stopping)
    run.checkpointer.close()
