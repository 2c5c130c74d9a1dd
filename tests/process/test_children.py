import errno
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from loopmode.process import reaper
from loopmode.process.spawn import Exit, Finished, KeeperError, Spawner, Stderr, Stdout, kill_leftovers, run, shell
from tests.support.children import (
    EVERY_KIND,
    FINDABLE,
    PYTHON,
    Brood,
    is_alive,
    kill_with_its_keeper,
    read,
    start_runner,
)
from tests.support.project import wait_for

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs subreapers and /proc")


@pytest.fixture
def spawn(spawner, tmp_path, env):
    def start(command):
        return spawner.spawn(shell(command) if isinstance(command, str) else command, cwd=tmp_path, env=env)

    return start


@pytest.fixture
def alter_keeper(monkeypatch):
    """Make new keepers run this code in their own module before they serve."""

    def alter(code):
        program = (
            f"import runpy; main = runpy.run_path({reaper.__file__!r})['main'];exec({code!r}, main.__globals__); main()"
        )
        monkeypatch.setattr("loopmode.process.spawn.KEEPER_COMMAND", (*PYTHON, "-c", program))

    return alter


def test_output_comes_before_the_one_exit(spawn):
    with spawn("printf out; printf err >&2; exit 3") as child:
        wait_for(lambda: not is_alive(child.pid))
        seen = []
        wait_for(lambda: seen.extend(child.poll(1)) or Exit(3) in seen)
        assert seen == [Stdout(b"out"), Stderr(b"err"), Exit(3)]
        assert child.poll(0) == []


def test_a_signal_is_a_negative_code(spawn):
    with spawn("kill -9 $$") as child:
        assert read(child) == (b"", -9)


