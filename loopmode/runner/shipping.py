"""`loop ship`."""

import os
from collections.abc import Callable

from loopmode.core.errors import UsageError
from loopmode.core.settings import Settings
from loopmode.core.text import count, plain, some
from loopmode.files.git import Repository, SupervisedGit, require_git
from loopmode.files.project_copy.git_worktree import Worktree
from loopmode.files.worktree import worktree_folder
from loopmode.process.commands import Commands
from loopmode.process.spawn import Spawner
from loopmode.sandbox.sandbox import Sandbox
from loopmode.secrets.sources import masker
from loopmode.ship import branches
from loopmode.ship.beginning import beginning_of
from loopmode.ship.commits import Shipment, Shipper
from loopmode.ship.history import read_history
from loopmode.store import config, log
from loopmode.store.layout import Layout
from loopmode.views import pull_request

Say = Callable[[str], None]


def ship(layout: Layout, name: str | None, *, squash: bool, as_request: bool, show: Say, say: Say) -> None:
    """Make the branch. `show` gets the pull request's text, and `say` what is meant for the operator alone."""
    require_git()
    repository = Repository.find(layout.project)
    if repository is None:
        raise UsageError("`loop ship` makes a git branch, and this folder is in no repository. Try `loop diff all`.")
    if name is not None:
        branches.require_valid(repository, name)
    state, settings, mask = log.read_state(layout), config.load_settings(layout), masker(layout)
    in_worktree = worktree_folder(layout, state) is not None
    beginning = beginning_of(layout, repository, Worktree.of(layout, state).branch if in_worktree else "HEAD")
    began_on = repository.branch() if in_worktree or beginning.branch == "HEAD" else beginning.branch
    destination = branches.Destination.find(repository, began_on) if as_request else None

    history, title = read_history(layout, state), pull_request.title_of(state)
    with Spawner("ship") as spawner:
        shipment = Shipper(
            layout=layout,
            state=state,
            settings=settings,
            history=history,
            repository=repository,
            beginning=beginning,
            git=_confined_git(layout, settings, spawner, say),
            mask=mask,
        ).ship(squash_as=title if squash else None)
    _require_commits(shipment)
    branch = branches.make_branch(repository, name, title, list(shipment.commits))
    body = pull_request.describe(layout, state, settings, history, shipment, mask)
    show(f"# {pull_request.as_text(title)}\n\n{body}")
    base = f" on top of {beginning.head[:7]}" if beginning.head else ""
    say(f"Made the branch {branch}, with {count(len(shipment.commits), 'commit')}{base}.")
    if destination and shipment.with_secrets:
        raise UsageError(
            f"not pushed: {some(shipment.with_secrets)} may hold a secret. Look, and then push it yourself."
        )
    if destination:
        destination.open_request(branch, title, body)


def _confined_git(layout: Layout, settings: Settings, spawner: Spawner, say: Say) -> SupervisedGit:
    """Git's filters are the project's code, so they run in the sandbox."""
    sandbox = Sandbox(layout.site, layout.project, lambda: settings, say)
    return SupervisedGit(Commands(spawner).confined_by(sandbox.confine), os.environ, lambda: settings.tool_timeout)


def _require_commits(shipment: Shipment) -> None:
    if not shipment.commits:
        left = "".join(f" {some(paths)} {why.value}." for why, paths in shipment.left_out.items() if why.value)
        raise UsageError(
            plain(f"there is nothing to ship: none of the run's work is in the files, but for notes.{left}")
        )
