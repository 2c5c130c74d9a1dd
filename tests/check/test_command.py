import tracemalloc

import pytest

from loopmode.check.command import run_check
from loopmode.core.errors import Stopped
from loopmode.core.settings import Settings
from loopmode.process.commands import Commands
from loopmode.secrets.masker import MASK, Masker
from tests.support.children import Brood


@pytest.fixture
def check(spawner, tmp_path, env):
    def run(command, secret="", **settings):
        mask = Masker({"API_KEY": secret})
        return run_check(Commands(spawner), command, Settings(**settings), folder=tmp_path, env=env, mask=mask)[0]

    return run


@pytest.mark.parametrize(
    ("command", "status", "score", "detail"),
    [
        ("echo SCORE: 3", "pass", 3, ""),
        ("echo SCORE: 0 >&2; exit 1", "fail", 0, "exit 1"),
        ("printf 'SCORE: 3'; exit 200", "fail", 3, "exit 200"),
        ("printf '\\357\\273\\277SCORE: 3\\r\\n\\377'", "pass", 3, ""),
        ("echo SCORE: 3; kill -9 $$", "error", None, "killed by signal 9"),
        ("echo SCORE: 3; sh -c 'kill -9 $$'; exit $?", "error", None, "killed by signal 9"),
        ("echo SCORE: 3; ./missing.sh", "error", None, "exit 127: the command was not found"),
        ("touch check.sh; ./check.sh", "error", None, "exit 126: the command is not executable"),
        ("trap 'echo SCORE: 4' EXIT; false", "fail", 4, "exit 1"),
        ("exec echo SCORE: 5", "pass", 5, ""),
        ('echo all ok > out.log; grep -q "all ok" out.log', "pass", None, ""),
        ("cat", "pass", None, ""),
        ("echo SCORE: 1; echo SCORE: 2 >&2", "pass", 2, ""),
        ("echo SCORE: 1 >&2; echo SCORE: 2", "pass", 2, ""),
        ("printf '50%% done' >&2; echo SCORE: 2", "pass", 2, ""),
    ],
)
def test_results(check, command, status, score, detail):
    result = check(command)
    assert (result.check, result.score, result.check_detail) == (status, score, detail)


def test_a_timeout_is_an_error_that_keeps_the_output(check):
    result = check("echo SCORE: 3; sleep 600", check_timeout=1)
    assert (result.check, result.score, result.check_detail) == ("error", None, "timed out after 1s")
    assert result.check_output == "SCORE: 3"


def test_an_unreadable_score_is_explained(check):
    result = check("echo SCORE: 1,234")
    assert result.score is None
    assert '"SCORE: 1,234" is not a score' in result.check_detail


@pytest.mark.parametrize("flood", ["yes 'some output'", "tr '\\0' x < /dev/zero"])
def test_a_flood_costs_no_memory_and_hides_neither_the_score_nor_the_end(check, flood):
    tracemalloc.start()
    result = check(f"echo SCORE: 7; {flood} | head -c 20000000; echo; echo FAILED at the end; false")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.score, len(result.check_output)) == (7, 2000)
    assert result.check_output.endswith("\nFAILED at the end")
    assert peak < 4_000_000


def test_the_score_is_read_before_masking(check):
    result = check("echo SCORE: 12345678", secret="12345678")
    assert (result.score, result.check_output) == (12345678, f"SCORE: {MASK}")


def test_a_secret_across_the_cut_is_masked(check):
    result = check("printf hunter2hunter2; yes . | head -c 1995", secret="hunter2hunter2")
    assert "r2" not in result.check_output


@pytest.mark.parametrize(
    ("runs", "status", "score"),
    [
        (["echo SCORE: 1", "echo SCORE: 100", "echo SCORE: 3"], "pass", 3),
        (["echo SCORE: 1", "echo SCORE: 2"], "pass", 1.5),
        (["echo SCORE: 1; false", "echo SCORE: 2", "echo SCORE: 3"], "fail", 2),
        (["echo SCORE: 1", "true", "echo SCORE: 3"], "pass", 2),
        (["echo SCORE: 1", "true", "true"], "pass", None),
        (["echo SCORE: 1", "echo SCORE: 2; false", "exit 127"], "error", None),
    ],
)
def test_several_runs(check, tmp_path, runs, status, score):
    (tmp_path / "runs").write_text("\n".join(runs) + "\n")
    result = check('echo >> count; eval "$(sed -n "$(wc -l < count)p" runs)"', check_runs=len(runs))
    assert (result.check, result.score) == (status, score)


def test_it_leaves_nothing_running(check, tmp_path):
    brood = Brood(tmp_path, stays=False)
    assert check(brood.command).check == "pass"
    assert brood.alive() == []


def test_a_stopped_check_has_no_result(spawner, tmp_path, env):
    with pytest.raises(Stopped):
        run_check(Commands(spawner, is_stopping=lambda: True), "true", Settings(), folder=tmp_path, env=env, mask=str)


def test_a_missing_folder_is_an_error(spawner, tmp_path, env):
    result, _ = run_check(Commands(spawner), "true", Settings(), folder=tmp_path / "gone", env=env, mask=str)
    assert result.check == "error"
