import tomllib

import tomli_w

from tests.real.script import Step, script

MODELS = ("gpt-6.3-astra", "gpt-6.2-sol", "gpt-6.2-astra", "gpt-6.1-sol")  # The first is its default.
UNSEEN_RETRIES = 4
TOOLS_IT_ALWAYS_HAS = ("exec", "wait", "request_user_input_async", "send_message_to_user_async")
WINDOW_TOKENS = 272_000
AWAITING_SUBAGENT = Step(call=("wait_agent", {}))


def configure(project, url):
    settings = {
        "model_provider": "mock",
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "features": {"plugins": False},  # It would fetch their catalogue.
        # The tests' folders are under /tmp, where the sandbox would let it write anyway.
        "sandbox_workspace_write": {"exclude_slash_tmp": True},
        "model_providers": {"mock": {"name": "mock", "base_url": f"{url}/v1", "env_key": "MOCK_KEY"}},
    }
    (project.home / ".codex").mkdir()
    (project.home / ".codex/config.toml").write_text(tomli_w.dumps(settings))
    project.env["MOCK_KEY"] = "fake"


def is_main(request):
    """Even a checkpoint and a summary are offered tools."""
    return "supersedes" not in request.text and "CONTEXT CHECKPOINT COMPACTION" not in request.text


def subagent(task):
    return "spawn_agent", {"task_name": "helper", "message": task}


def add_settings(project, **settings):
    path = project.home / ".codex/config.toml"
    path.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | settings))


def add_mcp_server(project, name, command):
    add_settings(project, mcp_servers={name: {"command": command[0], "args": command[1:], "required": True}})
    return lambda tool: ("exec", script(f"mcp__{name}__{tool}", {}))


def is_subagents(request):
    return '"recipient": "/root/helper"' in request.text
