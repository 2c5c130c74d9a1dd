"""A run in progress: the parts that its steps share, opened and closed in one place."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from loopmode.attempt.site import Site
from loopmode.core.endings import by_crash
from loopmode.core.records import Alert, Entry
from loopmode.core.settings import Settings
from loopmode.core.state import RUNNING, State
from loopmode.files.commits import Commits
from loopmode.files.git import SupervisedGit
from loopmode.files.project_copy.git_worktree import Worktree
from loopmode.memory.transcript import Transcripts
from loopmode.notify.send import Alerts
from loopmode.process.commands import Commands
from loopmode.process.spawn import Spawner, kill_leftovers
from loopmode.runner.checkpoint_writer import Checkpoints
from loopmode.runner.folder_repair import repair_after_crash
from loopmode.runner.requests import Requests
from loopmode.runner.safeguards import Safeguards
from loopmode.runner.worktree_opening import open_worktree
from loopmode.sandbox.outbox_server import OutboxServer
from loopmode.sandbox.sandbox import Sandbox
from loopmode.secrets import sources
from loopmode.secrets.masker import Masker
from loopmode.steering.delivery import Delivery
from loopmode.steering.queue import Row
from loopmode.store import inbox, location
from loopmode.store.layout import Layout
from loopmode.store.log import Log
from loopmode.turn.environment import Environment
from loopmode.turn.roles import Roles, roles_of
from loopmode.turn.single import SingleTurns


class Display(Protocol):
    """Shows a run to whoever is watching."""

    def show(self, entry: Entry) -> None: ...

    def snapshot_progress(self, done: int, total: int) -> None: ...

    def started(self) -> None:
        """The setup is sound and announced, and the work begins."""


@dataclass
class Configuration:
    """The only place that holds a run's settings. A reload replaces them here, and every part asks here."""

    settings: Settings
    roles: Roles

    def current(self) -> Settings:
        return self.settings


@dataclass(kw_only=True)
class Run:
    layout: Layout
    configuration: Configuration
    log: Log
    mask: Masker
    requests: Requests
    site: Site
    worktree: Worktree | None
    sandbox: Sandbox
    git: SupervisedGit
    commits: Commits | None  # None outside a repository.
    safeguards: Safeguards
    delivery: Delivery
    transcripts: Transcripts
    single_turns: SingleTurns
    checkpoints: Checkpoints
    backups: dict[Path, bytes] = field(default_factory=dict)  # To write again if the data is deleted.
    announced: set[str] = field(default_factory=set)  # What the agents have said of their setup.
    warned_of_budget: bool = False
    faults: int = 0  # Of the runner's own steps, in a row.

    @property
    def state(self) -> State:
        return self.log.state

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    @property
    def roles(self) -> Roles:
        return self.configuration.roles

    def notice(self, message: str, alert: Alert | None = None) -> None:
        self.log.notice(message, alert)

    def end_helpers(self) -> None:
        """End what runs beside the loop: the standby and the checkpoint writer."""
        self.site.standby.discard()
        self.checkpoints.close()


@contextmanager
def open_run(layout: Layout, settings: Settings, display: Display | None = None) -> Iterator[Run]:
    """Open a run, ending whatever an earlier runner left running. The caller holds the folder."""
    with ExitStack() as stack:
        mask = sources.masker(layout, also=settings.notify)
        log = stack.enter_context(Log(layout, mask))
        if log.state.phase in RUNNING:  # Dated when the runner was last seen, so that downtime counts for nothing.
            log.append(by_crash(), at=max(log.state.time, inbox.last_activity(layout).time))
        if display:
            log.listeners.append(display.show)
        goal = log.state.goal
        assert goal is not None
        requests = Requests(layout)
        stack.callback(requests.close)
        marker = f"{goal.run}@{location.identity(layout.data)}"  # A copy of the project has the same run's name.
        if log.state.start:
            kill_leftovers(marker)
        repair_after_crash(layout, log)
        spawner = stack.enter_context(Spawner(marker))
        configuration = Configuration(settings, roles_of(settings))
        commands = Commands(spawner, requests.wake, requests.listen)
        worktree, isolation = stack.enter_context(open_worktree(layout, settings, log, requests.listen))
        folder = worktree.folder if worktree else layout.project
        sandbox = Sandbox(layout.site, folder, configuration.current, log.notice, isolation=isolation)
        site = _open_site(layout, sandbox, configuration, commands, log, mask, display)
        stack.enter_context(OutboxServer(layout.site.outbox, spawner, folder, site.environment.inherited))
        git = SupervisedGit(site.commands, site.environment.inherited, lambda: configuration.settings.tool_timeout)
        repository = site.workspace.repository
        commits = Commits(site.workspace, repository, git) if repository else None
        safeguards = Safeguards(layout, log, site, commits, git, configuration.current, mask, sandbox)
        stack.callback(safeguards.close)

        transcripts = Transcripts(layout, configuration.current, mask, counted=log.state.iteration, notice=log.notice)
        stack.callback(transcripts.close)
        env = site.environment.inherited
        alerts = Alerts(
            spawner, configuration.current, folder=layout.project, env=env, goal=goal.goal, notice=log.notice
        )
        log.listeners.append(alerts)
        stack.callback(alerts.close)
        single_turns = SingleTurns(site.commands.spawner, site.templates, mask)
        run = Run(
            layout=layout,
            configuration=configuration,
            log=log,
            mask=mask,
            requests=requests,
            site=site,
            worktree=worktree,
            sandbox=sandbox,
            git=git,
            commits=commits,
            safeguards=safeguards,
            delivery=Delivery(layout, log, mask, partial(_transcribe, transcripts)),
            transcripts=transcripts,
            single_turns=single_turns,
            checkpoints=Checkpoints(layout, log, site.environment, single_turns, lambda: requests.stopping),
        )
        stack.callback(run.end_helpers)
        yield run


def _open_site(
    layout: Layout,
    sandbox: Sandbox,
    configuration: Configuration,
    commands: Commands,
    log: Log,
    mask: Masker,
    display: Display | None,
) -> Site:
    """The site "in place": the project itself, or the run's worktree."""
    folder, start = sandbox.folder, log.state.start
    agent = start.program if start else ""
    environment = Environment.set_up(layout.site, folder, agent=agent, changed=sandbox.isolation.variables)
    return Site(
        replace(environment, can_nest=sandbox.can_nest),
        commands.confined_by(sandbox.confine),
        configuration.current,
        mask=mask,
        notice=log.notice,
        progress=display.snapshot_progress if display else None,
        found_secrets=partial(sources.learn, mask, layout, folder),
    )


def _transcribe(transcripts: Transcripts, row: Row) -> None:
    transcripts.add("operator" if row.lane == "steer" else "follow_up", row.text, row=row.id)
