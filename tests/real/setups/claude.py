MODELS = ("claude-sonnet-4-5", "claude-opus-4-5", "claude-opus-4-6", "claude-haiku-4-5")


def configure(project, url):
    quiet = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    project.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "fake"} | dict.fromkeys(quiet, "1")
    (project.home / ".claude").mkdir()
    (project.home / ".claude/settings.json").write_text("{}\n")
