import pytest

from loopmode.check.protection import scripts_of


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
