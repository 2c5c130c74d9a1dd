"""Drives the installed `loop` command in a scratch project."""

import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

LOOP = str(Path(sys.executable).with_name("loop"))
SCRIPTED_AGENT = Path(__file__).with_name("scripted_agent.py")
# The only programs on PATH, so that no agent of this machine can be found.
TOOLS = """awk basename bash bwrap cat chmod cp cut date dirname echo env expr false find getconf git grep head id
kill ln ls mkdir mktemp mv nohup printf ps pwd readlink rm sed seq setsid sh sleep sort stty tail tee test touch tr
true uname wc which xargs yes"""
NO_WAITS = "backoff_base = 0.01\nbackoff_max = 0.05\nstuck_delay = 0\n"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class Project:
    def __init__(self, base, home=None):
        """Given a `home` that lies elsewhere than `base`, the project is made inside that."""
        self.base, self.command = base, [LOOP]
        self.path, self.home, self.bin, self.tmp = (base / name for name in ("project", "home", "bin", "tmp"))
        if home:
            self.path, self.home = home / "code/project", home
        for folder in (self.home, self.path, self.bin, self.tmp):
            folder.mkdir(parents=True)
        for tool in TOOLS.split():
            if found := shutil.which(tool):
                (self.bin / tool).symlink_to(found)
        (self.bin / "python").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        (self.bin / "python").chmod(0o755)
        self.env = {
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "PATH": str(self.bin),
            "TMPDIR": str(self.tmp),
            "LANG": "C.UTF-8",
            "COLUMNS": "120",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.user_config = self.home / ".config/loopmode/config.toml"
        self.user_config.parent.mkdir(parents=True)
        self.user_config.write_text(NO_WAITS)
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        self._started = []
        self.git("init", "-q", "-b", "main")
        self.write("README.md", "A project.\n")
        self.commit()

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def read(self, name):
        return (self.path / name).read_text()

    def git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.path, env=self.env, text=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Add files")

    def loop(self, *args, code=0, cwd=None, env=None, timeout=120):
        """Run a command to its end and assert its exit code, unless that is None."""
        done = subprocess.run(
            [*self.command, *map(str, args)],
            cwd=cwd or self.path,
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def spawn(self, *args, prefix=(), **options):
        """Start a command in the background. Its output goes to `runner.out` beside the project."""
        with (self.base / "runner.out").open("a") as out:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out, "env": self.env}
            command = [*prefix, *self.command, *map(str, args)]
            self._started.append(subprocess.Popen(command, cwd=self.path, start_new_session=True, **defaults | options))
        return self._started[-1]

    def agent(self, *turns, name="agent"):
        """The flags for a scripted agent that plays these turns; see `scripted_agent.py`."""
        script = self.base / f"{name}.json"
        script.write_text(json.dumps(turns))
        command = shlex.join([sys.executable, "-IS", str(SCRIPTED_AGENT), str(script)])
        return "--agent", command, "--protocol", "events"

    def turns(self, name="agent"):
        """What that agent was given in each turn: `prompt`, `iteration`, `phase`, `model`."""
        return _read_lines(self.base / f"{name}.turns")

    def prompts(self):
        return [turn["prompt"] for turn in self.turns()]

    @property
    def data(self):
        """The folder that `loop path` prints. It is found while a turn has deleted the link, too."""
        if (link := self.path / ".loop").is_symlink():
            return link.resolve().parent
        home = self.home / ".local/state/loopmode/projects"
        return next(home.glob("project-*"), home / "none")

    def log(self, event=None):
        return [line for line in _read_lines(self.data / "run/log.jsonl") if event in (None, line["event"])]

    def column(self, field, event="iteration"):
        return [line[field] for line in self.log(event)]

    def status(self):
        return json.loads(self.loop("status", "--json").stdout)

    def processes(self):
        """Whatever is alive and was started with this project's HOME."""
        found = psutil.process_iter(["environ", "status", "cmdline", "ppid"])
        mine = [process for process in found if (process.info["environ"] or {}).get("HOME") == str(self.home)]
        return [process for process in mine if process.info["status"] != psutil.STATUS_ZOMBIE]

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()


def _read_lines(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("}\n")]
