import json

from tests.real.script import Step

MODELS = tuple(f"openai/{name}" for name in ("worker-1", "planner-1", "rescuer-1", "spare-1"))
ESTIMATES_TOKENS = True


def configure(project, url):
    # Without these entries aider tries to download a price list.
    prices = {"input_cost_per_token": 3e-6, "output_cost_per_token": 15e-6}
    model = {"max_input_tokens": 128_000, "max_output_tokens": 8000, "litellm_provider": "openai", "mode": "chat"}
    (project.home / ".aider.model.metadata.json").write_text(json.dumps(dict.fromkeys(MODELS, model | prices)))
    (project.home / ".aider.conf.yml").write_text("edit-format: diff\n")
    project.env |= {"OPENAI_API_BASE": f"{url}/v1", "OPENAI_API_KEY": "fake", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def is_main(request):
    return "SEARCH/REPLACE" in request.text and request.body.get("stream", False)


def creating(name, content, say):
    return (Step(f"{name}\n```\n<<<<<<< SEARCH\n=======\n{content}>>>>>>> REPLACE\n```\n\n{say}"),)
