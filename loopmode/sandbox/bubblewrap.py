"""Enforces a policy with the system's bubblewrap: a mount for each rule, and a process namespace."""

import errno
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from loopmode.core.text import one_line
from loopmode.process.talk import communicate
from loopmode.sandbox.policy import Policy, Rule
from loopmode.sandbox.stand_in import REAL_HOME, StandIn
from loopmode.sandbox.usual_paths import DEVICES

# No --die-with-parent, which would cut off a TERM handler, and no --new-session: the reaper sees to both.
BARE = ("--unshare-pid", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
NESTED = ("--unshare-user", "--unshare-net", "--ro-bind", "/", "/")  # What an agent's own sandbox asks for.
PROBE_SECONDS = 20

_ROOT_LOSES = ("SYS_ADMIN", "SYS_MODULE", "SYS_BOOT", "SYS_RAWIO", "SYS_TIME", "MKNOD", "DAC_READ_SEARCH")
_SSH_INCLUDES = Path("/etc/ssh/ssh_config.d")
_OWN_ERROR = b"bwrap: "
# Bubblewrap reports death by a signal as 128 + n. Other such codes are more likely the command's own.
_FATAL = (signal.SIGHUP, signal.SIGINT, signal.SIGABRT, signal.SIGBUS, signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM)


class SandboxError(OSError):
    """The sandbox could not be set up, so the command never ran."""


def arguments(policy: Policy, stand_in: StandIn, cwd: Path) -> list[str]:
    """Bubblewrap's options for one child. Only what exists now can be mounted."""
    mounts: dict[Path, list[str | Path]] = {
        device: ["--dev-bind-try", device, device] for pattern in DEVICES for device in Path("/dev").glob(pattern)
    }
    rules, home = list(policy.rules), policy.places.home
    if policy.access(home) == "read" and home != home.parent and os.access(home, os.R_OK | os.X_OK):
        names = stand_in.prepare(policy)
        rules = [Rule(home, "write", stand_in.folder), *(rule for rule in rules if rule.path != home)]
        for name in names:
            mounts[home / name] = ["--ro-bind-try", home if name == REAL_HOME else home / name, home / name]
        if REAL_HOME in names:
            hidden = [rule.path for rule in rules if rule.access == "hide" and rule.path.is_relative_to(home)]
            rules += [Rule(home / REAL_HOME / path.relative_to(home), "hide", path) for path in hidden]
    options = list(BARE)
    if os.geteuid() == 0:
        options += [word for name in _ROOT_LOSES for word in ("--cap-drop", f"CAP_{name}")]
    else:  # Root's files seem to be nobody's in there, and ssh refuses to start with such an include.
        rules.append(Rule(_SSH_INCLUDES, "hide"))
    mounts |= {rule.path: mount for rule in rules if (mount := _mount(rule))}
    root = mounts.pop(Path("/"), None)
    if root:  # It must come before /dev and /proc.
        options[options.index("--ro-bind")] = str(root[0])
    for path in sorted(mounts, key=lambda path: len(path.parts)):
        options += map(str, mounts[path])
    return [*options, "--chdir", str(cwd)]


def _mount(rule: Rule) -> list[str | Path]:
    source = rule.source or rule.path
    if not os.access(source, os.F_OK) or source.is_symlink():  # It was resolved, so a link there is a child's doing.
        return []
    if rule.access == "hide":
        return ["--tmpfs", rule.path] if source.is_dir() else ["--dev-bind", os.devnull, rule.path]
    if rule.access == "read":
        return ["--ro-bind-try", source, rule.path]
    return ["--dev-bind-try" if source.is_relative_to("/dev") else "--bind-try", source, rule.path]


def probe(argv: Sequence[str]) -> str | None:
    """Start a shell under this bubblewrap command. Returns why that failed, if it did."""
    try:
        with subprocess.Popen(
            [*argv, "--", "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as shell:
            _, stderr = communicate(shell, None, PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return one_line(str(error), 200)
    said = one_line(stderr.decode(errors="replace"), 200)
    return (said or f"exit {shell.returncode}") if shell.returncode else None


def require_program(program: str, cwd: Path, env: Mapping[str, str]) -> None:
    """Raise what starting a missing program raises without a sandbox, where bubblewrap would only exit with 1."""
    if "/" in program:
        found = shutil.which(cwd / program)
    else:
        found = shutil.which(program, path=os.pathsep.join(str(cwd / entry) for entry in os.get_exec_path(env)))
    if not found:
        number = errno.EACCES if "/" in program and (cwd / program).exists() else errno.ENOENT
        raise OSError(number, os.strerror(number), program)


def exit_code(code: int, first_output: bytes) -> int:
    """The command's exit code, given bubblewrap's, as it would be without a sandbox."""
    if code == 1 and first_output.startswith(_OWN_ERROR):
        message = one_line(first_output.removeprefix(_OWN_ERROR).decode(errors="replace"), 300)
        if message.startswith("execvp"):  # Such as a script whose interpreter is missing.
            return 127
        raise SandboxError(f"the sandbox could not be set up, which is no fault of the command: {message}")
    return 128 - code if code - 128 in _FATAL else code
