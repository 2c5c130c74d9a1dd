import tomli_w

MODELS = ("worker-1", "planner-1", "rescuer-1", "spare-1")
UNSEEN_RETRIES = 4
PARTS_OF_NAMES = ("5.6-LUNA", "gpt-5.6-luna", "luna")  # A unique part, its model, and an ambiguous part.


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
    return "supersedes" not in request.text  # Even a checkpoint is offered one tool, to ask a question.
