"""Running saved conversations through the routing core."""
