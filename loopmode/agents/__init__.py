"""Pure adapters, a file for each agent. Nothing outside this package knows an agent's name."""
