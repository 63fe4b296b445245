"""The routing core. It does no I/O: a host does that on its behalf."""
