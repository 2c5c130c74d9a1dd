"""A scratch project in which exactly one real agent is installed, and talks to a scripted model.

A module in `setups/`, named after the preset, gives:
    MODELS                    four names for --model; the part after the last slash is what the server sees
    configure(project, url)   writes the agent's configuration under project.home and into project.env
and, only if the default does not suit it:
    is_main(request)          whether a request is a step of the work; by default, whether it offers tools
    creating(name, content, say)   see the method of that name
    subagent(task)            the call that hands `task` to a subagent, as (tool, arguments)
    is_subagents(request)     whether the subagent sent it; by default, if it lacks the user's goal
    AWAITING_SUBAGENT         the step with which the agent waits for one, if that call returns at once
    SUBAGENTS_LAST_STEP       how a subagent ends, if not with plain text
    WINDOW_TOKENS             the context window that the agent takes the first model to have, if not 128,000
    add_mcp_server(project, name, command)   declares a server, and returns a function from a tool's name to its call
    UNSEEN_RETRIES            how often it retries a server error before it shows any sign of it
    ESTIMATES_TOKENS          true if it counts tokens itself and ignores the server's figures
"""

import importlib
from pathlib import Path

from loopmode.agents.registry import PRESETS
from tests.real.script import Step
from tests.support.project import Project, wait_for

INSTALLED = Path(__file__).parents[2] / ".agents"
PROGRAM_FOLDERS = (INSTALLED / "node/bin", INSTALLED / "npm/node_modules/.bin", INSTALLED / "aider/bin")


def installed(program):
    for folder in PROGRAM_FOLDERS:
        if (folder / program).exists():
            return folder / program
    raise FileNotFoundError(f"{program} is not in {INSTALLED}; run scripts/install-agents")


class AgentProject(Project):
    def __init__(self, base, name, server, home=None):
        super().__init__(base, home)
        self.name, self.server = name, server
        self.adapter = PRESETS[name]
        self.setup = importlib.import_module(f"tests.real.setups.{name}")
        self.models = self.setup.MODELS
        self.flags = ("--agent", name, "--model", self.models[0])
        for program in ("node", name):
            (self.bin / program).symlink_to(installed(program))
        self.env["DO_NOT_TRACK"] = "1"
        self.cache = base.parent / "cache"  # Shared by the tests, since some agents are slow to fill it.
        self.cache.mkdir(exist_ok=True)
        self.env |= {"XDG_CACHE_HOME": str(self.cache), "NODE_COMPILE_CACHE": str(self.cache / "node")}
        self.setup.configure(self, server.url)
        server.is_main = getattr(self.setup, "is_main", server.is_main)

    def start(self, *args, goal="Create hello.txt", code=0):
        """`loop start` with this agent, to its end."""
        return self.loop("start", goal, *self.flags, *args, code=code, timeout=120)

    def launch(self, *args, goal="Create hello.txt"):
        """The same, in the background."""
        return self.spawn("start", goal, *self.flags, *args)

    def creating(self, name, content="hello\n", say="Created it."):
        """The steps of a whole turn that creates a file with the agent's own means, and then says `say`."""
        if hasattr(self.setup, "creating"):
            return self.setup.creating(name, content, say)
        return Step(write=(str(self.path / name), content)), Step(say)

    def notices(self):
        return "\n".join(self.column("message", "notice"))

    def served_as(self, index):
        """The name under which the server sees one of `models`."""
        return self.models[index].rpartition("/")[2]

    def pausing(self, name):
        """A step whose shell command runs until `release(name)`."""
        return Step(shell=f"sh -c 'until [ -e {self.base}/{name}.released ]; do sleep 0.1; done' paused-{name}")

    def wait_for_pause(self, name):
        """The process of that command, once it runs."""

        def running():
            return [it for it in self.processes() if (it.info["cmdline"] or [""])[-1] == f"paused-{name}"]

        return wait_for(running, 120)[0]

    def release(self, name):
        (self.base / f"{name}.released").touch()