def test_it_gets_its_folder_and_only_its_environment(spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("NOT_PASSED", "1")
    with spawn("pwd -P; echo $HOME$NOT_PASSED") as child:
        assert read(child)[0].decode().split() == [str(tmp_path.resolve()), str(tmp_path)]


def test_the_program_is_found_on_the_childs_path(spawner, tmp_path):
    (tmp_path / "mine").write_text("#!/bin/sh\necho found\n")
    (tmp_path / "mine").chmod(0o755)
    with spawner.spawn(["mine"], cwd=tmp_path, env={"PATH": str(tmp_path)}) as child:
        assert read(child) == (b"found\n", 0)


@pytest.mark.parametrize(
    ("argv", "number"),
    [
        (["no-such-program"], errno.ENOENT),
        ([os.devnull], errno.EACCES),
        (["true", "a\0b"], errno.EINVAL),
        (["true", "x" * 3_000_000], errno.E2BIG),
    ],
)
def test_what_cannot_be_executed_raises(spawn, argv, number):
    with pytest.raises(OSError) as raised:
        spawn(argv)
    assert (raised.value.errno, raised.value.filename) == (number, argv[0])


def test_a_missing_folder_is_named(spawner, tmp_path, env):
    with pytest.raises(FileNotFoundError, match="gone"):
        spawner.spawn(["true"], cwd=tmp_path / "gone", env=env)


def test_a_large_input_and_output_do_not_deadlock(spawn):
    data = os.urandom(3_000_000)
    with spawn("cat") as child:
        child.send(data)
        child.close_input()
        assert read(child) == (data, 0)


def test_a_child_may_ignore_its_input(spawn):
    with spawn("exec <&-; echo closed") as child:
        child.send(b"x" * 1_000_000)
        assert read(child) == (b"closed\n", 0)


@linux
@pytest.mark.parametrize("pty", [False, True])
def test_signals_are_default_and_nothing_else_is_inherited(spawner, tmp_path, env, pty):
    with spawner.spawn(["cat", "/proc/self/status"], cwd=tmp_path, env=env, pty=pty) as child:
        status = dict(line.split(":", 1) for line in read(child)[0].decode().splitlines())
    standard_signals = (1 << 31) - 1
    assert int(status["SigIgn"], 16) & standard_signals == int(status["SigBlk"], 16) == 0
    with spawner.spawn(shell("echo up; exec sleep 600"), cwd=tmp_path, env=env, pty=pty) as child:
        read(child, until=bool)
        wait_for(lambda: psutil.Process(child.pid).num_fds() == 3)
        assert os.getsid(child.pid) == child.pid


def test_a_quick_exit_under_a_terminal_loses_no_output(spawner, tmp_path, env):
    for _ in range(40):  # It is a race, which a busy machine loses about once in fifteen.
        with spawner.spawn(["echo", "reply"], cwd=tmp_path, env=env, pty=True) as child:
            assert read(child)[0].strip() == b"reply"


def test_a_wake_descriptor_ends_the_wait_and_is_not_read(spawn):
    wakeup, write_end = os.pipe()
    os.write(write_end, b".")
    with spawn("sleep 600") as child:
        assert child.poll(600, [wakeup]) == []
    assert os.read(wakeup, 1) == b"."


def test_the_exit_is_seen_while_a_survivor_floods_the_pipe(spawn):
    with spawn("echo mine; yes & exit 4") as child:
        output, code = read(child)
    assert output.startswith(b"mine\n")
    assert code == 4


@pytest.mark.parametrize("stays", [True, False])
def test_no_descendant_is_left(spawn, tmp_path, stays):
    brood = Brood(tmp_path, stays=stays)
    with spawn(brood.argv) as child:
        assert len(brood.alive()) == len(EVERY_KIND)
        assert stays or read(child) == (b"", 0)
    assert brood.alive() == []
    child.end()


def test_term_comes_first_and_kill_follows(spawn, tmp_path):
    brood = Brood(tmp_path, ["deaf"], stays=False)
    with spawn(f"trap 'echo > cleaned; exit' TERM; {brood.command}; echo up; sleep 600 & wait") as child:
        read(child, until=bool)
    assert (tmp_path / "cleaned").exists()
    assert brood.alive() == []


def test_grace_lets_it_finish_however_much_it_prints(spawn, tmp_path):
    spawn("cat; head -c 1000000 /dev/zero; touch finished").end(grace=60)
    assert (tmp_path / "finished").exists()


def test_ending_one_child_spares_another(spawn, tmp_path):
    brood = Brood(tmp_path, stays=True)
    with spawn(brood.argv):
        brood.wait()
        spawn("sleep 600 & sleep 600").end()
        assert len(brood.alive()) == len(EVERY_KIND)


@pytest.mark.parametrize("stays", [True, False])
def test_without_subreapers_it_searches(tmp_path, env, alter_keeper, stays):
    alter_keeper("adopt_orphans = lambda: False")
    brood = Brood(tmp_path, FINDABLE, stays=stays)
    with Spawner(str(tmp_path)) as spawner, spawner.spawn(brood.argv, cwd=tmp_path, env=env) as child:
        brood.wait()
        assert stays or read(child) == (b"", 0)
    assert brood.alive() == []


BROKEN = "def broken(*_, **__): raise NotImplementedError('not in this build')\n"


@pytest.mark.parametrize(
    "fault",
    ["broken()", "os.fork = broken", "ChildReaper.__init__ = broken", "subprocess.Popen = broken"],
    ids=["keeper boots", "keeper forks", "reaper boots", "reaper starts the child"],
)
def test_a_fault_before_the_start_is_loops_own(tmp_path, env, alter_keeper, fault):
    alter_keeper(BROKEN + fault)
    with Spawner(str(tmp_path)) as spawner, pytest.raises(KeeperError) as raised:
        spawner.spawn(["true"], cwd=tmp_path, env=env)
    assert str(raised.value).startswith("loop's own keeper process failed")
    assert str(raised.value).endswith("NotImplementedError: not in this build")


def test_a_fault_after_the_start_is_loops_own_and_leaves_nothing(tmp_path, env, alter_keeper):
    alter_keeper(BROKEN + "os.waitstatus_to_exitcode = broken")
    brood = Brood(tmp_path, FINDABLE, stays=False)
    with Spawner(str(tmp_path)) as spawner, pytest.raises(KeeperError, match="not in this build"):
        run(spawner, brood.argv, cwd=tmp_path, env=env, timeout=60, on_output=print)
    assert kill_leftovers(str(tmp_path)) == 0


def test_a_keeper_that_cannot_be_executed_is_loops_own_fault(tmp_path, env, monkeypatch):
    monkeypatch.setattr("loopmode.process.spawn.KEEPER_COMMAND", (str(tmp_path / "removed-python"),))
    with pytest.raises(KeeperError, match="removed-python"):
        Spawner(str(tmp_path)).spawn(["true"], cwd=tmp_path, env=env)


def test_nothing_outlives_a_killed_runner(tmp_path):
    brood = Brood(tmp_path, (*EVERY_KIND, "deaf"), stays=True)
    with start_runner(tmp_path, brood.argv) as runner:
        sleepers = brood.wait()
        others = [other.pid for other in psutil.Process(runner.pid).children(recursive=True)]
        runner.kill()
    wait_for(lambda: not any(map(is_alive, sleepers + others)))


def test_nothing_outlives_a_runner_that_dies_before_it_hears_of_the_start(spawn, tmp_path):
    def die(*_):
        raise InterruptedError

    with spawn("cat") as first:
        program = psutil.Process(first.pid).parent().parent()
    program.suspend()
    handler = signal.signal(signal.SIGALRM, die)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    with pytest.raises(InterruptedError):
        spawn("sleep 600")
    signal.signal(signal.SIGALRM, handler)
    program.resume()
    spawn("true").end()
    try:
        wait_for(lambda: not program.children(), seconds=10)
    finally:
        kill_leftovers(str(tmp_path))


def test_kill_leftovers_ends_what_is_left_when_the_keeper_was_killed_too(tmp_path, spawn):
    brood = Brood(tmp_path, FINDABLE, stays=True)
    marker = tmp_path / "first"
    marker.mkdir()
    with start_runner(marker, brood.argv) as runner, spawn("sleep 600") as bystander:
        brood.wait()
        kill_with_its_keeper(runner)
        assert len(brood.alive()) == len(FINDABLE)
        assert kill_leftovers(str(marker)[:-1]) == 0
        assert kill_leftovers(str(marker)) == len(FINDABLE) + 1
        assert brood.alive() == []
        assert is_alive(bystander.pid)


def test_a_killed_reaper_is_a_killed_child(spawn, tmp_path):
    brood = Brood(tmp_path, stays=False)
    with spawn(f"{brood.command}; kill -9 $PPID; sleep 600") as child:
        assert read(child) == (b"", -signal.SIGKILL)
    wait_for(lambda: brood.alive() == [])


def test_a_reaper_survives_term(spawn):
    with spawn("kill $PPID; kill -HUP $PPID; echo on") as child:
        assert read(child) == (b"on\n", 0)


def test_a_killed_keeper_is_replaced_and_its_children_carry_on(spawn):
    with spawn("cat") as first:
        psutil.Process(first.pid).parent().parent().kill()
        with spawn("echo second") as second:
            assert read(second) == (b"second\n", 0)
        first.send(b"first")
        first.close_input()
        assert read(first) == (b"first", 0)


def test_threads_share_a_keeper_and_leak_no_descriptor(spawn):
    def echo(number):
        with spawn(f"echo {number}") as child:
            return int(read(child)[0])

    before = psutil.Process().num_fds()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(echo, range(60))) == list(range(60))
    with pytest.raises(OSError):
        spawn(["no-such-program"])
    assert psutil.Process().num_fds() <= before


