import json

WINDOW_TOKENS = 200_000
MODELS = ("claude-sonnet-4-5", "claude-opus-4-5", "claude-opus-4-6", "claude-haiku-4-5")


def configure(project, url):
    quiet = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    project.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "fake"} | dict.fromkeys(quiet, "1")
    (project.home / ".claude").mkdir()
    (project.home / ".claude/settings.json").write_text("{}\n")


def subagent(task):
    return "Agent", {"description": "Help", "prompt": task, "subagent_type": "general-purpose"}


def add_mcp_server(project, name, command):
    servers = {name: {"command": command[0], "args": command[1:]}}
    (project.home / ".claude.json").write_text(json.dumps({"mcpServers": servers}))
    return lambda tool: (f"mcp__{name}__{tool}", {})


def is_main(request):
    """A request for a summary keeps the tools, to hit the cache."""
    return bool(request.tools) and "summary of the conversation" not in json.dumps(request.body["messages"][-1])
