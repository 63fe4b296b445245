"""Finding, starting and talking to the daemon, and launching clients through it."""
