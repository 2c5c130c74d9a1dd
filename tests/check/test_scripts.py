import pytest

from loopmode.check.protection import programs_of, scripts_of


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./check.sh", ["check.sh"]),
        ("./check", ["check"]),
        ("python3 -u tools/lint-check.py --fast", ["tools/lint-check.py"]),
        ("python train.py && python spellcheck.py", []),
        ("./check.sh > check.log 2>&1; cat check.log", ["check.sh"]),
        ("python train.py --out check.json", []),
        ("grep -q ok check.txt", []),
        ("./check.sh | tee check_output > sub/check.sh", ["check.sh"]),
        ('sh "$(git rev-parse --show-toplevel)/check.sh"', ["check.sh"]),
        ("sh `git rev-parse --show-toplevel`/sub/check.sh", ["sub/check.sh"]),
        ("cat check.sh | sh", ["check.sh"]),
        ("conda run -n ml python check.py", ["check.py"]),
        ("docker compose run --rm app /app/check.sh", ["check.sh"]),
        ("mise exec -- nix develop -c flock /tmp/lock torchrun check.py", ["check.py"]),
        ("pushd tools && python lint-check.py", ["tools/lint-check.py"]),
        ("sh missing-check.sh", []),
        ("CI=1 timeout 60 uv run python check.py | tee out", ["check.py"]),
        ("bash -o pipefail check.sh", ["check.sh"]),
        ("bash -e check.sh", ["check.sh"]),
        ("sh -c 'cd sub && ./check.sh'", ["check.sh", "sub/check.sh"]),
        ("(cd a; sh check.sh) && sh check.sh", ["a/check.sh", "check.sh"]),
        ("python -m tools.check", ["tools/check.py"]),
        ("sh < check.sh", ["check.sh"]),
        ('"$PWD/my check.sh"', ["check.sh", "my check.sh"]),
        ('echo "SCORE: $(./check.sh)"', ["check.sh"]),
        ("if node runCheck.js; then echo ok; fi", ["runCheck.js"]),
        ("make\n. ./check.sh", ["check.sh"]),
        ("check/run.sh", []),
        ("./check.sh 'unclosed", ["check.sh"]),
        ("", []),
    ],
)
def test_check_scripts(tmp_path, command, scripts):
    others = ["check.sh", "train.py", "spellcheck.py", "check.log", "check.json", "check.txt", "check_output"]
    for name in [*scripts, *others, "sub/check.sh"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("#!/bin/sh" if name == "check" else "")
    assert scripts_of(command, tmp_path) == scripts


FILES = {
    "run-tests.sh": "#!/bin/sh\n# Not ./bench.sh, which isn't run.\n"
    'python train.py\ngrep -q 2 src/m.py\n"$(dirname "$0")/ci/verify.sh"\n',
    "ci/verify.sh": "n=$(cat src/m.py)\npython grade.py\n",
    "ci/grade.py": 'import subprocess\nopen("src/m.py")\nsubprocess.run(["node", "serve.js"])\n',
    "Makefile": ".PHONY: test\nall: data\n\tpython train.py\n"
    "test: data\n\t@sh ci/verify.sh\ndata:\n\tnode serve.js\nbench:\n\tsh bench.sh\n",
    "ci/Makefile": "check:\n\tpython grade.py\n",
    "tool/__main__.py": "",
    "package.json": '{"scripts": {"pretest": "node serve.js", "test": "npm run measure", "measure": "sh bench.sh"}}',
    **dict.fromkeys(
        ["bench.sh", "train.py", "serve.js", "src/m.py", "tests/test_a.py", "autoresearch.sh", "pytest.py"], ""
    ),
}


@pytest.mark.parametrize(
    ("command", "judges", "others"),
    [
        ("sh run-tests.sh", ["ci/grade.py", "ci/verify.sh", "run-tests.sh"], {"train.py", "serve.js"}),
        ("make -j4 test", ["ci/grade.py", "ci/verify.sh"], {"Makefile", "serve.js"}),
        ("make", [], {"Makefile", "train.py", "serve.js"}),
        ("npm test", ["bench.sh"], {"package.json", "serve.js"}),
        ("./autoresearch.sh", ["autoresearch.sh"], set()),
        ("python tests/test_a.py", ["tests/test_a.py"], set()),
        ("uv run pytest tests/test_a.py && mypy src/m.py", [], set()),
        ("nose2 tests/test_a.py; python train.py tests/test_a.py", [], {"tests/test_a.py", "train.py"}),
        ("make -C ci check", ["ci/grade.py"], {"ci/Makefile", "serve.js"}),
        ("timeout 60 ./ci/grade.py", ["ci/grade.py"], {"serve.js"}),
        ("python -m doctest ci/grade.py; python -m tool", [], {"ci/grade.py", "serve.js", "tool/__main__.py"}),
        ("python -m pytest", [], {"pytest.py"}),
    ],
)
def test_what_a_check_starts_is_followed_and_only_judges_are_protected(tmp_path, command, judges, others):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    programs = programs_of(command, tmp_path)
    assert programs.judges == judges
    assert (programs.scripts | programs.recipes) - set(judges) == others
