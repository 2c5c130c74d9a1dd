"""Agents that print 200 MB in lines, or 50 MB in one, and then claim to be done."""

import re
import shlex
from pathlib import Path

import psutil

from tests.support.project import wait_for
from tests.support.shell_agents import emit, say, shell_agent

CLAIM = "LOOP_DONE: all of it"
FLOODS = {
    "text in lines": "for n in range(200_000): print(os.urandom(500).hex())",
    "text in one line": "for n in range(50): print(os.urandom(500_000).hex(), end='')",
    "events in lines": (
        "for n in range(5_000):\n"
        """    print('{"type":"tool_call","id":"%d","name":"read","args":"%s"}' % (n, os.urandom(10_000).hex()))\n"""
        """    print('{"type":"tool_result","id":"%d","output":"%s"}' % (n, os.urandom(10_000).hex()))"""
    ),
    "events in one line": (
        """print('{"type":"tool_result","id":"1","output":"', end='')\n"""
        "for n in range(50): print(os.urandom(500_000).hex(), end='')\n"
        """print('"}')"""
    ),
}


def peak_mb_in_flood(project, name):
    """Of the runner and its keeper together, once the iteration is logged."""
    protocol = name.split()[0]
    program = shlex.quote(f"import os\n{FLOODS[name]}")
    reply = say(CLAIM) if protocol == "text" else emit("text", text=CLAIM)
    agent = shell_agent(project, f"python -IS -c {program}; echo; touch made; {reply}", protocol=protocol)
    runner = project.spawn("start", "Work", "--delay", "1h", *agent)
    wait_for(lambda: project.log("iteration"), seconds=300)
    own = [runner.pid, *(child.pid for child in psutil.Process(runner.pid).children())]
    return sum(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) for pid in own) / 1024
