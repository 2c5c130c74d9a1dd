"""`loop ship` and `loop apply`."""

import sys
from functools import partial
from typing import Annotated

import typer

from loopmode.cli import operator_only
from loopmode.cli.watching import RunName, find_run


def ship(
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="Default: `loop/` and the goal's words.")] = None,
    squash: Annotated[bool, typer.Option("--squash", help="Make one commit of it all.")] = False,
    pr: Annotated[bool, typer.Option("--pr", help="Push the branch, and open a pull request through `gh`.")] = False,
    run: RunName = None,
) -> None:
    """Make a branch of the run's work, and print a pull request's text.

    Your files and your index stay as they are.
    """
    from loopmode.runner import shipping

    operator_only("`loop ship`")
    show, say = partial(print, flush=True), partial(print, file=sys.stderr)
    shipping.ship(find_run(run), branch, squash=squash, as_request=pr, show=show, say=say)


def apply(run: RunName = None) -> None:
    """Merge a worktree's work into your files.

    If there is a conflict, nothing is changed.
    """
    from loopmode.runner import applying

    operator_only("`loop apply`")
    applying.apply(find_run(run), say=print)
