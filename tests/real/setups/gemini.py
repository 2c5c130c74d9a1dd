import json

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
