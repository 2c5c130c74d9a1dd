import json

WINDOW_TOKENS = 200_000
MODELS = ("worker-1", "planner-1", "rescuer-1", "spare-1")


def configure(project, url):
    settings = {
        "$version": 4,  # Qwen Code adds it to a file that has none.
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"generationConfig": {"modalities": {"image": True}}},
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    (project.home / ".qwen").mkdir()
    (project.home / ".qwen/settings.json").write_text(json.dumps(settings))
    project.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "fake", "OPENAI_MODEL": MODELS[0]}


def subagent(task):
    return "agent", {"description": "Help", "prompt": task, "subagent_type": "general-purpose"}


def add_settings(project, **settings):
    path = project.home / ".qwen/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def add_mcp_server(project, name, command):
    add_settings(project, mcpServers={name: {"command": command[0], "args": command[1:]}})
    return lambda tool: (f"mcp__{name}__{tool}", {})
