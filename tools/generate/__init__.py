"""Writes the completions, man pages, JSON Schema and router id keys: `make generate`."""
