"""The shared store. Everything here blocks, so a daemon calls it from threads."""
