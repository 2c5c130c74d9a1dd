import json

NAMES = ("worker-1", "planner-1", "rescuer-1", "spare-1")
MODELS = tuple(f"mock/{name}" for name in NAMES)


def configure(project, url):
    model = {
        "temperature": True,
        "modalities": {"input": ["text", "image"], "output": ["text"]},
        "limit": {"context": 128_000, "output": 8000},
        "cost": {"input": 3, "output": 15},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "fake"},
        "models": dict.fromkeys(NAMES, model),
    }
    settings = {"share": "disabled", "enabled_providers": ["mock"], "provider": {"mock": provider}}
    quiet = (f"OPENCODE_DISABLE_{name}" for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"))
    project.env |= dict.fromkeys(quiet, "1")
    project.env |= {"OPENCODE_CONFIG_CONTENT": json.dumps(settings), "npm_config_registry": url}


def subagent(task):
    return "task", {"description": "Help", "prompt": task, "subagent_type": "general"}


def add_settings(project, **settings):
    project.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(json.loads(project.env["OPENCODE_CONFIG_CONTENT"]) | settings)


def add_mcp_server(project, name, command):
    add_settings(project, mcp={name: {"type": "local", "command": command}})
    return lambda tool: (f"{name}_{tool}", {})
