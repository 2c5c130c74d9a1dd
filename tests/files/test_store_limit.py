"""Packs, `store_mb` and `loop prune`."""

import random
import shutil

import pytest

from loopmode.core.errors import Stopped
from loopmode.files.git import run_git
from loopmode.files.packs import Packs, packs_to_merge
from loopmode.files.retention import LARGE_BYTES, OldVersion, choose
from loopmode.files.snapshots import locked
from loopmode.runner.store_contents import disk_bytes
from tests.support.desk import contents

NEW_MODEL = """python -c "import random; open('{name}', 'wb').write(random.Random($TURN).randbytes(10**6))" """


def model(turn):
    return random.Random(turn).randbytes(10**6)


def play(project, *commands, turns, flags=()):
    agent = project.agent(*({"sh": command, "say": "Turn {turn}"} for command in commands))
    return project.loop("start", "Work", *agent, "--max", turns, *flags)


def data_of(project):
    return (project.path / ".loop").resolve().parent


def test_packed_snapshots_are_small_and_read_like_loose_ones(desk):
    workspace, store = desk.open(), desk.layout.site.store
    seen = []
    for turn in range(12):
        (desk.path / "db").write_bytes(model(0) + b"row" * turn)
        desk.project.write(f"a/{turn % 3}", str(turn))
        seen.append((workspace.snapshot(), contents(desk.path)))
        if turn % 4 == 3:
            with locked(store) as lock:
                Packs(store, lock).pack()
    assert not list(store.glob("objects/??/*"))
    assert disk_bytes(store) < 2_500_000
    assert workspace.snapshots.find(seen[0][0][:12]) == seen[0][0]
    assert not workspace.snapshots.has("1" * 40)
    for tree, expected in seen:
        workspace.restore(workspace.snapshot(), tree)
        assert contents(desk.path) == expected


def test_packs_stay_few_and_are_seldom_rewritten():
    sizes, written = [], 0
    for _ in range(1000):
        merged = packs_to_merge(sizes, 1)
        written += (new := 1 + sum(sizes[:merged]))
        sizes = sorted([new, *sizes[merged:]])
        assert len(sizes) <= 10
    assert written < 10 * 1000


def test_a_stop_ends_a_long_git(tmp_path, env):
    with pytest.raises(Stopped):
        run_git(["-c", "alias.slow=!exec sleep 20 >&- 2>&-", "slow"], cwd=tmp_path, env=env, is_stopping=lambda: True)


def test_large_and_old_versions_go_first_and_small_ones_keep_their_allowance():
    sizes = {"small old": 10, "large old": LARGE_BYTES, "small new": 10, "large new": LARGE_BYTES}
    versions = [OldVersion(name, name, size, size, age) for age, (name, size) in enumerate(sizes.items())]
    assert [it.name for it in choose(versions, 1, 0)] == ["large old"]
    assert [it.name for it in choose(versions, 10**9, 10)] == ["large old", "large new", "small old"]


@pytest.mark.parametrize("name", ["model.bin", "ignored.bin"])
def test_past_the_limit_the_start_the_best_the_latest_and_undo_points_stay(project, name):
    project.write(".gitignore", "ignored.bin\n")
    file = project.path / name
    file.write_bytes(model(0))
    turn = NEW_MODEL.format(name=name) + "; echo $TURN > a; echo $((TURN == 2)) > score"
    play(project, turn, turns=4, flags=("--check", "echo SCORE: $(cat score)", "--set", "store_mb=9"))
    file.write_bytes(model(99))
    undo = project.loop("restore", "best").stdout.partition("To undo: loop ")[2].split()[:2]
    assert f"of {name} had to go" in " ".join(project.loop("resume", "--max", 16).stdout.split())
    assert disk_bytes(data_of(project) / ".git") + disk_bytes(data_of(project) / "backup") < 10_500_000
    for target, version in [(0, 0), (2, 2), (16, 16), (undo[1], 99)]:
        file.unlink()
        project.loop("restore", target)
        assert file.read_bytes() == model(version)
    file.unlink()
    assert f"no copy is stored: {name}" in project.loop("restore", 3).stdout
    assert project.read("a") == "3\n"
    patch = project.loop("diff", 3).stdout
    assert "+3" in patch
    assert ("no longer stored" in patch) == (name == "model.bin")


def test_prune_frees_archived_runs_and_spares_the_current_one(project):
    play(project, NEW_MODEL.format(name="model.bin"), turns=3)
    project.loop("start", "Other", *project.agent({"sh": "rm model.bin"}, name="other"), "--max", 1)
    assert "Deleted 1 archived run, and freed 2." in project.loop("prune").stdout
    project.loop("restore", 1, "--run", "last", code=2)
    project.loop("restore", 0)
    assert (project.path / "model.bin").read_bytes() == model(3)
    project.loop("resume", "--max", 2)


def test_prune_deletes_the_runs_of_a_project_that_is_gone_only_when_told(project):
    play(project, "touch a", turns=1)
    data = data_of(project)
    moved = project.path.rename(project.base / "moved")
    assert "Gone" not in project.loop("prune", "--yes", cwd=project.home).stdout
    moved = moved.rename(project.tmp / "far")
    assert "Moved or out of reach" in project.loop("prune", "--yes", cwd=project.home).stdout
    shutil.rmtree(moved)
    assert f"Gone: {project.path}" in project.loop("prune", cwd=project.home).stdout
    assert data.exists()
    project.loop("prune", "--yes", cwd=project.home)
    assert not data.exists()
