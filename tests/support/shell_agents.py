"""Agents written in a line of shell."""

import json
import shlex

WORK = "echo $LOOP_ITERATION >> work.txt; echo Worked on part $LOOP_ITERATION."


def shell_agent(project, *turns, protocol="text"):
    """The flags for an agent that runs one script for each turn, and the last one for ever."""
    count = shlex.quote(str(project.base / "count"))
    cases = [f"{'*' if number == len(turns) else number}) {turn}\n;;" for number, turn in enumerate(turns, 1)]
    script = project.base / "agent.sh"
    script.write_text(f"echo >> {count}\ncase $(($(wc -l < {count}))) in\n" + "\n".join(cases) + "\nesac\n")
    return "--agent", shlex.join(["sh", str(script)]), "--protocol", protocol


def turns_taken(project):
    count = project.base / "count"
    return len(count.read_text()) if count.exists() else 0


def say(text):
    return f"printf '%s\\n' {shlex.quote(text)}"


def emit(kind, **fields):
    return say(json.dumps({"type": kind, **fields}))
