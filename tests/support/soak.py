"""The soak: kills a runner at random moments, among random agent faults, and asserts that nothing is lost."""

import fcntl
import random
import shlex
import statistics
import sys
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from tests.support.project import wait_for

CHECK = "if [ -e broken ]; then echo SCORE: -1; else echo SCORE: $(wc -l < work.txt); fi\nsleep 0.02\n"
SETTINGS = ("--keep-best", "--set", "turn_timeout=0.5", "--set", "limit_probe=0.05", "--set", "checkpoint_every=5")
USERS_FILES = ("README.md", "staged.txt", "untracked.txt", "check.sh", ".git/index", ".git/HEAD")


def set_up(project, seed):
    """A project in the middle of its user's own work: a branch, a stash, and staged, unstaged and untracked changes."""
    project.write("check.sh", CHECK)
    project.write("work.txt", "")
    project.commit()
    project.git("branch", "other")
    project.write("README.md", "Stashed.\n")
    project.git("stash", "-q")
    project.write("staged.txt", "Staged.\n")
    project.git("add", "staged.txt")
    project.write("staged.txt", "Staged, then edited.\n")
    project.write("README.md", "Edited.\n")
    project.write("untracked.txt", "Untracked.\n")
    agent = shlex.join([sys.executable, "-IS", str(Path(__file__).resolve().with_name("soak_agent.py"))])
    agent += f" {shlex.quote(str(project.base))} {seed}"
    project.loop("goal", "Add lines", "--agent", agent, "--protocol", "events", "--check", "sh check.sh", *SETTINGS)


def warm_up(project):
    """One turn that works comes first, since a refused login before that rightly ends the run."""
    (project.base / "calm").touch()
    runner = project.spawn("run")
    wait_for(lambda: project.log("iteration"))
    runner.terminate()
    runner.wait()
    (project.base / "calm").unlink()


def users_work(project):
    files = {name: (project.path / name).read_bytes() for name in USERS_FILES}
    return files, project.git("for-each-ref"), project.git("stash", "list"), project.git("count-objects")


def agents_are_gone(project):
    """Whatever an agent starts inherits its lock, so this sees even a daemon without an environment."""
    with (project.base / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def kill_once(project, dice):
    """Returns the seconds until every process was gone, or None if the next runner is to race the clean-up."""
    log = project.path / ".loop/log.jsonl"
    size = log.stat().st_size
    runner = project.spawn("resume")
    if dice.random() < 0.85:  # Otherwise the kill may land while it starts.
        wait_for(lambda: log.stat().st_size > size or runner.poll() is not None)
    time.sleep(dice.uniform(0, 0.7))
    assert runner.poll() is None, f"the runner exited by itself, with {runner.returncode}"
    runner.kill()
    killed_at = time.monotonic()
    runner.wait()
    if dice.random() < 0.5:
        return None
    wait_for(lambda: agents_are_gone(project) and not project.processes(), seconds=10)
    return time.monotonic() - killed_at


def verify(project):
    iterations = project.log("iteration")
    numbers = [line["iteration"] for line in iterations]
    assert numbers == list(range(1, len(numbers) + 1)), "an iteration was lost or logged twice"
    for earlier, later in pairwise([*project.log("baseline"), *iterations]):
        assert later["before"] == earlier["tree"], f"work before iteration {later['iteration']} belongs to none"
    lines = project.read("work.txt").split()
    assert set((project.base / "worked").read_text().split()) <= set(lines), "the agent's work was lost"
    assert project.status()["best_score"] == len(lines), "the best score is not that of the files"
    # A turn that was cut by a kill is never reverted, since the user may have edited the files before resuming.
    cuts = {line["iteration"]: line["cut"] for line in project.log("turn_end")}
    for earlier, later in pairwise(line for line in iterations if not line["reverted"]):
        regressed = later["score"] < earlier["score"]
        assert not regressed or cuts[later["iteration"]] == "crash", f"iteration {later['iteration']} was not reverted"
    assert not (project.base / "overlaps").exists(), "an agent started beside an earlier one's process"
    assert agents_are_gone(project) and not project.processes(), "a process survived"


def soak(project, kills, seed):
    dice = random.Random(seed)
    set_up(project, seed)
    before = users_work(project)
    warm_up(project)
    log = project.path / ".loop/log.jsonl"
    written, clean_ups, last_events = b"", [], Counter()
    for _ in range(kills):
        clean_ups.append(kill_once(project, dice))
        assert log.read_bytes().startswith(written), "the log was rewritten"
        written = log.read_bytes()
        last_events[project.log()[-1]["event"]] += 1
    (project.base / "calm").touch()
    project.loop("resume", "--max", len(project.log("iteration")) + 2)
    verify(project)
    assert users_work(project) == before, "the user's files, index or branches changed"
    waits = [1000 * seconds for seconds in clean_ups if seconds is not None] or [0]
    return (
        f"{kills} kills, {len(project.log('iteration'))} iterations, {len(project.log('error'))} failed turns: "
        f"nothing lost, doubled or left running.\nLast record at each kill: {dict(last_events.most_common())}\n"
        f"All processes gone after {statistics.median(waits):.0f} ms (median), {max(waits):.0f} ms (longest)."
    )
