"""The daemon: its endpoints, the handling of a turn, and its processes."""
