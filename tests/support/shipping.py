"""Short runs for the tests of `ship`, `apply` and worktrees."""

from pathlib import Path


def play(project, *turns, flags=(), goal="Work", **options):
    """Each turn is a shell command, or one and the reply."""
    script = [{"sh": it, "say": "Turn {turn}"} if isinstance(it, str) else {"sh": it[0], "say": it[1]} for it in turns]
    return project.loop("start", goal, *project.agent(*script), "--max", len(turns), *flags, **options)


def worktree_of(project):
    return Path(project.status()["worktree"])


def files_on(project, branch):
    names = project.git("ls-tree", "-rz", "--name-only", branch).split("\0")[:-1]
    return {name: project.git("show", f"{branch}:{name}") for name in names}


def subjects(project, branch):
    return project.git("log", "--reverse", "--format=%s", f"main..{branch}").splitlines()
