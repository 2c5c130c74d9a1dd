from pathlib import Path

import pytest

from loopmode.core.errors import UsageError
from loopmode.core.records import Goal, Start
from loopmode.core.state import State
from loopmode.files.project_copy.git_worktree import Worktree
from loopmode.files.worktree import work_folder
from loopmode.store.layout import Layout
from tests.support.desk import contents


def worktree(layout, run):
    made = Worktree.of(layout, State(goal=Goal(goal="Work", run=run)))
    made.ensure(lambda: False)
    return made.folder


@pytest.mark.parametrize(
    ("logged", "is_worktree"),
    [
        ("/data/loopmode/worktrees/p-1/run-7/sub", True),
        ("/old/p", False),
        ("/data/loopmode/worktrees/p-1/run-6", False),
    ],
)
def test_the_work_folder_is_the_runs_own_worktree_or_else_the_project_where_it_is_now(logged, is_worktree):
    state = State(goal=Goal(goal="Work", run="run 7"), start=Start(pid=1, agent="a", folder=logged))
    assert work_folder(Layout(Path("/new/p")), state) == Path(logged if is_worktree else "/new/p")


def test_the_worktree_has_a_copy_of_the_uncommitted_and_ignored_files(desk):
    desk.sh("""mkdir folder; touch folder/a gone; git add -A; git commit -qm more; rm -r folder gone; touch folder
        echo edit >> README.md; echo 1 | tee staged check.sh; git add staged; ln -s staged link
        git init -q nested; touch nested/a; printf 'check.sh\\nignored\\n' > .gitignore""")
    desk.sh("mkdir node_modules; touch ignored node_modules/a")
    expected = contents(desk.path)
    desk.sh("touch nohup.out")
    status = desk.git("status", "--porcelain", "--branch")
    assert contents(worktree(Layout(desk.path), "run 1")) == expected
    assert desk.git("status", "--porcelain", "--branch") == status
    assert "loop/run-1" in desk.git("branch")


def test_it_is_found_again_as_it_was_left(desk):
    desk.sh("mkdir sub; echo mine > sub/a")
    layout = Layout(desk.path / "sub")
    folder = worktree(layout, "1")
    (folder / "a").write_text("work")
    assert (worktree(layout, "1") / "a").read_text() == "work"


@pytest.mark.parametrize("setup", ["rm -rf .git", "rm -rf .git; git init -q"])
def test_it_needs_a_commit(desk, setup):
    desk.sh(setup)
    with pytest.raises(UsageError, match="with a commit"):
        worktree(Layout(desk.path), "1")
