import json

MODELS = ("worker-1", "planner-1", "rescuer-1", "spare-1")


def configure(project, url):
    project.env |= {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": "fake",
        "COPILOT_MODEL": MODELS[0],
    }


def subagent(task):
    return "task", {"name": "helper", "description": "Help", "prompt": task, "agent_type": "general-purpose"}


def add_mcp_server(project, name, command):
    (project.home / ".copilot").mkdir()
    servers = {name: {"command": command[0], "args": command[1:], "tools": ["*"]}}
    (project.home / ".copilot/mcp-config.json").write_text(json.dumps({"mcpServers": servers}))
    return lambda tool: (f"{name}-{tool}", {})


def is_main(request):
    """A request for a summary keeps the tools, to hit the cache."""
    return bool(request.tools) and "<overview>" not in json.dumps(request.body["messages"][-1])
