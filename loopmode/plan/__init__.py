"""A task list as a goal: reading a checklist or a `prd.json`, and keeping its tasks as specs."""
