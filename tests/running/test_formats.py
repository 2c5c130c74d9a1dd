"""What a release stored opens whole in every later one. `format-1/` is such a run, less snapshots. Never edit it."""

import shutil
from pathlib import Path

from loopmode.core.records import decode


def test_a_run_in_format_1_resumes_with_all_that_it_knew(project):
    shutil.copytree(Path(__file__).with_name("format-1"), project.path / ".loop/data")
    project.write("n", "2\n")
    project.write("agent.sh", "cat > ../prompt; echo 3 > n\n")
    assert all(map(decode, (project.path / ".loop/data/run/log.jsonl").read_bytes().splitlines()))
    assert project.status().items() >= {"goal": "Count up", "phase": "paused", "iteration": 2, "best_score": 2}.items()
    assert "Wrote 1." in project.loop("history", "search", "Wrote").stdout

    checkpoint = project.read(project.data / "run/checkpoint.json")
    project.loop("resume", "--max", 3)
    assert (
        project.read(project.data / "run/checkpoint.json") == checkpoint
    )  # One that did not verify would be replaced.
    assert project.column("score") == [1, 2, 3]
    prompt = (project.base / "prompt").read_text()
    for remembered in (
        "It counts",
        "Be brief",
        "Use digits",
        "Then rest",
        "Approach 1 was slow",
        "Checkpoint at iteration 2",
    ):
        assert remembered in prompt