def test_cpu_time_covers_the_whole_tree(spawn):
    with spawn("sh -c 'while :; do :; done' & wait") as child:
        wait_for(lambda: child.cpu_seconds() > 0.05)


@linux
@pytest.mark.parametrize("redirect", ["> /dev/null", ""])
def test_killing_a_tool_spares_the_agent_its_launcher_and_its_server(spawn, tmp_path, redirect):
    (tmp_path / "agent").write_text(
        f"sleep 600 > /dev/null & echo $!; sleep 0.3; echo ready; read go\n"
        f"sleep 601 {redirect} & echo $!; wait $!; echo carried on; read more"
    )
    with spawn("sh agent; echo launcher ended") as child:
        server = int(read(child, until=lambda output: b"ready" in output)[0].split()[0])
        since = time.time()
        child.send(b"\n")
        tool = int(read(child, until=bool)[0])
        assert child.kill_tool(since)
        assert read(child, until=bool) == (b"carried on\n", None)
        assert not is_alive(tool)
        assert is_alive(server)


def test_there_may_be_no_tool_to_kill(spawn):
    with spawn("read more") as child:
        assert not child.kill_tool(time.time())


def test_run_times_out_in_silence(spawner, tmp_path, env):
    finished = run(spawner, shell("sleep 600"), cwd=tmp_path, env=env, timeout=0.1, on_output=print)
    assert finished == Finished(None, timed_out=True)


def test_run_times_out_in_a_flood(spawner, tmp_path, env):
    assert run(spawner, ["yes"], cwd=tmp_path, env=env, timeout=0.1, on_output=id).timed_out


def test_run_is_cancelled(spawner, tmp_path, env):
    seen = []
    argv = shell("echo $$; sleep 600")
    finished = run(
        spawner, argv, cwd=tmp_path, env=env, timeout=600, on_output=seen.append, cancelled=lambda: bool(seen)
    )
    assert finished == Finished(None, cancelled=True)
    assert not is_alive(int(seen[0].data))
