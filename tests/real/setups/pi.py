import json

NAMES = ("worker-1", "planner-1", "rescuer-1", "spare-1")
MODELS = tuple(f"mock/{name}" for name in NAMES)


def configure(project, url):
    cost = {"input": 3, "output": 15, "cacheRead": 0, "cacheWrite": 0}
    model = {"contextWindow": 128_000, "maxTokens": 4096, "input": ["text", "image"], "cost": cost}
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "fake"}
    provider["models"] = [{"id": name, **model} for name in NAMES]
    folder = project.home / ".pi/agent"
    folder.mkdir(parents=True)
    (folder / "models.json").write_text(json.dumps({"providers": {"mock": provider}}))
    project.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}


def add_mcp_server(project, name, command):
    servers = {name: {"command": command[0], "args": command[1:], "exposure": "direct"}}
    (project.home / ".pi/agent/mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return lambda tool: (f"mcp__{name}__{tool}", {})
