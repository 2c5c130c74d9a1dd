"""Advice for a run in a worktree: how to merge its work, and which edits were made in the checkout by mistake."""

import posixpath
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from loopmode.core.errors import Stopped
from loopmode.core.paths import Change, is_cache, parents
from loopmode.core.text import plain, some
from loopmode.files.checkout import entry_on_disk
from loopmode.files.git import Repository, SupervisedGit, join, line, split, user_git
from loopmode.files.snapshots import ID_DIGITS, Lost, Snapshots
from loopmode.store.layout import Layout


def mark_origin(layout: Layout, tree: str) -> None:
    """Record the snapshot of a new worktree, which is still a copy of the checkout."""
    layout.origin.write_text(tree)


def misplaced_edits(layout: Layout, folder: Path, paths: Iterable[str]) -> str | None:
    """A message, if the operator has changed one of these paths in the checkout."""
    with suppress(OSError, Lost):
        origin, snapshots = _origin(layout), Snapshots(layout.site.store)
        edited = [
            path
            for path in sorted(set(paths))
            if entry_on_disk(layout.project, path) not in (snapshots.entry(origin, path), entry_on_disk(folder, path))
        ]
        if edited:
            return plain(
                f"Your edit to {some(edited)} in the checkout does not reach this run. "
                f"Make it in {folder}, and then run `loop reload`."
            )
    return None


def how_to_merge(layout: Layout, folder: Path, tree: str, git: SupervisedGit, protected: Mapping[str, str]) -> str:
    """Commands that merge what differs between the origin and the snapshot `tree`, and nothing else."""
    with suppress(OSError, Stopped):
        origin, checkout, worktree = _origin(layout), Repository.find(layout.project), Repository.find(folder)
        if checkout and worktree and Snapshots(layout.site.store).can_show(origin, tree):
            return plain(f"The work is in {folder}" + _advice(layout, checkout, worktree, tree, git, protected))
    return f"The work is in {folder}. Look at `git status` and `git log` there before you merge its branch."


def _origin(layout: Layout) -> str:
    return layout.origin.read_text()


def _advice(
    layout: Layout,
    checkout: Repository,
    worktree: Repository,
    tree: str,
    git: SupervisedGit,
    protected: Mapping[str, str],
) -> str:
    origin = _origin(layout)
    changes = Snapshots(layout.site.store).changes(origin, tree)
    left = _left_behind(changes, protected)
    work = {
        checkout.prefix + change.path for change in changes if left.isdisjoint((change.path, *parents(change.path)))
    }
    if not work:
        return ". No file has changed, so there is nothing to merge."
    branch = line(user_git(worktree.top, "branch", "--show-current")) or worktree.head() or ""
    committed = split(user_git(worktree.top, "diff", "--name-only", "-z", "--no-renames", f"{checkout.head()}...HEAD"))
    if strays := sorted(set(committed) - work):  # Such as a tampered check, a secret, or the user's own drafts.
        why = f"its commits also change {some(strays)}"
    elif shared := sorted(work & checkout.uncommitted(git, everywhere=True)):
        why = f"your checkout has uncommitted changes to {some(shared)}"
    else:
        steps = [*_commit(worktree, work, git), _git("merge", branch)]
        return f", on the branch {branch}. To merge it:" + "".join(f"\n  {step}" for step in steps)
    between = (origin[:ID_DIGITS], tree[:ID_DIGITS], "--", *(f":(exclude,literal){path}" for path in sorted(left)))
    patch = _git(f"--git-dir={layout.site.store}", "diff-tree", "-p", "--binary", *between)
    directory = [f"--directory={checkout.prefix}"] if checkout.prefix else []
    apply = _git("-C", checkout.top, "apply", "--whitespace=nowarn", *directory)
    return f". Do not merge {branch}: {why}. To bring the work alone into your files:\n  {patch} | {apply}"


def _left_behind(changes: list[Change], protected: Mapping[str, str]) -> set[str]:
    """The changes that are no work: a tampered check, and dependency folders that an agent's `git add` tracked."""
    tampered = {change.path for change in changes if protected.get(change.path, change.new) != change.new}
    added = {place for change in changes if not change.old for place in (change.path, *parents(change.path))}
    return tampered | {place for place in added if is_cache(place) and not is_cache(posixpath.dirname(place))}


def _commit(worktree: Repository, work: set[str], git: SupervisedGit) -> list[str]:
    if not (pending := work & worktree.uncommitted(git, everywhere=True)):
        return []
    listed, there = worktree.git_dir / "loop-work", _git("-C", worktree.top)
    listed.write_bytes(join(sorted(pending)))
    stage = f"{there} update-index --add --remove --replace -z --stdin < {shlex.quote(str(listed))}"
    return [f"{there} reset -q", stage, f"{there} commit -m 'Work from loop'"]


def _git(*words: str | Path) -> str:
    return shlex.join(["git", *map(str, words)])
