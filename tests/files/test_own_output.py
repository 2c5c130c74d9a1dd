import shlex
import subprocess
import sys

WITHOUT_PROC = """
import pathlib, sys, time
from loopmode.files import own_output
own_output._PROCESSES = pathlib.Path(sys.argv[1], "no-proc")
while not pathlib.Path(sys.argv[1], "run.log").exists():
    time.sleep(0.01)
print(*own_output.redirected_to())
"""


def test_the_file_of_a_tee_is_found_on_a_system_without_proc(tmp_path):
    program = shlex.join([sys.executable, "-c", WITHOUT_PROC, str(tmp_path)])

    printed = subprocess.check_output(f"{program} | tee run.log", shell=True, cwd=tmp_path, text=True, timeout=60)

    assert str(tmp_path / "run.log") in printed.split()
