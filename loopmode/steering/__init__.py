"""The operator's messages to the agent, from the queue to their delivery."""
