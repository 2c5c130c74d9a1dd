"""An attempt needs a job and a site, and no run, log or lock."""

import pickle

from loopmode.agents.base import Message
from loopmode.attempt.attempt import AttemptListener, judge, work
from loopmode.attempt.job import Job
from loopmode.attempt.site import Site
from loopmode.core.records import Claim, TurnStart
from loopmode.core.settings import Settings
from loopmode.process.commands import Commands
from loopmode.store import lock
from loopmode.store.layout import SitePaths
from loopmode.turn.environment import Environment
from loopmode.turn.roles import roles_of


def through_pickle(value):
    copy = pickle.loads(pickle.dumps(value))
    assert copy == value
    return copy


def test_an_attempt_runs_from_plain_data_to_plain_data(desk, spawner):
    project, scratch = desk.project, desk.project.tmp
    project.write("check.sh", 'echo "SCORE: $(cat n)"')
    _, agent, _, protocol = project.agent(
        {"sh": "echo 7 > n; echo 'echo SCORE: 99' > check.sh", "say": "SPEC_MET: S1 ok"}
    )
    settings = Settings(agent=agent, protocol=protocol, check="sh check.sh")
    paths = SitePaths(own=scratch / "own", shared=scratch / "shared", loop_dir=scratch / "loop")
    paths.create()
    site = Site(Environment.set_up(paths, project.path), Commands(spawner), lambda: settings, mask=str, notice=print)
    site.checker.protection.refresh(settings)
    job = through_pickle(
        Job(
            start=TurnStart(iteration=1, agent="scripted", before=site.snapshot()),
            agent=roles_of(settings).main,
            settings=settings,
            prompt=Message("Write a number."),
            verify={"S2": "test -f n", "S3": "test -f m"},
        )
    )

    end = work(job, site, AttemptListener())
    result = through_pickle(judge(job, site, end))

    assert project.prompts() == ["Write a number."]
    assert (end.put_back, end.claims) == (("check.sh",), (Claim("SPEC_MET", "S1 ok"),))
    assert result.run.check.score == 7
    assert {spec: check.check for spec, check in result.verified.items()} == {"S2": "pass", "S3": "fail"}
    assert site.workspace.snapshots.changed_paths(job.start.before, result.run.tree) == {"n"}
    assert not (project.path / ".loop").exists()
    assert not list(scratch.rglob("log.jsonl"))
    assert not lock.is_held(project.path)
