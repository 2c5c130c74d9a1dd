"""`loop` and its peers, each started in a scratch project on the same agent."""

import contextlib
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil

from tests.real.harness import INSTALLED, installed
from tests.support.project import LOOP

GOAL = "Add one line to work.txt."
RUNNERS = ("loop", "shell loop", "ralphify", "ralphy")

# How a runner that knows nothing of an agent starts it for one turn. The prompt goes to stdin.
ONE_SHOT = {
    "pi": "pi --mode json --no-session --model {model}",
    "claude": "claude -p --dangerously-skip-permissions --model {model}",
    "codex": "codex exec --json -s workspace-write -c approval_policy=never -m {model}",
    "opencode": "opencode run --format json --title bench --auto -m {model}",
    "gemini": "gemini -o stream-json --skip-trust --approval-mode yolo -m {model}",
    "aider": "aider --model {model} --message-file /dev/stdin --yes-always --no-pretty --no-fancy-input "
    "--no-check-update --no-analytics --no-show-release-notes --no-show-model-warnings --no-gitignore "
    "--no-auto-commits --no-detect-urls",
}
RALPHY_AGENTS = ("claude", "opencode")  # It also names Codex and Gemini, but took no turn with these versions.


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def fill_home(project, entries):
    """Give the scratch HOME some download caches, and then folders until it has this many entries."""
    for cache in (".cache", ".npm", ".cargo/registry", ".cargo/git", "go/pkg", ".m2/repository", ".local/state"):
        (project.home / cache).mkdir(parents=True, exist_ok=True)
    for number in range(entries - len(list(project.home.iterdir()))):
        (project.home / f"folder{number}").mkdir()


def command_for(runner, project, agent, model, *, loop_flags=(), timeout=None, tasks=500):
    """Writes the files that the runner wants. `timeout` is given to those that have such an option."""
    one_shot = ONE_SHOT[agent].format(model=model)
    if runner.startswith("loop"):  # Its name may go on with flags.
        project.user_config.unlink()  # The tests' short waits: here the defaults count.
        timing = ("--set", f"idle_timeout={timeout}") if timeout else ()
        return [LOOP, "start", GOAL, "--agent", agent, "--model", model, *timing, *loop_flags, *runner.split()[1:]]
    if runner.startswith("shell loop"):
        project.write("PROMPT.md", GOAL)
        commit = "git add -A; git commit -qm turn;" if runner.endswith("committing") else ""
        return ["bash", "-c", f"while :; do {one_shot} < PROMPT.md; {commit} done"]
    if runner == "ralphify":
        project.write("job/RALPH.md", f"---\nagent: {one_shot}\n---\n{GOAL}\n")
        return [INSTALLED / "peers/python/bin/ralph", "run", "job", *(("-t", timeout) if timeout else ())]
    project.write("PRD.md", "".join(f"- [ ] {GOAL} ({number})\n" for number in range(tasks)))
    if not (project.bin / "node").exists():
        (project.bin / "node").symlink_to(installed("node"))
    return [INSTALLED / "peers/node_modules/.bin/ralphy", "--prd", "PRD.md", f"--{agent}", "--model", model]


@contextlib.contextmanager
def running(project, command):
    # Claude Code skips its permission prompts as root only in a sandbox, which the network namespace is.
    env = project.env | {"PWD": str(project.path), "IS_SANDBOX": "1"}
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([*map(str, command)], cwd=project.path, env=env, start_new_session=True, **quiet)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that an endless runner is always cleaned up.
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        while left := project.processes():  # The peers leave their agents running.
            for survivor in left:
                with contextlib.suppress(psutil.Error):
                    survivor.kill()


def put_on_path(project, name, script):
    """A shell script in place of an agent."""
    path = project.bin / name
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return shlex.quote(str(path))


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
