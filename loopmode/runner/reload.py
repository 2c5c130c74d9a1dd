"""`loop reload`: take the operator's settings, prompts, secrets and protected files as they are now."""

from loopmode.attempt.setup import require_relative
from loopmode.core.errors import UsageError
from loopmode.core.records import Reload
from loopmode.core.settings import FIELDS
from loopmode.core.text import some
from loopmode.notify import send
from loopmode.runner.repair import back_up_operator_files
from loopmode.runner.run import Run
from loopmode.runner.setup import require_check
from loopmode.runner.worktree_setup import compare_with_checkout
from loopmode.secrets import sources
from loopmode.store import config
from loopmode.turn.probe import resolve_model
from loopmode.turn.roles import checked_roles


def reload_if_asked(run: Run) -> None:
    if asked := run.requests.pop("reload"):
        reload(run, only_settings=all(argument == "settings" for argument in asked))


def reload(run: Run, *, only_settings: bool = False) -> None:
    """Read the settings again. If they hold a mistake the old ones stay, so that it cannot end a good run.

    With `only_settings`, an edit of a protected file does not come to count, unless what is protected has changed.
    """
    try:
        settings = config.load_settings(run.layout)
        send.validate(settings)
        require_check(settings)
        if run.worktree:
            require_relative(settings, run.site.folder, run.worktree.checkout.top)
        run.sandbox.require_able(settings)
        roles = checked_roles(settings, run.site.folder)
        if only_settings and roles.main.model != run.roles.main.model:
            resolve_model(run.single_turns, run.site.environment, roles.main, settings, model=roles.main.model)
    except UsageError as error:
        run.log.append(Reload(message=f"Not reloaded: {error}", refused=True))
        return
    turn = run.state.turn if run.state.turn_end is None else None  # Its agent may have made an edit that is taken now.
    changed = [name for name in FIELDS if getattr(settings, name) != getattr(run.settings, name)]
    run.configuration.settings, run.configuration.roles = settings, roles
    run.site.templates.reload()
    run.site.standby.discard()
    back_up_operator_files(run)
    if only_settings and {"check", "protect", "no_protect"}.isdisjoint(changed):
        run.log.append(Reload(message=f"The operator set {', '.join(changed) or 'nothing new'}."))
        return
    protected = refresh_protected(run)
    changes = run.site.workspace.changes(turn.before, run.site.snapshot()) if turn and protected else []
    doubtful = tuple(change.path for change in changes if change.path in protected)

    message = "Reloaded the settings and the prompts" + (f", and protected {some(protected)}." if protected else ".")
    if overrides := run.site.templates.overrides:
        message += f" Your {some(overrides)} replaces the built-in prompt of that name."
    if doubtful:
        message += f" {some(doubtful)} changed during this turn, perhaps by the agent's hand, and will be reviewed."
    run.log.append(Reload(message=message, doubtful=doubtful))


def refresh_protected(run: Run) -> list[str]:
    """Take the operator's secrets and protected files as they are now, and return the latter."""
    folder = run.site.folder
    sources.learn(run.mask, run.layout, folder)
    protected = run.site.checker.protection.refresh(run.settings)
    compare_with_checkout(run, [run.settings.file, *protected])
    return protected
