import json

from tests.real.script import Step

WINDOW_TOKENS = 1_048_576
SUBAGENTS_LAST_STEP = Step(call=("complete_task", {"result": {"response": "Helped."}}))
MODELS = ("gemini-2.5-pro", "gemini-3.8-flash", "gemini-3-flash-preview", "gemini-3.5-flash-lite")
PARTS_OF_NAMES = ("2.5-PRO", "gemini-2.5-pro", "preview")  # A unique part, its model, and an ambiguous part.


def configure(project, url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    (project.home / ".gemini").mkdir()
    (project.home / ".gemini/settings.json").write_text(json.dumps(settings))
    project.env |= {"GEMINI_API_KEY": "fake", "GOOGLE_GEMINI_BASE_URL": url}


def subagent(task):
    return "invoke_agent", {"agent_name": "generalist", "prompt": task}


def add_mcp_server(project, name, command):
    path = project.home / ".gemini/settings.json"
    servers = {name: {"command": command[0], "args": command[1:]}}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"mcpServers": servers}))
    return lambda tool: (f"mcp_{name}_{tool}", {})
