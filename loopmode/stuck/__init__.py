"""Pure detectors of an agent that is going nowhere."""
