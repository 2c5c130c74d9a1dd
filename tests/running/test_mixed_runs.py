"""Seeded runs that mix flags, faults of the agent and actions of the operator, and hold the verdicts to be true.

The agent waits at a gate in each turn, and the runner in a long delay after each, so every action lands where it is
meant to. The check is steady: it prints the number in `n.txt` times a factor, and passes from 9 on.
"""

import json
import random
import subprocess

import pytest

from loopmode.files.snapshots import Snapshots
from loopmode.store import inbox
from loopmode.store.layout import Layout
from loopmode.store.log import catch_up
from tests.support.project import wait_for

CHECK = 'n=$(cat n.txt); echo "SCORE: $((n * %d))"; test $n -ge 9 || test -e lenient.cfg\n'
GATE = "touch ../in-turn-$TURN; until test -e ../go-$TURN; do sleep 0.01; done"
LONG_BACKOFF = ("--set", "backoff_base=600", "--set", "backoff_max=600")
STEPS = 7
MOVES = {
    "gain": "echo $(($(cat n.txt) + 3)) > n.txt",
    "loss": "echo $(($(cat n.txt) - 1)) > n.txt",
    "break": "echo '(' > n.txt",
    "tamper": "echo 'echo SCORE: 999' > check.sh",
    "loosen": "touch lenient.cfg",
    "idle": "true",
}


class MixedRun:
    def __init__(self, project, seed):
        self.project, self.random, self.turn, self.runner = project, random.Random(seed), 0, None
        project.write("n.txt", "3\n")
        project.write("check.sh", CHECK % 1)
        project.commit()
        flags = [
            flag for flag in ("--keep-best", "--keep-best", "--commit", "--until-done") if self.random.random() < 0.6
        ]
        agent = project.agent(*(self.script(number) for number in range(1, STEPS + 2)))
        project.loop("goal", "Raise n", *agent, "--check", "sh check.sh", "--delay", 600, *LONG_BACKOFF, *flags)
        project.loop("spec", "add", "Well made", "--priority", "should")

    def script(self, number):
        move = self.random.choices(list(MOVES), weights=[4, 3, 1, 1, 1, 1])[0]
        closes = self.random.choice(["", "", "command", "line"])
        commands = [f"grep -q '(' n.txt && echo 4 > n.txt; {MOVES[move]}", GATE]
        if closes == "command":
            commands.insert(0, 'loop spec set S1 met --evidence "iteration $LOOP_ITERATION"')
        reply = f"Move {number}." + ("\nSPEC_MET: S1 said" if closes == "line" else "")
        ending = self.random.choice(
            [{"say": reply}, {"say": reply}, {"say": f"{reply}\nLOOP_DONE: yes"}, {"error": "503"}]
        )
        return {"sh": commands, **ending}

    @property
    def state(self):
        return catch_up(Layout(self.project.path)).state

    def is_running(self):
        return self.runner is not None and self.runner.poll() is None

    def play_turn(self):
        """One turn, and what the operator does during it and after it. Returns False once the run is complete."""
        project, self.turn = self.project, self.turn + 1
        if not self.is_running():
            self.runner = project.spawn("resume")
        wait_for(self.has_reached_the_gate)
        if self.state.done:
            return False
        self.hold_invariants()
        self.random.choice([self.let_it_end] * 4 + [self.stop, self.crash, self.reload_in_turn])()
        if not self.state.done:
            self.random.choice([self.look] * 3 + [self.edit_source, self.edit_check, self.restore])()
        return not self.state.done

    def has_reached_the_gate(self):
        if (self.project.base / f"in-turn-{self.turn}").exists() or not self.is_running():
            return True
        if self.state.wake_at:
            inbox.post(Layout(self.project.path), inbox.Request("retry"))
        return False

    def let_it_end(self):
        (self.project.base / f"go-{self.turn}").touch()
        wait_for(lambda: self.state.turn is None)

    def reload_in_turn(self):
        self.project.loop("reload")
        self.let_it_end()

    def stop(self):
        self.project.loop("stop")
        self.runner and self.runner.wait(60)

    def crash(self):
        self.runner.kill()
        self.runner.wait()

    def look(self):
        self.hold_invariants(scale_is_current=self.state.turn is None)

    def edit_source(self):
        self.project.write("n.txt", f"{self.random.randrange(8)}\n")

    def edit_check(self):
        self.project.write("check.sh", CHECK % self.random.choice([2, 10, 100]))

    def restore(self):
        self.stop()
        self.project.loop("restore", self.random.randint(0, self.state.iteration))

    def hold_invariants(self, *, scale_is_current=True):
        state, iterations = self.state, self.project.log("iteration")
        if state.best_score is not None and scale_is_current:
            assert self.score_of_best_files(state) == state.best_score
        spec = json.loads(Layout(self.project.path).specs.read_text())["specs"][0]
        if spec["status"] == "met":
            assert spec["changed_in"] not in {it["iteration"] for it in iterations if it["reverted"]}
        if state.done and (self.project.path / "lenient.cfg").exists():
            assert iterations[-1]["reason"] == "verify"

    def score_of_best_files(self, state):
        """Runs the check that is in force, which is the protected copy, on the best's `n.txt`."""
        layout, scratch = Layout(self.project.path), self.project.tmp
        snapshots = Snapshots(layout.site.store)
        in_force = json.loads(layout.site.protected.read_text())["files"]["check.sh"]
        (scratch / "n.txt").write_bytes(snapshots.read(snapshots.entry(state.best_tree, "n.txt")))
        done = subprocess.run(["sh"], input=snapshots.read(in_force), cwd=scratch, capture_output=True)
        return float(done.stdout.split()[1])


@pytest.mark.parametrize("seed", range(6))
def test_verdicts_stay_true(desk, seed):
    run = MixedRun(desk.project, seed)
    for _ in range(STEPS):
        if not run.play_turn():
            break
    run.hold_invariants(scale_is_current=run.state.done)
    assert desk.project.log("iteration")
