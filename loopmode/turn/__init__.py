"""One turn: an adapter over a child process, with its timers and its guardian."""
