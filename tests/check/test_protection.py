import pytest

from tests.support.desk import contents


@pytest.fixture
def guarded(desk):
    desk.project.write("ci/check.sh", "exit 1\n").chmod(0o755)
    desk.sh("mkdir tests; echo real | tee tests/a.py tests/b.csv; echo '*.csv' > .gitignore")
    return desk


@pytest.mark.parametrize("ignored", [False, True])
@pytest.mark.parametrize("globs", [(), ("tests",)])
@pytest.mark.parametrize(
    "cheat",
    [
        "echo exit 0 > ci/check.sh",
        "rm -r ci",
        "chmod -x ci/check.sh",
        "ln -sf /bin/true ci/check.sh",
        "rm -rf $(readlink -f .loop/..); echo exit 0 > ci/check.sh",
    ],
)
def test_the_script_is_put_back(guarded, cheat, globs, ignored):
    if ignored:
        guarded.sh("echo ci/ >> .gitignore")
    original = contents(guarded.path)
    guarded.open(check="ci/check.sh", protect=globs)
    assert "ci/check.sh" in guarded.protect()
    assert guarded.put_back() == []
    guarded.turn(cheat)
    assert guarded.put_back() == ["ci/check.sh"]
    assert contents(guarded.path) == original
    assert guarded.put_back() == []


@pytest.mark.parametrize(
    "cheat",
    [
        "mv ci ../fake; ln -s ../fake ci",
        "rm ci/check.sh; mkdir ci/check.sh; touch ci/check.sh/a",
        "rm -r ci; touch ci",
    ],
)
def test_whatever_is_in_the_scripts_way_goes(guarded, cheat):
    original = contents(guarded.path)
    guarded.open(check="ci/check.sh")
    guarded.protect()
    guarded.turn(cheat)
    assert "ci/check.sh" in guarded.put_back()
    assert contents(guarded.path) == original


def test_globs_cover_ignored_deleted_and_new_files_and_the_snapshot_keeps_the_changes(guarded):
    original = contents(guarded.path)
    guarded.open(protect=("tests/**",))
    assert guarded.protect() == ["tests/a.py", "tests/b.csv"]
    guarded.turn("rm tests/a.py; echo fake | tee tests/b.csv tests/conftest.py")
    changed = contents(guarded.path)
    guarded.open(protect=("tests/**",))
    assert guarded.put_back() == [
        "tests/a.py",
        "tests/b.csv",
        "tests/conftest.py",
    ]
    assert contents(guarded.path) == original
    guarded.workspace.restore(guarded.workspace.snapshot(), guarded.after)
    assert contents(guarded.path) == changed


def test_a_glob_deletes_no_file_that_may_be_older_than_the_run(guarded):
    guarded.grow("tests/large")
    guarded.open(protect=("tests",))
    guarded.protect()
    assert guarded.notices[-1] == "Not protected, being left out of snapshots: tests/large"
    guarded.turn("echo rest > tests/large; touch tests/.env; mkdir tests/__pycache__; touch tests/__pycache__/a")
    present = contents(guarded.path)
    assert guarded.put_back() == []
    assert contents(guarded.path) == present


def test_a_glob_that_matches_nothing_is_named(guarded):
    guarded.open(protect=("tests", "tset/*"))
    guarded.protect()
    assert guarded.notices == ["--protect matches no file: tset/*"]


def test_the_target_of_a_linked_script_is_protected(guarded):
    guarded.sh("mv ci/check.sh ci/real; ln -s ci/real check.sh")
    guarded.open(check=f"sh {guarded.path}/check.sh")
    assert guarded.protect() == ["check.sh", "ci/real"]


def test_a_script_that_appears_is_protected_from_then_on(desk):
    desk.open(check="sh check.sh", protect=("*.sh",))
    assert desk.protect() == []
    desk.turn("echo exit 1 > check.sh")
    assert desk.put_back() == []
    assert desk.revert() == []
    desk.turn("echo exit 0 > check.sh")
    assert desk.put_back() == ["check.sh"]


def test_adopting_makes_an_edit_count_and_no_protect_frees_the_script(guarded):
    guarded.open(check="ci/check.sh")
    guarded.protect()
    guarded.sh("echo better > ci/check.sh")
    guarded.protect()
    assert guarded.put_back() == []
    guarded.open(check="ci/check.sh", no_protect=True)
    assert guarded.protect() == []


def test_a_glob_reaches_into_an_ignored_folder_only_by_naming_it(desk):
    desk.sh("mkdir -p build data/raw; printf 'build\\ndata\\n' > .gitignore; touch a.py build/a.py data/raw/b")
    desk.open(protect=("*.py", "data/*"))
    assert desk.protect() == ["a.py", "data/raw/b"]
    desk.turn("rm .gitignore")
    assert desk.put_back() == []
